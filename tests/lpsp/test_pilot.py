"""LPSP's pilot withstands wild features, and terms under which prices cannot be uniform."""

import jax
import numpy as np
import pytest

import jaxprice as jp
from jaxprice.estimators.outliers import without_outliers

ROWS = np.random.default_rng(0).uniform(-0.8, 0.8, (8000, 2))


@jax.jit
def kept_and_theta(rows):
    log = without_outliers(jp.Log.of(rows, 1 + ROWS[-500:, 0], ROWS[-500:, 0] < ROWS[:500, 1] / 4))
    return log.count, jp.estimators.fit_pilot(log, 2.0).theta


@pytest.mark.parametrize(
    "wild",
    [{0: 1e6}, {5: 12.0}, {1: -1e30, 7: 1e9, 9: 999.0}, dict.fromkeys(range(3, 500, 25), -999.0)],
    ids=["first", "mild", "scales", "a code for missing"],
)
@pytest.mark.parametrize("origin", [0.0, 1e4])
def test_wild_rows_are_set_aside_and_the_rest_give_least_squares(wild, origin):
    rows, rest = ROWS[:500].copy(), np.setdiff1d(np.arange(500), list(wild))
    rows[list(wild), 0] = list(wild.values())
    count, theta = kept_and_theta(rows + origin)
    design, sales = np.column_stack([np.ones(500), rows])[rest], (ROWS[-500:, 0] < ROWS[:500, 1] / 4)[rest]
    assert count == len(rest)
    rounding = 1e-4 + 5 * np.spacing(np.float32(origin))  # of the features' mean
    np.testing.assert_allclose(theta, np.linalg.lstsq(design, 2.0 * sales)[0][1:], atol=rounding)


@pytest.mark.parametrize(
    "feature", [np.arange(500) == 4, np.arange(500) < 3, np.ones(500), np.exp(ROWS[:500, 0])]
)
def test_a_rare_category_a_constant_and_a_skewed_feature_are_no_outliers(feature):
    assert kept_and_theta(np.column_stack([feature, ROWS[:500, 1]]))[0] == 500


@pytest.mark.slow
@pytest.mark.parametrize("terms", [{"p_min": 0.85}, {"cost": 0.7}, {"menu": np.linspace(0.8, 1.3, 6)}])
def test_terms_of_trade_do_not_bias_it(terms):
    """Algorithm 1 finds twice the true slopes under the floor."""
    seller = jp.Seller(jp.LPSP(pilot_length=20), 2, 2.0, len(ROWS), **terms)
    rows = ROWS[: seller.batch_limit]
    seller.record(
        seller.quote(rows) <= 1 + rows @ [0.25, 0.1] + np.random.default_rng(1).logistic(0, 0.08, len(rows))
    )
    pilot = jax.tree.unflatten(jax.tree.structure(seller._driver._like), seller._position.state).pilot
    np.testing.assert_allclose(pilot.theta, [0.25, 0.1], atol=0.04)
