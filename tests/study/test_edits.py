"""Every edit to a user's code that changes results is seen, in one process and across two."""

import ast
import json
import os
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp
from tests.study import edits
from tests.study.edits import COSMETIC, EDITS, cell_id, regret
from tests.study.support import ROOT, chunk_files, finish, start

A = 1.0
MARKET = jp.markets.get("kinked")

# What a Python policy reads from outside is no part of its code: a stored replication runs again instead.
SEEN_BY_RUNNING = [("python", "the environment"), ("python", "a file")]


@pytest.fixture(autouse=True)
def own_modules_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield
    for name in ("edited", "edited_helpers"):
        sys.modules.pop(name, None)


def run_changed_statements(old, new):
    """As in a notebook: all that the edit does not touch stays the same object."""
    for name, text in (("edited_helpers", edits.HELPERS), ("edited", edits.MODULE)):
        before = {ast.dump(statement) for statement in ast.parse(text).body}
        changed = [one for one in ast.parse(text.replace(old, new)).body if ast.dump(one) not in before]
        exec(compile(ast.Module(changed, []), "<cell>", "exec"), vars(sys.modules[name]))


@pytest.mark.parametrize(("case", "kind"), [edit for edit in EDITS if edit not in SEEN_BY_RUNNING])
def test_an_edit_within_a_process_changes_the_cell(tmp_path, case, kind):
    module = edits.load(tmp_path / "code")
    before = cell_id(module, case)
    run_changed_statements(*EDITS[case, kind])
    assert cell_id(module, case) != before


@pytest.mark.parametrize("case", ["policy", "python", "callback"])
def test_comments_and_layout_change_nothing(tmp_path, case):
    before = cell_id(edits.load(tmp_path / "code"), case)
    after = {kind: cell_id(edits.load(tmp_path / kind, *edit), case) for kind, edit in COSMETIC.items()}
    assert after == dict.fromkeys(COSMETIC, before)


@pytest.mark.slow
def test_every_edit_gives_the_numbers_of_a_new_process(tmp_path):
    printed, _ = finish(
        start(tmp_path, sys.executable, edits.__file__, PYTHONPATH=str(ROOT), PYTHONHASHSEED="7")
    )
    theirs = {(case, kind): found for case, kind, *found in map(json.loads, printed.splitlines())}
    for number, ((case, kind), edit) in enumerate(edits.SIMULATED.items()):
        module = edits.load(tmp_path / f"version{len(theirs) + number}")
        assert cell_id(module, case) == theirs[case, ""][0], (case, kind)
        assert regret(module, case) == theirs[case, ""][1], (case, kind)
        run_changed_statements(*edit)
        assert regret(module, case) == theirs[case, kind][1] != theirs[case, ""][1], (case, kind)
        assert theirs[case, kind][0] != theirs[case, ""][0] or (case, kind) in SEEN_BY_RUNNING, (case, kind)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_an_array_that_only_jax_reads_is_seen_to_change_in_place(dtype):
    table = np.full(4, 2, dtype)

    class Tabled(jp.Policy):
        def quote(self, problem, state, contexts, uniforms, valid):
            return jnp.asarray(table)[(4 * uniforms).astype(int)].astype(float) / 2, state

    def price():
        return jp.replicate(Tabled(), MARKET, 5, jax.random.key(0)).prices[0]

    assert price() == 1
    table += 1
    assert price() == 1.5
    table = np.full(4, 2, dtype)
    assert price() == 1


def linear(context, price):
    return 1 - price / (2 * A)


class Posts(jp.RoundPolicy):
    share: float = jp.constant(0.5)
    differentiable = ("share",)

    def price(self, problem, state, context, uniform):
        return A * self.share


@pytest.mark.slow
def test_a_loop_over_a_global_gives_the_closed_form(monkeypatch):
    fixed = jp.policies.get("fixed", price=0.5)
    for level in (1.0, 0.8, 1.0):
        monkeypatch.setitem(globals(), "A", level)
        market = jp.DemandMarket(linear, 2.0, jp.contexts.Uniform(1))
        lost = level / 2 - 0.5 * (1 - 0.25 / level)
        assert jp.simulate(fixed, market, 50, 2).final == pytest.approx(50 * lost, rel=1e-4)
        assert jp.customers(market, 50).regret(np.full(50, 0.5))[-1] == pytest.approx(50 * lost, rel=1e-4)


