"""Wild values and codes for "missing" do not move a fit, and real values are not taken for them."""

import numpy as np
import pandas as pd
import pytest

import jaxprice as jp

pytestmark = pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")
ROWS = 1000
FEATURES = {
    "income": lambda random: random.normal(50, 10, ROWS),
    "age": lambda random: random.integers(18, 80, ROWS),
    "rating": lambda random: random.integers(1, 6, ROWS),
    "member": lambda random: random.integers(0, 2, ROWS),
    "wealth": lambda random: random.lognormal(3, 1, ROWS),
    "visits": lambda random: random.poisson(1.5, ROWS),
    "spending": lambda random: random.gamma(9, 10, ROWS) * (random.random(ROWS) < 0.85),
    "rare": lambda random: random.random(ROWS) < 0.02,
    "percent": lambda random: random.normal(85, 12, ROWS).round().clip(0, 99),
}


def offers(feature):
    random = np.random.default_rng(0)
    values, prices = FEATURES[feature](random).astype(float), random.uniform(5, 25, ROWS)
    premium = 2 * (values - values.mean()) / values.std()
    return pd.DataFrame(
        {feature: values, "price": prices, "sold": random.logistic(15 + premium, 1.5) >= prices}
    )


def fit(frame, **options):
    return jp.fit(jp.read_log(frame, "price", "sold"), **options)


@pytest.mark.parametrize(
    ("feature", "spoiled"),
    [
        ("income", {5: 52_000}),
        ("income", {5: -999, 6: 1e9, 7: 520}),
        ("income", dict.fromkeys(range(0, ROWS, 4), 999)),
        ("income", dict.fromkeys(range(0, ROWS, 10), -1)),
        ("income", dict.fromkeys(range(0, ROWS, 10), 0)),
        ("age", dict.fromkeys(range(0, ROWS, 20), 99)),
        ("age", {3: 1987}),
        ("rating", dict.fromkeys(range(0, ROWS, 9), 9) | dict.fromkeys(range(1, ROWS, 50), 99)),
        ("member", dict.fromkeys(range(0, ROWS, 12), -9)),
        ("wealth", dict.fromkeys(range(0, ROWS, 30), 9_999_999)),
    ],
)
def test_the_fit_is_that_of_the_other_rows(feature, spoiled):
    frame = offers(feature)
    frame.loc[list(spoiled), feature] = list(spoiled.values())
    model, clean = fit(frame), fit(frame.drop(list(spoiled)))
    np.testing.assert_allclose([model.theta, model.theta_se], [clean.theta, clean.theta_se], rtol=1e-6)
    assert model.warnings[0].startswith(f"{len(spoiled)} of 1,000 rows were set aside")
    assert f"column {feature!r}" in model.warnings[0] and f": row {min(spoiled)} (" in model.warnings[0]


@pytest.mark.parametrize("feature", FEATURES)
def test_real_values_stay(feature):
    assert not any("set aside" in line for line in fit(offers(feature)).warnings)


def test_outliers_can_be_kept_and_a_market_does_not_tell_their_values(tmp_path):
    frame = offers("income")
    frame.loc[5, "income"] = 52_123
    assert fit(frame, keep_outliers=True).theta[0] != pytest.approx(fit(frame).theta[0], rel=0.01)
    fit(frame).market(keep_rows=True).save(tmp_path / "market.json")
    assert "52123" not in (tmp_path / "market.json").read_text()
    assert "set aside" in jp.load_market(tmp_path / "market.json").warnings[0]
