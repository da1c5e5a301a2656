import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import optax
import pytest

import jaxprice as jp
from jaxprice.tuning.objective import FIRST_TUNING_INDEX, Objective
from jaxprice.tuning.planning import plan
from tests.tuning.policies import Band, flat_market

MARKET = flat_market()
CENTRE = {"centre": (0.1, 0.9)}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gradient", "evolution", "grid"])
def test_each_method_finds_the_best_price(method):
    tuned = jp.tune(Band(spread=0.01), MARKET, 100, parameters=CENTRE, method=method, points=33)
    assert tuned.parameters["centre"] == pytest.approx(0.5, abs=0.03)
    assert tuned.policy.centre == tuned.parameters["centre"]


@pytest.mark.slow
def test_report_is_paired_on_the_simulators_first_seeds():
    tuned = jp.tune(Band(), MARKET, 100, parameters=CENTRE, budget=5000, holdout=16, seed=3)
    before, after = (jp.simulate(policy, MARKET, 100, 16, 3).final for policy in (Band(), tuned.policy))
    row = tuned.report.iloc[0]
    assert row.difference == pytest.approx((after - before).mean(), rel=1e-5)
    assert row.share == pytest.approx(after.mean() / 25, rel=0.1)  # the clairvoyant earns 1/4 a round
    assert row.low < row.difference < row.high < 0
    assert 4000 < tuned.history.rounds.iloc[-1] <= 5000


@pytest.mark.slow
def test_each_step_has_fresh_seeds_that_the_report_never_uses(monkeypatch):
    batches, original = [], Objective.measure

    def spy(self, policy, indices, leaves=()):
        batches.append(set(indices.ravel().tolist()))
        return original(self, policy, indices, leaves)

    monkeypatch.setattr(Objective, "measure", spy)
    jp.tune(Band(), MARKET, 100, parameters=CENTRE, budget=4000)
    assert batches[-1] == set(range(128))
    assert len(batches) == 6
    assert len(set.union(*batches)) == 128 + 5 * 8


@pytest.mark.slow
def test_bounds_hold_under_any_optimiser():
    tuned = jp.tune(Band(), MARKET, 100, parameters={"centre": (0.1, 0.3)}, optimiser=optax.sgd(5.0))
    assert tuned.parameters["centre"] == pytest.approx(0.3)
    assert tuned.history.centre.max() <= 0.3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gradient", "evolution"])
