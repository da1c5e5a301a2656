"""The rivals on whole markets: they learn, in any unit of money."""

import numpy as np
import pytest

import jaxprice as jp
from benchmarks.accuracy import authors
from benchmarks.defaults.rivals import RANGES
from jaxprice.core.encoding import decode, encode

RIVALS = list(RANGES)


def awkward_market(money):
    """Like `smooth`, with features far from zero, one of them constant and one a copy."""
    columns = np.random.default_rng(0).uniform(-0.5, 0.5, (500, 2))
    rows = np.column_stack([50 + columns[:, 0], 1000 * columns[:, 1], np.full(500, 0.1), 50 + columns[:, 0]])
    return jp.Market(
        money * np.array([0.25, 0.00025, 0, 0]),
        money * -11.5,
        p_max=2 * money,
        contexts=jp.contexts.Empirical(rows),
        noise=jp.noise.Gaussian(0.15 * money),
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", RIVALS)
def test_learns_from_awkward_features_in_any_unit_of_money(name):
    def regret(name, money):
        return jp.simulate(jp.policies.get(name), awkward_market(money), 10_000, 4).final / money

    # A power of two changes no rounding, so the runs are the same.
    np.testing.assert_allclose(regret(name, 128), regret(name, 1), rtol=1e-4)
    assert regret(name, 1).mean() < 0.35 * regret("uniform", 1).mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", RIVALS)
def test_learns_without_contexts_in_float64(name, float64):
    market = jp.markets.get("smooth", d=0)
    ours, uniform = (jp.simulate(jp.policies.get(label), market, 10_000, 4) for label in (name, "uniform"))
    assert ours.final.mean() < 0.35 * uniform.final.mean()


@pytest.mark.parametrize("name", RIVALS)
def test_tuning_ranges_are_valid_and_hold_the_default(name):
    default = jp.policies.get(name)
    for parameter, span in RANGES[name].items():
        value = getattr(default, parameter)
        assert value in span if isinstance(span, list) else span[0] < value < span[1]
        assert [getattr(default.replace(**{parameter: end}), parameter) for end in span] == list(span)


def test_what_a_policy_is_told_survives_storage():
    policy = decode(encode(jp.policies.get("ilpr", **authors.THEIR_SETTINGS["ilpr"])))
    assert policy.informed
    assert list(policy.window) == [-0.2, -0.05]
