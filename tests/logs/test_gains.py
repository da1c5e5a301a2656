"""Gains and `evaluate` are judged out of sample. benchmarks/accuracy/gains.py measures their coverage."""

import numpy as np
import pandas as pd
import pytest
import scipy.special

import jaxprice as jp
from benchmarks.accuracy import gains

pytestmark = pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")
SIZES, PRICES = np.repeat([0.0, 1, 2], 17), np.tile(np.arange(8.0, 25), 3)


def demand(prices):
    return scipy.special.expit((14 + 3 * SIZES - prices) / 3)


@pytest.fixture(scope="module")
def exact():
    """A million offers at each size and price, which leave no doubt."""
    table = pd.DataFrame({"size": SIZES, "price": PRICES, "sold": (1e6 * demand(PRICES)).round(), "n": 10**6})
    table.loc[len(table)] = np.nan, 10, 1, 1
    return jp.fit(jp.read_log(table, "price", "sold", offers="n"), cost=4)


@pytest.mark.parametrize(
    "rule", [np.full(51, 15.5), 10 + 4 * SIZES, 20 - 2 * SIZES**2, PRICES, 0.9 * PRICES + 1]
)
def test_a_rule_earns_what_true_demand_gives_it(exact, rule):
    figure = exact.evaluate(np.append(rule, np.nan))  # the last row is incomplete
    assert figure.value == pytest.approx(np.mean((rule - 4) * demand(rule)), rel=3e-3)
    assert figure.low <= figure.value <= figure.high < 1.01 * figure.low
    assert exact.evaluate(rule[0] if np.ptp(rule) == 0 else rule) == figure


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        (40, "no prices near these for 100.0% of its customers, as with 40; its own run from 8 to 24"),
        (2, "no prices near"),
        (np.where(SIZES == 2, 29, 15), "no prices near these for 33.3%"),
        ([15, 16], "one for each of the log's 52 rows"),
        (np.where(SIZES == 1, np.nan, 15), "finite and not negative; row 17"),
        ("cheap", "must be numbers"),
    ],
)
def test_rules_that_cannot_be_judged(exact, prices, message):
    with pytest.raises(jp.InputError, match=message):
        exact.evaluate(prices)


@pytest.mark.slow
def test_useless_features_promise_nothing():
    """In sample, the gain of own prices is 1.2 too high on these logs."""
    errors, covered = np.mean([gains.errors(gains.regions, seed) for seed in range(12)], axis=0).T
    assert (np.abs(errors) < 0.4).all() and covered.mean() > 0.8
