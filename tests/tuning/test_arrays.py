"""Arrays and Equinox modules as constants: declaring, checking, training and storing them."""

import json
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxprice as jp
from jaxprice.core.encoding import decode, encode
from tests.tuning.policies import Network, Plane, plane_market

MARKET = plane_market()
BEST = [0.1, -0.05]


class Holder(jp.Policy):
    value: object = jp.constant(None, at_least=-5)
    plain: object = None

    def quote(self, problem, state, contexts, uniforms, valid):
        return uniforms, state


def test_a_constant_takes_arrays_unless_it_is_one_number():
    assert Plane(slopes=[1, 2]).slopes.tolist() == [1, 2]
    for make, message in (
        (lambda: Plane(level=[1, 2]), "level must be a number"),
        (lambda: jp.LPSP(C1=[1, 2]), "C1 must be a number"),
        (lambda: Holder([[0, -6]]), "value must be at least -5"),
        (lambda: Holder({"w": [np.nan]}), "value must be finite"),
        (lambda: Holder("text"), "value must be a number, an array or a module"),
    ):
        with pytest.raises(jp.InputError, match=message):
            make()


@pytest.mark.parametrize("field", ["value", "plain"])
@pytest.mark.parametrize(
    "make",
    [
        lambda key: eqx.nn.MLP(2, 1, 3, 2, key=key),
        lambda key: eqx.nn.Sequential([eqx.nn.GRUCell(2, 3, key=key), eqx.nn.Lambda(jax.numpy.tanh)]),
        lambda key: {"layers": [np.ones((2, 2)), np.zeros((2, 2))], "pair": (np.ones(0), np.ones((0, 3)))},
        lambda key: np.arange(6.0).reshape(2, 3),
    ],
)
def test_any_pytree_comes_back_from_json_as_it_was(field, make):
    policy = Holder(**{field: make(jax.random.key(0))})
    back = decode(json.loads(json.dumps(encode(policy))))
    assert jax.tree.structure(back) == jax.tree.structure(policy)
    for old, new in zip(jax.tree.leaves(policy), jax.tree.leaves(back), strict=True):
        assert (new.dtype == old.dtype and np.array_equal(old, new)) if eqx.is_array(old) else new is old


@pytest.mark.slow
@pytest.mark.parametrize("method", [pytest.param("gradient", marks=pytest.mark.slow), "evolution"])
def test_an_array_is_tuned_beside_a_number(method):
    tuned = jp.tune(Plane(), MARKET, 100, parameters={"level": None, "slopes": (-0.3, 0.3)}, method=method)
    assert tuned.parameters["level"] == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(tuned.policy.slopes, BEST, atol=0.01)


@pytest.mark.slow
def test_a_network_trains_resumes_and_is_stored(tmp_path):
    def interrupt(done, steps):
        if done == 4:
            raise KeyboardInterrupt

    start, arguments, out = Network(jax.random.key(0)), dict(seeds=4, budget=100_000), tmp_path / "net.json"
    with pytest.raises(KeyboardInterrupt):
        jp.tune(start, MARKET, 100, **arguments, out=out, progress=interrupt)
    resumed, whole = (
        jp.tune(start, MARKET, 100, **arguments, out=out),
        jp.tune(start, MARKET, 100, **arguments),
    )
    assert resumed.history.equals(whole.history) and whole.history.rounds.iloc[-1] <= 100_000
    assert whole.report.tuned[0] < 0.01 * whole.report.start[0]
    loaded = jp.tuning.load_tuned(out)
    assert eqx.tree_equal(loaded.policy, whole.policy) and eqx.tree_equal(
        loaded.parameters["net"], whole.policy.net
    )


@pytest.mark.slow
def test_check_gradient_has_a_row_for_each_entry_or_for_a_whole_module():
    table = jp.check_gradient(Plane(), MARKET, 100, step=0.01)
    assert list(table.index) == ["level", "slopes[0]", "slopes[1]"]
    np.testing.assert_allclose(table.gradient[1:], -200 * np.array(BEST) / 3, rtol=0.1)
    row = jp.check_gradient(Network(jax.random.key(0)), MARKET, 100, seeds=16).loc["net"]
    assert 0 < row.gradient == pytest.approx(row.finite_difference, rel=0.02)


@pytest.mark.slow
def test_version_2_opens_whole():
    tuned = jp.tuning.load_tuned(Path(__file__).parent / "data" / "tuned-v2.json")
    final = jp.simulate(tuned.policy, MARKET, 100, 16, seed=1000).final
    assert tuned.policy.net.activation is jax.nn.gelu
    assert final.mean() == pytest.approx(tuned.report.tuned[0], rel=1e-3)


def test_a_file_opens_after_a_tool_has_made_its_integers_floats(tmp_path):
    path = Path(__file__).parent / "data" / "tuned-v2.json"
    (tmp_path / "tuned.json").write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    before, after = (jp.tuning.load_policy(one).net for one in (path, tmp_path / "tuned.json"))
    assert after(np.ones(2)) == before(np.ones(2))
