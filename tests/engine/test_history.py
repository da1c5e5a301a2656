"""A warm start from logged rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxprice as jp
from jaxprice.estimators.logged_pilot import fit_logged_pilot

SMOOTH = jp.markets.get("smooth")


def logged(rows, low=0.0, high=2.0, follows=0.0, seed=0):
    """Rows from `smooth`'s demand, whose prices are uniform and may lean on the first feature."""
    random = np.random.default_rng(seed)
    contexts = random.uniform(-0.6, 0.6, (rows, 2))
    prices = random.uniform(low, high, rows) + follows * contexts[:, 0]
    chance = 1 - scipy.special.betainc(4, 4, np.clip(prices - 0.5 - contexts @ [0.25, 0.25], 0, 1))
    return jp.Log.of(contexts, prices, random.random(rows) < chance)


class Accountant(jp.Policy):
    """Posts the mean of the prices in the log, and notes each refit's window."""

    uses_history = True

    def plan(self, problem):
        return jp.Plan((0, 10) if problem.history_rows else (10,))

    def init(self, problem):
        return jnp.zeros(()), jnp.zeros((2, 2), jnp.int32)

    def quote(self, problem, state, contexts, uniforms, valid):
        return jnp.full_like(uniforms, state[0]), state

    def refit(self, problem, state, log):
        total = log.history.sum(lambda contexts, prices, sales, valid: jnp.where(valid, prices, 0).sum())
        return total / log.history.count, state[1].at[log.stage].set(jnp.stack([log.start, log.end]))

    def diagnostics(self, problem, state):
        return {"windows": state[1]}


@pytest.mark.slow
def test_old_rows_open_the_log_and_cost_no_regret():
    history, market = logged(300).between(100, 300), SMOOTH.replace(cost=0.25)
    result = jp.simulate(Accountant(), market, 20, 2, history=history)
    run, mean = result.replay(1), float(history.prices[100:].mean())
    np.testing.assert_array_equal(run.diagnostics["windows"], [[0, 200], [200, 210]])
    np.testing.assert_allclose(run.prices, np.full(20, mean), 1e-5)
    cold = jp.replicate(jp.policies.get("fixed", price=mean), market, 20, jp.replication_keys(2)[1])
    np.testing.assert_allclose(run.regret, cold.regret, 1e-4)
    seller = jp.Seller(Accountant(), 2, 2.0, 20, cost=0.25, history=history)
    for rows in (slice(10), slice(10, 20)):
        np.testing.assert_allclose(seller.quote(run.contexts[rows]), run.prices[rows], 1e-5)
        seller.record(run.sales[rows])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "share"), [("lpsp", 0.9), ("spline-thompson", 0.5), ("rmlp", 0.5)])
def test_a_history_lowers_regret(name, share):
    cold, warm = (
        jp.simulate(jp.policies.get(name), SMOOTH, 1000, 16, history=h) for h in (None, logged(3000))
    )
    assert warm.summary().high < share * cold.summary().low
    assert name != "lpsp" or not warm.diagnostics["regret_pilot"].any()


def test_each_old_row_replaces_a_round_of_the_pilot():
    ends = [jp.LPSP().plan(jp.Problem(2, 2.0, 10_000, history_rows=rows)).ends[0] for rows in (0, 100, 5000)]
    assert ends == [356, 256, 0]


@pytest.mark.slow
def test_the_logged_pilot_is_right_where_prices_were_far_from_uniform():
    log = logged(20_000, 0.7, 1.2, follows=0.4)
    pilot, plain = (jax.jit(fit)(log, 2.0) for fit in (fit_logged_pilot, jp.estimators.fit_pilot))
    missed = np.linalg.norm(pilot.theta - 0.25) * 0.6 / np.sqrt(3)  # in whitened units, as `error` is
    assert missed < 3 * pilot.error < 0.01 and abs(pilot.intercept - 1) < 0.01
    assert np.abs(plain.theta - 0.25).max() > 0.3


@pytest.mark.parametrize(
    ("name", "history", "message"),
    [
        ("fan", lambda: logged(50), "Fan cannot use a history"),
        ("rmlp", lambda: (1, 2, 3), "history must be a Log"),
        ("rmlp", lambda: jp.Log.of(np.ones((2, 3)), [1, 1], [0, 1]), "3 features but the market has 2"),
        ("rmlp", lambda: jp.Log.of(np.ones((2, 2)), [1, 1], [0, 2]), "row 1 is 2"),
        ("rmlp", lambda: jp.Log.of(np.ones((2, 2)), [1, -1], [0, 1]), "row 1 is -1"),
        ("rmlp", lambda: logged(5).between(3, 3), "no rows"),
        ("lpsp", lambda: logged(50, 1, 1, follows=0.3), "follow from the features"),
        ("lpsp", lambda: logged(50, 1.9, 2), "no customer in it bought"),
    ],
)
def test_a_history_that_cannot_serve_gets_one_line(name, history, message):
    with pytest.raises(jp.InputError, match=message):
        jp.simulate(jp.policies.get(name), SMOOTH, 100, history=history())
