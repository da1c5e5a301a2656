"""A market of the user's that has a state, against a loop in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp

T = 300


class Remembering(jp.Market):
    """The last feature is the price that the customer before was asked."""

    def init(self):
        return 0.0

    def arrive(self, last, customers):
        return customers._replace(contexts=customers.contexts.at[:, -1].set(last))

    def respond(self, last, customers, prices):
        return super().respond(last, customers, prices)[0], prices[0]

    def diagnostics(self, last):
        return {"last_price": last}


def make(kind=Remembering, **terms):
    laws = {"contexts": jp.contexts.Uniform(2), "noise": jp.noise.Logistic(0.2)}
    return kind([0.3, 0.4], 0.6, p_max=2.0, **laws, **terms)


def revenue(contexts, prices):
    return prices / (1 + np.exp((prices - 0.6 - contexts @ np.array([0.3, 0.4])) / 0.2))


def test_customers_react_to_a_policy_that_would_price_in_blocks():
    result = jp.simulate(jp.policies.get("uniform"), make(), T, 2)
    run = jax.device_get(result.replay(1))
    np.testing.assert_array_equal(run.contexts[:, 1], np.append(0, run.prices[:-1]))
    best = revenue(run.contexts, np.linspace(0, 2, 4001)[:, None]).max(axis=0)
    np.testing.assert_allclose(result.final[1], np.sum(best - revenue(run.contexts, run.prices)), rtol=1e-4)
    assert result.diagnostics["last_price"][1] == run.prices[-1]


@pytest.mark.slow
def test_a_learner_logs_the_customers_as_they_came():
    run = jp.replicate(jp.LPSP(), make(), T, jax.random.key(0))
    np.testing.assert_array_equal(run.contexts[1:, 1], run.prices[:-1])


class Tiring(jp.Market):
    """Each customer so far adds a little to the price that the next one feels."""

    def init(self):
        return 0.0

    def respond(self, felt, customers, prices):
        outcomes, _ = super().respond(felt, customers, prices + felt)
        return outcomes._replace(earnings=outcomes.earnings * prices / (prices + felt + 1e-9)), felt + 0.002


@pytest.mark.parametrize("menu", [None, [0.3, 0.5, 0.9]])
def test_the_benchmark_follows_a_state_that_only_respond_reads(menu):
    run = jax.device_get(
        jp.replicate(jp.policies.get("uniform"), make(Tiring, menu=menu), T, jax.random.key(0))
    )

    def earned(prices, felt=0.002 * np.arange(T)):  # noqa: B008
        return revenue(run.contexts, prices + felt) * prices / (prices + felt + 1e-9)

    best = earned(np.array(menu or np.linspace(0, 2, 4001))[:, None]).max(axis=0)
    np.testing.assert_allclose(run.regret[-1], np.sum(best - earned(run.prices)), rtol=2e-4)


@pytest.mark.slow
def test_a_price_may_beat_a_benchmark_of_the_users():
    class Modest(jp.Market):
        def benchmark(self, clairvoyant, state, customers):
            return 0 * customers.luck, 0 * customers.luck

    run = jp.simulate(jp.policies.get("fixed"), make(Modest), T, 1).replay(0)
    np.testing.assert_allclose(run.regret[-1], -revenue(np.asarray(run.contexts), 1.0).sum(), rtol=1e-4)
    assert jp.Study(make(Modest), "fixed", T).cells[0].benchmark == "market's own benchmark"


@pytest.mark.slow
def test_a_subclass_with_its_own_demand_at_gets_its_own_clairvoyant():
    class Halved(jp.Market):
        def demand_at(self, contexts, prices, rounds):
            return super().demand_at(contexts, prices, rounds) / 2

    halved, whole = (make(kind).best_revenue(np.zeros((1, 2))) for kind in (Halved, jp.Market))
    np.testing.assert_allclose(halved, whole / 2, rtol=1e-5)


@pytest.mark.slow
def test_a_failed_run_leaves_the_state_as_it_was():
    class Failing(jp.RoundPolicy):
        def price(self, problem, state, context, uniform):
            return jnp.where(context[-1] > 0, jnp.nan, 0.7)

    with pytest.warns(RuntimeWarning, match="non-finite"):
        result = jp.simulate(Failing(), make(), T, 1)
    assert (
        result.failed[0]
        and np.isfinite(result.final[0])
        and result.diagnostics["last_price"][0] == np.float32(0.7)
    )


@pytest.mark.slow
def test_a_gradient_is_paired_since_the_state_may_jump():
    def regret(price, estimator=None):
        policy = jp.policies.get("fixed", price=price)
        return jp.expected_regret(policy, make(), 50, jp.replication_keys(2), estimator)

    np.testing.assert_allclose(jax.grad(regret)(1.0), (regret(1.2) - regret(0.8)) / 0.4, rtol=1e-3)
    with pytest.raises(jp.InputError, match=r"jumps under Remembering\.init"):
        jax.grad(regret)(1.0, "pathwise")


@pytest.mark.slow
def test_an_edit_to_its_methods_is_noticed():
    class Edited(Remembering):
        def init(self):
            return first

    first = 0.0
    before = jp.simulate(jp.policies.get("uniform"), make(Edited), 1, 1)
    first = 2.0
    with pytest.raises(jp.InputError, match="no longer computes"):
        before.replay(0)


@pytest.mark.parametrize(
    "use",
    [
        lambda: jp.customers(make(), T),
        lambda: jp.markets.Changing([make(), make()], 0.5),
        lambda: make(stock=0.5),
        lambda: jp.simulate(jp.policies.get("clairvoyant"), make(), T),
    ],
)
def test_what_cannot_follow_its_state_refuses_it(use):
    with pytest.raises(jp.InputError, match=r"would ignore Remembering\.init"):
        use()


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("init", lambda self: "none", "Wrong's state may hold only arrays"),
        ("init", lambda self: jnp.zeros(1), r"Wrong.respond changed state from float32\[1\] to float32\[\]"),
        ("arrive", lambda self, last, c: c._replace(contexts=c.contexts[:, :1]), "Wrong.arrive must give"),
        ("arrive", lambda self, last, c: c._replace(valid=~c.valid), "but not valid"),
        ("demand", lambda self, contexts, prices: jnp.zeros(()), "Wrong.demand must give one chance a"),
        ("benchmark", lambda self, _, last, c: (c.luck, c.luck.sum()), "Wrong.benchmark must give"),
    ],
)
def test_a_wrong_shape_is_named_where_it_is_made(method, wrong, message):
    with pytest.raises(jp.InputError, match=message):
        jp.simulate(jp.policies.get("uniform"), make(type("Wrong", (Remembering,), {method: wrong})), T, 1)
