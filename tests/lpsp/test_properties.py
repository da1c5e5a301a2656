import jax
import numpy as np
import pytest

import jaxprice as jp
from tests.lpsp.support import HORIZON, make_market, make_policy, make_rows, play

POLICY, ROWS = make_policy(), make_rows()


def assert_sound(run, p_max=2.0):
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run))
    assert run.prices.min() >= 0 and run.prices.max() <= p_max and run.diagnostics["clipped"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_prices_stay_in_range_and_never_beat_the_clairvoyant(seed):
    random = np.random.default_rng(seed)
    rows = random.standard_t(3, (HORIZON, 2)) * random.uniform(0.1, 1, 2)
    market = make_market(rows, random.normal(0, 0.3, 2), random.uniform(-0.2, 2.2))
    constants = dict(
        zip(("C1", "radius", "c0"), 10 ** random.uniform([-3, -1, -4], [0.5, 1.5, 0]), strict=True)
    )
    run = play(make_policy(**constants), market, seed)
    assert_sound(run)
    assert np.min(market.best_revenue(rows) - market.revenue(rows, run.prices)) > -1e-6


@pytest.mark.parametrize("t", [20, 260, 700, 1500, 3000])
def test_a_price_never_depends_on_a_later_customer(t):
    before = play(POLICY, make_market(ROWS))
    after = play(POLICY, make_market(np.concatenate([ROWS[: t + 1], 3 * make_rows(1)[t + 1 :]])))
    np.testing.assert_array_equal(after.prices[: t + 1], before.prices[: t + 1])
    assert (after.prices != before.prices).any()


def test_a_sale_changes_no_price_until_its_stage_has_ended():
    ends = play(POLICY, make_market(ROWS)).diagnostics["stage_end"]
    for start, end in zip([0, *ends[:-2]], ends[:-1], strict=True):
        for t in (start, end - 1):
            no, yes = (play(POLICY, make_market(ROWS, marked=ROWS[t].sum(), forced=sale)) for sale in (0, 1))
            assert not no.sales[t] and yes.sales[t]
            np.testing.assert_array_equal(no.prices[:end], yes.prices[:end])
        assert start or (no.prices[end:] != yes.prices[end:]).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("money", "scales", "origins"),
    [(100, (1, 1), (0, 0)), (1e-3, (1, 1), (0, 0)), (1, (1e4, -1e-4), (0, 0)), (1, (1, 1), (100, -5))],
)
def test_units_and_origins_change_nothing(money, scales, origins):
    theta, changes = 0.25 / np.array(scales), []
    for seed in range(9):
        rows = make_rows(seed)
        restated = make_market(rows * scales + origins, theta, 1 - theta @ origins, money)
        before, after = (play(POLICY, market, seed).regret[-1] for market in (make_market(rows), restated))
        changes.append(abs(after / money / before - 1))
    assert np.median(changes) < 1e-3 and max(changes) < 0.05  # rounding can flip a sale


@pytest.mark.parametrize("second", [np.full(HORIZON, 7.3), np.zeros(HORIZON), ROWS[:, 0], 2 - 3 * ROWS[:, 0]])
def test_a_constant_or_duplicated_feature_does_not_stop_learning(second):
    run = play(POLICY, make_market(np.column_stack([ROWS[:, 0], second]), theta=[0.35, 0]))
    assert_sound(run)
    assert run.regret[-1] - run.regret[-1001] < 0.15 * 0.44 * 1000  # uniform prices lose 0.44 a round


@pytest.mark.parametrize(
    ("rows", "changes", "sales"),
    [
        (ROWS, {"intercept": -5}, 0),
        (ROWS, {"intercept": 9}, 1),
        (np.ones_like(ROWS), {}, None),
        (ROWS * np.where(np.arange(HORIZON) < 1000, 1, 1e4)[:, None], {}, None),
    ],
    ids=["nobody buys", "everybody buys", "one customer", "far from the pilot"],
)
def test_degenerate_markets_run(rows, changes, sales):
    run = play(POLICY, make_market(rows, **changes))
    assert_sound(run)
    assert sales is None or (run.sales == sales).all()
    assert sales != 1 or run.prices[-500:].mean() > 1.8


def test_bins_that_the_interval_has_left_are_gated():
    found = play(make_policy(C1=0.01), make_market(ROWS)).diagnostics
    assert 0 < found["gated"][-2] < found["bins"][-2]


def test_with_every_bin_gated_nothing_narrows():
    found = play(make_policy(c0=1e6), make_market(ROWS)).diagnostics
    np.testing.assert_array_equal(found["gated"][1:-1], found["bins"][1:-1])
    np.testing.assert_allclose(found["width"], 2, rtol=1e-6)


def test_the_three_parts_of_regret_add_up():
    run = play(POLICY, make_market(ROWS))
    parts = sum(run.diagnostics[f"regret_{name}"] for name in ("pilot", "rounding", "sampling"))
    np.testing.assert_allclose(parts.cumsum(), run.regret[run.diagnostics["stage_end"] - 1], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_a_horizon_shorter_than_the_pilot_runs(horizon):
    run = play(make_policy(pilot_length=10), make_market(ROWS[:horizon]))
    assert_sound(run)
    assert run.diagnostics["regret_pilot"].sum() == pytest.approx(run.regret[-1])


@pytest.mark.slow
def test_a_new_seed_constant_or_theta_traces_nothing(monkeypatch):
    def regret(seed=0, theta=0.25, **constants):
        policy = jp.LPSP(**POLICY.parameters() | {"beta": 1} | constants)
        return jp.simulate(policy, jp.markets.get("smooth", theta=theta), 1000, 2, seed).final[0]

    first = regret()
    monkeypatch.setattr(jp.LPSP, "refit", None)
    assert len({first, regret(seed=1), regret(C1=0.03), regret(theta=[0.1, 0.3]), regret(bias=0)}) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 0.5}, "beta must be at least 1"),
        ({"beta": 9}, "beta must be at most 8"),
        ({"beta": float("nan")}, "beta must be finite"),
        ({"beta": "two"}, "beta must be a number"),
        ({"C1": 0}, "C1 must be above 0"),
        ({"C1": [0.1, 0.2]}, "C1 must be a number"),
        ({"N0": 2.5}, "N0 must be a whole number"),
        ({"refine": "no"}, "refine must be true or false"),
        ({"pilot": [0.25, 0.25]}, "pilot must be a Pilot"),
        ({"c1": 0.1}, "did you mean 'C1'"),
        ({"betta": 2}, "did you mean 'beta'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(jp.InputError, match=message) as caught:
        jp.policies.get("lpsp", **options)
    assert "\n" not in str(caught.value)


@pytest.mark.slow
def test_a_pilot_of_another_dimension_is_refused():
    pilot = jp.estimators.Pilot.from_estimate([0.27, 0.24], 0.02, ROWS[:500])
    with pytest.raises(jp.InputError, match="the pilot has 2 features but the market has 3"):
        jp.simulate(jp.LPSP(pilot=pilot), jp.markets.get("fan"), 100, 1)


@pytest.mark.slow
def test_float64_gives_the_same_mean_regret_at_high_degree():
    finals = []
    for wide in (False, True):
        with jax.enable_x64(wide):
            finals.append(jp.simulate(make_policy(6), jp.markets.get("smooth"), 50_000, 16).final)
    narrow, wide = finals
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)
    assert abs(narrow.mean() - wide.mean()) < wide.std(ddof=1) / np.sqrt(len(wide))
