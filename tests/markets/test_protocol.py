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
def test_a_stock_wraps_it_and_a_learner_logs_the_customers_as_they_came():
    run = jp.replicate(jp.LPSP(), make(stock=0.1), T, jax.random.key(0))
    assert (run.sales.sum(), run.diagnostics["stock_left"]) == (30, 0)
    np.testing.assert_array_equal(run.contexts[1:, 1], run.prices[:-1])


@pytest.mark.slow
def test_a_gradient_passes_through_the_state():
    def regret(price):
        return jp.expected_regret(jp.policies.get("fixed", price=price), make(), 50, jp.replication_keys(2))

    np.testing.assert_allclose(jax.grad(regret)(0.9), (regret(0.91) - regret(0.89)) / 0.02, rtol=0.02)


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


def test_what_cannot_follow_its_state_refuses_it():
    with pytest.raises(jp.InputError, match="depend on earlier prices"):
        jp.customers(make(), T)
    with pytest.raises(jp.InputError, match="Remembering is more than contexts and a demand"):
        jp.markets.Changing([make(), make()], 0.5)


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("init", lambda self: "none", "Wrong's state may hold only arrays"),
        ("init", lambda self: jnp.zeros(1), r"Wrong.respond changed state from float32\[1\] to float32\[\]"),
        ("arrive", lambda self, last, c: c._replace(contexts=c.contexts[:, :1]), "Wrong.arrive must give"),
        ("demand", lambda self, contexts, prices: jnp.zeros(()), "Wrong.demand must give one chance a"),
        ("benchmark", lambda self, _, c: (c.luck, c.luck.sum()), "Wrong.benchmark must give"),
    ],
)
def test_a_wrong_shape_is_named_where_it_is_made(method, wrong, message):
    with pytest.raises(jp.InputError, match=message):
        jp.simulate(jp.policies.get("uniform"), make(type("Wrong", (Remembering,), {method: wrong})), T, 1)