@pytest.mark.slow
def test_every_entry_sees_an_edit(monkeypatch):
    keys, sellers = jp.replication_keys(1), []
    for level in (1.0, 0.8):
        monkeypatch.setitem(globals(), "A", level)
        assert jp.replicate(Posts(), MARKET, 5, keys[0]).prices[0] == pytest.approx(level / 2)
        sellers.append(jp.Seller(Posts(), 1, 2.0, 5))
    assert [seller.quote([0.0]) for seller in sellers] == pytest.approx([0.5, 0.4])


@jax.custom_jvp
def straight(price):
    return price


straight.defjvp(lambda primals, tangents: (primals[0], A * tangents[0]))


class OwnRule(Posts):
    def price(self, problem, state, context, uniform):
        return straight(self.share)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [Posts, OwnRule])
def test_gradients_see_an_edit(monkeypatch, policy):
    market = jp.DemandMarket(lambda c, p: 1 - p / 2, 2.0, jp.contexts.Uniform(1))
    keys = jp.replication_keys(2)
    for level in (1.0, 0.8):
        monkeypatch.setitem(globals(), "A", level)
        expected = 10 * level * ((level if policy is Posts else 1) * 0.5 - 1)
        for regret_of in (
            lambda share: jp.expected_regret(policy(share), market, 10, keys),
            lambda share: jp.replicate(policy(share), market, 10, keys[0]).regret[-1],
        ):
            assert jax.grad(regret_of)(jnp.float32(0.5)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_unchanged_code_compiles_nothing(compiles):
    jp.simulate(Posts(), MARKET, 50, 2)

    class Again(jp.RoundPolicy):  # a notebook's cell, run again
        share: float = jp.constant(0.5)

        def price(self, problem, state, context, uniform):
            return A * self.share

    compiles.clear()
    finals = [jp.simulate(policy, MARKET, 50, 2).final[0] for policy in (Posts(0.6), Again(0.6))]
    assert finals[0] == finals[1] and compiles == []


@pytest.mark.slow
def test_one_study_object_sees_an_edit_and_stores_fresh_numbers(tmp_path, monkeypatch):
    study, result = jp.Study(MARKET, Posts(), 50, 2), jp.simulate(Posts(), MARKET, 50, 2)
    study.run(tmp_path)
    monkeypatch.setitem(globals(), "A", 0.8)
    with pytest.raises(jp.InputError, match=r"the code of Posts\.price.*--redo"):
        study.run(tmp_path)
    expected = jp.simulate(jp.policies.get("fixed", price=0.4), MARKET, 50, 2).final
    np.testing.assert_allclose(study.run(tmp_path, redo=True).frame.final, expected, rtol=1e-5)
    with pytest.raises(jp.InputError, match="no longer computes"):
        result.replay(0)


@pytest.mark.slow
def test_a_cell_can_be_forced_and_its_old_results_are_kept(tmp_path):
    study = jp.Study("kinked", ["uniform", "fixed"], 200, 12)
    uniform, fixed = study.run(tmp_path).cells
    before = {path: path.stat().st_mtime_ns for path in chunk_files(tmp_path)}
    for wrong, words in [
        ({"recompute": "unifrom"}, "mean 'uniform'"),
        ({"recompute": True, "shard": (0, 2)}, "shard"),
    ]:
        with pytest.raises(jp.InputError, match=words):
            study.run(tmp_path, **wrong)
    assert not study.run(tmp_path, recompute="uniform on kinked").missing
    untouched = {path for path in chunk_files(tmp_path) if before.get(path) == path.stat().st_mtime_ns}
    assert {path.parent.name for path in untouched} == {fixed.id}
    kept = {path.name for path in tmp_path.glob(f"cells/{uniform.id}/replaced-*/*.nc")}
    assert kept == {path.name for path in before.keys() - untouched}
