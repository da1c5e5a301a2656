"""The Gymnasium environment gives the simulator's customers and its regret."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import jaxprice as jp

gymnasium = pytest.importorskip("gymnasium")
NAME, MARKET, HORIZON = "jaxprice.gym:jaxprice/Pricing-v0", jp.markets.get("logistic"), 300
TERMS = [{}, pytest.param({"cost": 0.25, "menu": [0.5, 1.25, 1.75], "stock": 0.3}, marks=pytest.mark.slow)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # an action is a price, not in [-1, 1]
def test_gymnasium_accepts_the_environment():
    from gymnasium.utils.env_checker import check_env

    history = jp.Log.of(np.zeros((2, MARKET.d)), [1, 2], [1, 0])
    check_env(
        gymnasium.make(NAME, market=MARKET, horizon=HORIZON, history=history, render_mode=None).unwrapped
    )


@pytest.mark.slow
@pytest.mark.parametrize("terms", TERMS)
def test_an_episode_is_a_replication(terms):
    env = jp.gym.PricingEnv(jp.markets.get("logistic", **terms), HORIZON)
    run = jp.simulate(jp.policies.get("uniform"), env.market, HORIZON, [2], seed=7).replay(2)
    env.reset(seed=7), env.reset()
    context, info = env.reset()
    assert (info["seed"], info["replication"]) == (7, 2)
    columns = map(np.asarray, (run.contexts, run.prices, run.sales))
    for number, (expected, price, sale) in enumerate(zip(*columns, strict=True), 1):
        np.testing.assert_allclose(context, expected, atol=1e-6)
        context, reward, terminated, truncated, info = env.step([price])
        assert reward == pytest.approx((price - terms.get("cost", 0)) * sale)
        assert (terminated, truncated) == (False, number == HORIZON)
    assert info["regret"] == pytest.approx(float(run.regret[-1]), rel=1e-5)
    with pytest.raises(jp.InputError, match="call reset"):
        env.step([1.0])
    env.reset()
    with pytest.raises(jp.InputError, match="one finite price"):
        env.step([np.nan])


@pytest.mark.slow
def test_only_the_environment_needs_gymnasium():
    code = "import sys; sys.modules['gymnasium'] = None; from jaxprice import *; import jaxprice.gym"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].startswith("ImportError: jaxprice.gym needs Gymnasium")


def test_an_episode_pickles_and_ends_on_a_new_customer():
    env = jp.gym.PricingEnv(MARKET, HORIZON)
    seen = [env.reset(seed=0)[0], *(env.step([0.9])[0] for _ in range(HORIZON - 1))]
    (last, *outcome), (again, *same) = (one.step([0.9]) for one in (pickle.loads(pickle.dumps(env)), env))
    assert (outcome, last.tolist()) == (same, again.tolist())
    assert len(np.unique([*seen, last], axis=0)) == HORIZON + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "law", [jp.contexts.Uniform, pytest.param(jp.contexts.Gaussian, marks=pytest.mark.slow)]
)
def test_bounds_hold_the_customers_and_little_more(law):
    market = MARKET.replace(contexts=law(MARKET.d))
    space, met = jp.gym.PricingEnv(market, HORIZON).observation_space, jp.customers(market, HORIZON, seed=3)
    assert (space.low <= met.contexts).all() and (met.contexts <= space.high).all()
    assert (space.high - space.low < 4 * np.ptp(met.contexts, axis=0)).all()


@pytest.mark.slow
def test_a_vector_meets_a_studys_replications():
    envs = gymnasium.make_vec(NAME, 3, market=MARKET, horizon=HORIZON)
    first, _ = envs.reset(seed=7)
    for _ in range(HORIZON + 1):  # the step after the last begins the next episode
        second, *_ = envs.step(np.full((3, 1), 0.9))
    expected = [jp.customers(MARKET, HORIZON, 7, replication).contexts[0] for replication in range(6)]
    np.testing.assert_allclose([*first, *second], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_vector_in_forked_processes_is_the_vector_in_one():
    found = []
    for mode in ("sync", "async"):
        envs = gymnasium.make_vec(NAME, 2, mode, market=MARKET, horizon=HORIZON)
        first, _ = envs.reset(seed=7)
        found.append((first, [envs.step(np.full((2, 1), 0.9))[-1] for _ in range(HORIZON)][-1]["regret"]))
        envs.close()
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
