"""From the round at which a run fails it earns nothing, and it stays in every figure."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp

# Without features, revenue is p (1.5 - p): the best is 0.5625 at 0.75, and 1 earns 0.5.
MARKET, BEST, LOSS = jp.markets.get("kinked", d=0), 0.5625, 0.0625
ROUNDS = 300


class Blinks(jp.RoundPolicy):
    """It asks for one price that is not finite, unless `at` is past the horizon."""

    at: float = jp.constant(100.0)
    wrong: float = jp.constant(0.0)

    def init(self, problem):
        return 0.0

    def price(self, problem, state, context, uniform):
        return jnp.where(state == self.at, self.wrong / (0 * state), 1.0)

    def update(self, problem, state, context, price, sale):
        return state + 1


class BlinksInPython:
    def __init__(self, d, p_max, horizon, rng):
        self.prices = iter([1.0] * 100 + [np.nan] + [1.0] * horizon)

    def price(self, context):
        return next(self.prices)

    def update(self, context, price, sale):
        pass


def lost(rounds, at=100):
    return LOSS * np.minimum(rounds, at) + BEST * np.maximum(rounds - at, 0)


@pytest.mark.parametrize("policy", [Blinks(), Blinks(wrong=1), jp.PythonPolicy(BlinksInPython, processes=0)])
def test_a_failed_run_is_charged_every_later_round(policy):
    with pytest.warns(RuntimeWarning, match="2 of 2 replications went non-finite"):
        result = jp.simulate(policy, MARKET, ROUNDS, 2)
    np.testing.assert_allclose(result.regret, [lost(result.times)] * 2, rtol=1e-4)
    assert result.failed.all() and result.summary().mean == pytest.approx(lost(ROUNDS), rel=1e-4)
    run = result.replay(1)
    assert (
        np.asarray(run.sales)[:100].sum() == result.revenue[1, -1] and not np.asarray(run.sales)[100:].any()
    )


@pytest.mark.slow
def test_a_failed_run_sells_no_more_of_its_stock():
    with pytest.warns(RuntimeWarning, match="non-finite"):
        result = jp.simulate(Blinks(), MARKET.replace(stock=0.4), ROUNDS, 2)
    np.testing.assert_array_equal(result.diagnostics["stock_left"], 120 - result.revenue[:, -1])


def test_a_study_charges_only_the_horizons_that_reach_the_failure(tmp_path):
    results = jp.Study(MARKET, Blinks(), [100, ROUNDS], 2).run(tmp_path)
    rows = jp.report.summarise(results)
    assert [row["failed"] for row in rows] == [0, 2] and results.frame.failed.tolist() == [0, 0, 1, 1]
    assert [row["mean"] for row in rows] == pytest.approx([lost(100), lost(ROUNDS)], rel=1e-4)
    rounds, curve = results.curve(results.cells[1])
    np.testing.assert_allclose(curve.mean, lost(rounds), rtol=1e-4)


class Brittle(jp.Policy):
    """The best price fails now and then, and so late that it hardly costs."""

    level: float = jp.constant(1.2, above=0)
    differentiable = ("level",)

    def init(self, problem):
        return jnp.int32(0)

    def quote(self, problem, state, contexts, uniforms, valid):
        is_last = state + jnp.arange(len(valid), dtype=jnp.int32) == 49
        fails = is_last & (self.level < 0.85) & (uniforms < 0.05)
        return jnp.where(fails, jnp.nan, self.level), state + valid.sum(dtype=jnp.int32)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["grid", "evolution", "gradient"])
def test_tune_returns_no_constant_under_which_runs_fail(method):
    tuned = jp.tune(Brittle(), MARKET, 50, parameters={"level": (0.6, 1.2)}, method=method, seeds=4)
    assert 0.85 <= tuned.parameters["level"] < 1.1 and tuned.report.failed.tolist() == [0]


@pytest.mark.slow
def test_tune_stops_if_every_constant_fails():
    with pytest.raises(jp.InputError, match="not finite, at the start and at every point"):
        jp.tune(Brittle(0.7), MARKET, 50, parameters={"level": (0.6, 0.8)}, method="grid")