def test_a_plateau_is_left(method):
    # Above p_max every price is clipped to it, so regret is exactly flat there.
    tuned = jp.tune(Band(3.0, spread=0.01), MARKET, 100, parameters={"centre": (0.1, 5)}, method=method)
    assert tuned.parameters["centre"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_a_static_parameter_is_chosen_from_its_list():
    assert jp.tune(Band(), MARKET, 100, parameters={"offset": [0, 30]}).policy.offset == 30


@pytest.mark.slow
def test_a_constant_with_no_value_starts_between_its_bounds():
    tuned = jp.tune(
        jp.policies.get("fixed"), flat_market(4.0).replace(p_max=5), 100, parameters={"price": (0.25, 4)}
    )
    assert tuned.history.price[0] == pytest.approx(1)
    assert tuned.policy.price == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_cases_are_normalised_by_their_starting_regret():
    # The second market's regret is larger, but each counts in proportion to its own start.
    start, best = 0.2, np.array([0.5, 1.0])
    weights = 1 / (start - best) ** 2
    markets = [MARKET, flat_market(2.0)]
    tuned = jp.tune(Band(start, spread=0.01), markets, [100], parameters=CENTRE)
    assert tuned.parameters["centre"] == pytest.approx(weights @ best / weights.sum(), abs=0.02)


def test_tail_averages_the_worst_seeds():
    finals = np.sort(jp.simulate(Band(), MARKET, 100, FIRST_TUNING_INDEX + np.arange(16)).final)
    objective = Objective([jp.tuning.Case(MARKET, 100)], 0.25, 0)
    objective.seeds = 16
    (found,) = objective.starting_regrets(Band())
    assert found == pytest.approx(finals[-4:].mean(), rel=1e-5)


@pytest.mark.slow
def test_a_floor_on_coverage_keeps_the_best_price_in_the_interval():
    start, spread = Band(0.4, 0.3), {"spread": (0.01, 0.3)}
    with pytest.warns(RuntimeWarning, match="for 0% of customers in case 0, down from 100%"):
        free = jp.tune(start, MARKET, 100, parameters=spread, method="grid")
    floored = jp.tune(start, MARKET, 100, parameters=spread, method="grid", min_coverage=0.9)
    assert (free.report.coverage[0], floored.report.coverage[0]) == (0, 1)
    assert 0.1 < floored.parameters["spread"] < 0.2


@pytest.mark.slow
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    def interrupt(done, steps):
        if done == 4:
            raise KeyboardInterrupt

    arguments, out = dict(parameters=CENTRE, budget=8000), tmp_path / "tuned.json"
    with pytest.raises(KeyboardInterrupt):
        jp.tune(Band(), MARKET, 100, **arguments, out=out, progress=interrupt)
    with pytest.raises(jp.InputError, match="has not finished"):
        jp.tuning.load_policy(out)
    kept, seen = out.read_bytes(), []
    with pytest.raises(jp.InputError, match="other policy"):
        jp.tune(Band(0.3), MARKET, 100, **arguments, out=out)
    assert out.read_bytes() == kept
    resumed = jp.tune(Band(), MARKET, 100, **arguments, out=out, progress=lambda done, _: seen.append(done))
    whole = jp.tune(Band(), MARKET, 100, **arguments)
    assert seen[0] == 4
    assert resumed.history.equals(whole.history)
    assert jp.tuning.load_policy(out).centre == whole.policy.centre


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parameters": ["center"]}, "did you mean 'centre'"),
        ({"parameters": ["offset"]}, "'offset' is static"),
        ({"parameters": ["undeclared"], "method": "gradient"}, "'undeclared' has no gradient"),
        ({"parameters": {"centre": (0.9, 0.1)}}, "low below high"),
        ({"parameters": {"spread": (-1, 1)}}, "spread must be above 0"),
        ({"method": "grid"}, "a grid needs bounds"),
        ({"method": "evolutoin"}, "did you mean 'evolution'"),
        ({"budget": 100}, "needs 1,600 rounds"),
        ({"tail": 0}, "tail must be above 0"),
        ({"optimiser": "adam"}, "optimiser must be"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(jp.InputError, match=message):
        jp.tune(Band(), MARKET, 100, **arguments)


def test_version_1_opens_whole():
    path = Path(__file__).parent / "data" / "tuned-v1.json"
    stored, tuned = json.loads(path.read_text()), jp.tuning.load_tuned(path)
    assert isinstance(tuned.policy, jp.LPSP)
    assert stored["parameters"]["C1"] == tuned.policy.C1 != tuned.start.C1
    assert tuned.history.C1.tolist() == [row["C1"] for row in stored["history"]]
    assert tuned.report.tuned[0] == stored["report"][0]["tuned"]


@pytest.mark.parametrize("load", [jp.tuning.load_tuned, jp.tuning.load_policy])
def test_an_edit_that_the_policy_would_ignore_is_refused(load, tmp_path):
    stored = json.loads((Path(__file__).parent / "data" / "tuned-v1.json").read_text())
    (tmp_path / "edited.json").write_text(json.dumps(stored | {"parameters": {"C1": 0.5}}))
    with pytest.raises(jp.InputError, match=r"lists C1 = 0\.5, but its policy has 0\.03"):
        load(tmp_path / "edited.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not a tuned policy"),
        ('{"format": "jaxprice-policy", "policy": {}, "version": 4}', "format version 4"),
    ],
)
def test_a_foreign_file_is_refused(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(jp.InputError, match=message):
        jp.tuning.load_policy(tmp_path / "file.json")


TUNE = "tune --policy fixed:price=0.4 --horizon 100 --parameter price=0.2:1.8 --budget 1e4 --json"


def launch(folder, arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "jaxprice", *arguments.split()],
        cwd=folder,
        env=os.environ | {"XDG_CACHE_HOME": str(folder)} | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    text = process.communicate(timeout=600)[0]
    assert process.returncode == 0
    return json.loads(text) if text else None


@pytest.mark.slow
def test_the_command_tunes_on_any_devices_and_hosts_and_a_run_names_its_file(tmp_path):
    alone = output(launch(tmp_path, TUNE))
    assert alone["cases"][0]["high"] < 0
    assert (tmp_path / alone["plot"]).stat().st_size > 10_000
    ran = output(launch(tmp_path, f"run --policy {alone['policy']} --horizon 100 --seeds 128 --json"))
    assert ran["cells"][0]["mean"] == pytest.approx(alone["cases"][0]["tuned"], rel=1e-4)

    sharded = output(launch(tmp_path, f"{TUNE} --out four.json", JAX_NUM_CPU_DEVICES="4"))
    assert sharded["parameters"] == pytest.approx(alone["parameters"], rel=1e-3)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{probe.getsockname()[1]}", "JAX_NUM_PROCESSES": "2"}
    hosts = [launch(tmp_path, f"{TUNE} --out two.json", **job, JAX_PROCESS_ID=str(i)) for i in range(2)]
    first, second = map(output, hosts)
    assert first["parameters"] == pytest.approx(alone["parameters"], rel=1e-3)
    assert second is None


@pytest.mark.parametrize(("evaluations", "kind", "steps"), [(21, "Gradient", 20), (161, "Evolution", 20)])
def test_auto_spends_a_short_budget_on_paired_gradients(monkeypatch, evaluations, kind, steps):
    def stop_with_the_plan(*arguments):
        raise LookupError(*plan(*arguments))

    monkeypatch.setattr("jaxprice.tuning.tuner.plan", stop_with_the_plan)
    with pytest.raises(LookupError) as planned:
        jp.tune(jp.LPSP(), jp.markets.get("smooth"), 1000, parameters=["C1"], budget=evaluations * 8 * 1000)
    assert (type(planned.value.args[0]).__name__, planned.value.args[1]) == (kind, steps)


def test_a_file_of_version_3_opens_whole():
    tuned = jp.tuning.load_tuned(Path(__file__).parent / "data" / "tuned-v3.json")
    assert tuned.parameters == {"price": 0.75} and tuned.history.price.tolist() == [0.5, 0.75]
