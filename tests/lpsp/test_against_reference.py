"""The same draws, an epoch at a time: the reference learns from the package's log, so errors never add up."""

import jax
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.reference import estimation, vectorised
from benchmarks.reference.market import Customers, Smooth
from tests.lpsp.support import HORIZON, draws, make_market, make_policy, make_rows, play, settings_of

slow = pytest.mark.slow


def compare(policy, seed=0, d=2, horizon=HORIZON, pilot=None):
    """Check a run's prices and diagnostics, and return each fitted bin's excess over SciPy in eq. (2)."""
    market, truth = make_market(make_rows(seed, d, horizon)), Smooth(d)
    run = play(policy, market, seed)
    # In float32 a price at a bin's edge can fall on the other side, and move that bin's later roundings.
    tolerance, tipped = (1e-7, 0) if run.prices.dtype == np.float64 else (1e-3, 0.01)
    contexts, prices, sales = (np.asarray(column, float) for column in (run.contexts, run.prices, run.sales))
    uniforms, luck = draws(seed, horizon)
    demand, best_prices = truth.demand(contexts, prices), np.asarray(market.best_price(contexts))
    regrets, found = truth.best_revenue(contexts) - prices * demand, run.diagnostics
    assert np.all((sales == (luck < demand)) | (np.abs(luck - demand) < 1e-6))
    np.testing.assert_allclose(run.regret, regrets.cumsum(), rtol=1e-4, atol=1e-5)

    seller, excess = vectorised.LPSP(settings_of(policy), d, 2.0, horizon, pilot), []
    np.testing.assert_allclose(prices[seller.pilot_rounds], 2 * uniforms[seller.pilot_rounds], rtol=1e-6)
    assert found["regret_pilot"].sum() == pytest.approx(regrets[seller.pilot_rounds].sum(), rel=1e-4)
    seller.end_pilot(contexts, sales)
    for stage, (rounds, bins) in enumerate(seller.epochs(), start=0 if pilot else 1):
        expected, rounded, (lower, upper) = seller.price_epoch(bins, contexts[rounds], uniforms[rounds])
        assert np.mean(np.abs(prices[rounds] - expected) > tolerance) <= tipped, f"stage {stage}"
        assert (found["stage_end"][stage], found["bins"][stage]) == (rounds.stop, bins.count)
        assert found["width"][stage] == pytest.approx(np.mean(upper - lower), abs=tolerance)
        covered = (lower <= best_prices[rounds]) & (best_prices[rounds] <= upper)
        assert found["coverage"][stage] == pytest.approx(covered.mean(), abs=tipped + 1e-6)
        for name, mask in (("regret_rounding", rounded), ("regret_sampling", ~rounded)):
            assert found[name][stage] == pytest.approx(
                regrets[rounds][mask].sum(), rel=1e-4 + tipped, abs=1e-3
            )
        if rounds.stop < horizon:
            seller.end_epoch(rounds, bins, contexts, prices, sales)
            by_scipy = seller.estimates.pop()
            seller.end_epoch(
                rounds, bins, contexts, prices, sales, thetas=found["thetas"][stage].astype(float)
            )
            ours = seller.estimates[-1]
            assert found["gated"][stage] == bins.count - sum(ours.open)
            reach = 2 * policy.radius * seller.pilot.error / bins.width * policy.refine
            assert all(np.linalg.norm(fit.shift) <= reach + tolerance for fit in ours.fits)
            excess += [
                (fit.squared_error - best.squared_error) / (max(best.squared_error, 0.25) / fit.count)
                for fit, best in zip(ours.fits, by_scipy.fits, strict=True)
                if fit.count >= 50 and fit.invertible and best.invertible
            ]
    assert found["width"][-1] < 1.8, "the intervals never narrowed, so little was compared"
    return np.array(excess)


@pytest.mark.parametrize(
    ("beta", "wide"),
    [
        (2, False),
        pytest.param(4, True, marks=slow),
        pytest.param(1, True, marks=slow),
        pytest.param(6, False, marks=slow),
    ],
)
def test_every_epoch_matches(beta, wide):
    with jax.enable_x64(wide):
        excess = np.concatenate([compare(make_policy(beta), seed) for seed in range(3)])
    assert np.mean(excess < 0.1) >= 0.9


def test_the_comparison_can_fail(monkeypatch):
    multiplier = estimation.Estimate.multiplier
    monkeypatch.setattr(estimation.Estimate, "multiplier", lambda self, j: 1.05 * multiplier(self, j))
    with pytest.raises(AssertionError, match="stage"):
        compare(make_policy())


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"C1": 0.02}, {"bias": 0.0}, {"radius": 0.0}, {"radius": 8.0}, {"ridge": 10.0}, {"c0": 0.7}]
)
def test_each_constant_means_what_the_reference_means(changes):
    compare(make_policy(**changes))


@pytest.mark.slow
def test_the_defaults_match_with_their_shortened_bound():
    defaults = jp.LPSP().parameters()
    assert defaults["short_power"] > 0
    compare(make_policy(**defaults))


@slow
def test_an_offline_pilot_with_no_refinement_no_rounding_and_all_data():
    offline, theta = make_rows(9)[:500], np.array([0.27, 0.24])
    pilot = jp.estimators.Pilot.from_estimate(theta, 0.02, offline)
    policy = make_policy(pilot=pilot, refine=False, rounding=False, all_data=True)
    compare(policy, pilot=estimation.pilot_from_estimate(theta, 0.02, offline))


@slow
def test_without_features_and_with_periodic_rounding():
    compare(make_policy(3, rounding_period=7, cells=10, N0=30, bins=1.5), d=0)


@slow
def test_twenty_features_on_all_data(float64):
    # No count of bins is a multiple of 4, or prices rounded in an earlier epoch would lie on a bin's edge.
    excess = compare(make_policy(2, all_data=True, C1=0.03, bins=1.6), d=20)
    assert np.mean(excess < 0.1) >= 0.9


@slow
def test_a_whole_run_matches_when_no_solver_is_involved(float64):
    policy, rows = make_policy(2.5, refine=False), make_rows(horizon=20_000)
    run = play(policy, make_market(rows))
    prices, regret = vectorised.run(settings_of(policy), Smooth(), Customers(rows, *draws(0, len(rows))))
    np.testing.assert_allclose(run.prices, prices, atol=1e-7)
    assert run.regret[-1] == pytest.approx(regret, rel=1e-4)
