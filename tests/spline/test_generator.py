import jax
import numpy as np
import pytest

import jaxprice as jp
from jaxprice.markets import random_market


def test_a_seed_names_one_market():
    first, again, other = random_market(3), random_market(3), random_market(4)
    np.testing.assert_array_equal(first.contexts.rows, again.contexts.rows)
    assert first.p_max == again.p_max != other.p_max


def test_markets_of_one_dimension_share_a_program():
    def signature(market):
        return jax.tree.structure(market), [np.shape(leaf) for leaf in jax.tree.leaves(market)]

    first, *others = (signature(random_market(seed, d=3)) for seed in range(20))
    assert all(other == first for other in others)


def test_the_family_spans_its_ranges():
    markets, looseness = [random_market(seed) for seed in range(40)], []
    for market in markets:
        index = market.contexts.rows @ market.theta + market.intercept
        prices = np.linspace(0, market.p_max, 4001)[:, None]
        residuals = prices - np.quantile(index, np.linspace(0, 1, 9))
        revenue = prices * np.interp(residuals, market.noise.z, market.noise.survival)
        looseness.append(market.p_max / prices[revenue.argmax(axis=0)].max())
    assert 1.19 < min(looseness) < 2 and 7 < max(looseness) < 10.1
    assert {market.d for market in markets} == {1, 2, 5, 10, 20}


@pytest.mark.parametrize("arguments", [{"seed": -1}, {"seed": 0.5}, {"seed": 0, "d": 0}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(jp.InputError, match=list(arguments)[-1]):
        random_market(**arguments)
