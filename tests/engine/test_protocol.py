"""What the engine promises to a policy, and to its caller."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.reference.market import Smooth

MARKET, KEY, HORIZON = jp.markets.get("smooth"), jax.random.key(0), 700
UNIFORM = jp.policies.get("uniform")


def play(policy, horizon=HORIZON):
    return jax.tree.map(np.asarray, jp.replicate(policy, MARKET, horizon, KEY))


class Stretched(jp.Policy):
    """Uniform on [low, high], but `odd` for a customer whose uniform is below `rate`."""

    low: float = jp.constant(0.0)
    high: float = jp.constant(2.0)
    rate: float = jp.constant(0.0)
    odd: np.ndarray = eqx.field(default=np.nan, converter=np.asarray)

    def quote(self, problem, state, contexts, uniforms, valid):
        return jnp.where(uniforms < self.rate, self.odd, self.low + uniforms * (self.high - self.low)), state


class Bookkeeper(jp.Policy):
    """Uniform prices, with a record of what each method was shown."""

    def plan(self, problem):
        return jp.Plan(ends=(1, 130, 131, 500, HORIZON, 9000))

    def init(self, problem):
        return {"quoted": jnp.int32(0), "revenue": 0.0, "refits": jnp.zeros((6, 5))}

    def quote(self, problem, state, contexts, uniforms, valid):
        return uniforms * problem.p_max, state | {"quoted": state["quoted"] + valid.sum(dtype=jnp.int32)}

    def record(self, problem, state, contexts, prices, sales, valid):
        return state | {"revenue": state["revenue"] + jnp.where(valid, prices * sales, 0).sum()}

    def refit(self, problem, state, log):
        def revenue(contexts, prices, sales, valid):
            return jnp.where(valid, prices * sales, 0).sum()

        seen = [
            log.count,
            log.sum(revenue),
            log.history.sum(revenue),
            state["revenue"],
            jax.random.uniform(log.key),
        ]
        return state | {"refits": state["refits"].at[log.stage].set(jnp.stack(seen))}

    def diagnostics(self, problem, state):
        return state


class Staircase(jp.RoundPolicy):
    def init(self, problem):
        return problem.p_max / 2

    def price(self, problem, state, context, uniform):
        return state + context[0] + uniform

    def update(self, problem, state, context, price, sale):
        return price / 2 + sale / 4


def test_regret_is_equation_1_and_sales_follow_demand():
    run, truth = play(Stretched()), Smooth()
    demand = truth.demand(run.contexts, run.prices)
    np.testing.assert_allclose(
        run.regret, np.cumsum(truth.best_revenue(run.contexts) - run.prices * demand), 1e-4
    )
    assert run.sales[demand == 1].all() and not run.sales[demand == 0].any()
    assert abs(np.sum(run.sales - demand)) < 3 * np.sqrt(np.sum(demand * (1 - demand)))


@pytest.mark.slow
def test_a_policy_sees_each_round_once_and_the_same_customers_whatever_its_plan():
    run, plain = play(Bookkeeper()), play(Stretched())
    for name in ("contexts", "prices", "sales"):
        np.testing.assert_allclose(getattr(run, name), getattr(plain, name), atol=1e-6)
    found, ends = run.diagnostics, np.array([1, 130, 131, 500])
    revenue = np.cumsum(run.prices * run.sales, dtype=float)
    assert found["quoted"] == HORIZON and found["revenue"] == pytest.approx(revenue[-1], rel=1e-5)
    np.testing.assert_array_equal(found["stage_end"], [*ends, HORIZON])
    so_far = revenue[ends - 1]
    expected = np.column_stack([np.diff(ends, prepend=0), np.diff(so_far, prepend=0), so_far, so_far])
    np.testing.assert_allclose(found["refits"][:4, :4], expected, rtol=1e-5)
    assert len(set(found["refits"][:4, 4])) == 4 and not found["refits"][4:].any()


@pytest.mark.slow
def test_a_round_policy_learns_from_each_posted_price():
    run, uniforms = play(Staircase()), play(Stretched()).prices / 2
    states = np.concatenate([[1], (run.prices / 2 + run.sales / 4)[:-1]])
    asked = states + run.contexts[:, 0] + uniforms
    np.testing.assert_allclose(run.prices, np.clip(asked, 0, 2), atol=1e-5)
    assert run.diagnostics["clipped"] == np.sum((asked < 0) | (asked > 2)) > 0


def test_prices_outside_the_range_are_clipped_and_counted():
    run, asked = play(Stretched(-1, 3)), 2 * play(Stretched()).prices - 1
    np.testing.assert_allclose(run.prices, np.clip(asked, 0, 2), atol=1e-6)
    assert run.diagnostics["clipped"] == np.sum((asked < 0) | (asked > 2))


@pytest.mark.slow
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_a_non_finite_replication_is_flagged_and_charged(odd):
    healthy = jp.simulate(Stretched(), MARKET, HORIZON, 16)
    with pytest.warns(RuntimeWarning, match="of 16 replications went non-finite"):
        result = jp.simulate(Stretched(rate=0.001, odd=odd), MARKET, HORIZON, 16)
    expected = [healthy.replay(index).prices.min() < 0.002 for index in range(16)]
    np.testing.assert_array_equal(result.failed, expected)
    assert 0 < result.failed.sum() < 16 and f"{result.failed.sum()} failed" in repr(result)
    np.testing.assert_array_equal(result.final > healthy.final, expected)
    assert result.summary().mean == pytest.approx(result.final.mean())


def test_simulate_keeps_what_a_replay_shows():
    times, finished = [1, 130, 131, 257, 699], []
    result = jp.simulate(
        Bookkeeper(), MARKET, HORIZON, [7, 2, 40], seed=3, times=times, progress=finished.append
    )
    assert sum(finished) == 3 and result.diagnostics["refits"].shape == (3, 6, 5)
    for row, index in enumerate(result.replications):
        run, at = jax.tree.map(np.asarray, result.replay(index)), np.array(times) - 1
        np.testing.assert_allclose([*result.regret[row], result.final[row]], run.regret[[*at, -1]], rtol=1e-5)
        np.testing.assert_allclose(result.revenue[row], np.cumsum(run.prices * run.sales)[at], rtol=1e-5)
        np.testing.assert_allclose(result.diagnostics["refits"][row], run.diagnostics["refits"], rtol=1e-5)
    assert len(set(result.final)) == 3


@pytest.mark.slow
def test_replicate_runs_under_jit_and_vmap_with_the_simulators_keys():
    final = jax.jit(jax.vmap(lambda key: jp.replicate(Stretched(), MARKET, HORIZON, key).regret[-1]))
    expected = jp.simulate(Stretched(), MARKET, HORIZON, 16, seed=5).final
    np.testing.assert_allclose(final(jp.replication_keys(16, seed=5)), expected, rtol=1e-5)


@pytest.mark.slow
def test_the_clairvoyant_has_no_regret():
    policy = jp.policies.get("clairvoyant")
    assert policy.informed and not UNIFORM.informed
    assert np.abs(play(policy).regret).max() < 1e-4


@pytest.mark.slow
def test_float32_adds_up_three_million_rounds():
    market = jp.markets.get("kinked", d=0)
    result = jp.simulate(jp.policies.get("fixed", price=0.9), market, 3_000_000, 1)
    np.testing.assert_allclose(result.regret[0] / result.times, result.regret[0, 0], rtol=2e-6)
    assert result.regret[0, 0] == pytest.approx(0.15**2, rel=1e-4)


def broken(**methods):
    return type("Broken", (Stretched,), methods)()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (broken(plan=lambda *_: jp.Plan(ends=(5, 5))), "ends must be fixed, positive, increasing"),
        (broken(plan=lambda *_: (5, 9)), "what Broken.plan returns"),
        (broken(init=lambda *_: "text"), "may hold only arrays"),
        (broken(quote=lambda *_: (1.0, ())), "one price a customer"),
        (broken(record=lambda *_: 1.0), "the structure that init gave it"),
        (broken(init=lambda *_: 0, record=lambda *_: 1.0), r"Broken.record changed state from int32\[\]"),
        (broken(diagnostics=lambda *_: {"clipped": 0}), "a name that the engine uses"),
    ],
)
def test_a_breach_of_the_protocol_is_named(policy, message):
    with pytest.raises(jp.InputError, match=message):
        play(policy)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "lpsp"}, "policy must be a Policy"),
        ({"policy": jp.LPSP}, "policy must be a Policy"),
        ({"market": "smooth"}, "market must be a"),
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 10.5}, "horizon must be a whole number"),
        ({"horizon": 10**12}, "horizon must be at most"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": []}, "at least one replication"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"times": [5, 3]}, "times must be increasing"),
        ({"times": [101]}, "times must be increasing"),
        ({"seeds": 2 * 10**9, "horizon": 10**6}, "GB of memory"),
        ({"policy": jp.LPSP(), "market": jp.markets.get("wide", d=500), "horizon": 2e9}, "GB of memory"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(jp.InputError, match=message) as caught:
        jp.simulate(**{"policy": UNIFORM, "market": MARKET, "horizon": 100, "seeds": 2} | changes)
    assert "\n" not in str(caught.value)


def test_a_seed_is_not_a_key():
    with pytest.raises(jp.InputError, match="key must be one key"):
        jp.replicate(UNIFORM, MARKET, 10, 0)
