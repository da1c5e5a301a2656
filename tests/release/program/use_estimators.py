"""The estimators, on the user's arrays and under `jit`."""

import jax
import numpy as np

import jaxprice as jp

THETA, P_MAX = np.array([0.25, 0.25]), 2.0


def run(record):
    generator = np.random.default_rng(0)
    contexts, prices = generator.uniform(-1, 1, (2000, 2)), generator.uniform(0, P_MAX, 2000)
    log = jp.Log.of(contexts, prices, 1 + contexts @ THETA + generator.logistic(0, 0.15, 2000) >= prices)
    at = contexts[:4].astype(np.float32), np.array([0.7, 0.9, 1.1, 1.2], np.float32)
    for name, values in jax.jit(papers_estimators)(log, *at).items():
        record.values(name, *values)

    outside = jp.estimators.Pilot.from_estimate(theta=THETA, error=0.1, contexts=contexts)
    record.values("outside pilot", outside.theta, outside.error)

    # The spline's model may improve, so it has only to be near the truth.
    spline = jax.jit(jp.estimators.fit_spline)(log)
    assert isinstance(spline, jp.estimators.SplineFit)
    np.testing.assert_allclose(spline.theta, THETA, atol=0.08)
    truth = 1 / (1 + np.exp((at[1] - 1 - at[0] @ THETA) / 0.15))
    demand, logit, logit_se, tail, drawn = jax.jit(read_spline)(spline, *at)
    np.testing.assert_allclose([demand, 1 / (1 + np.exp(-logit)), tail], [truth] * 3, atol=0.1)
    np.testing.assert_allclose(drawn, THETA, atol=0.15)
    assert spline.converged and spline.iterations <= 100 and (logit_se > 0).all()


def read_spline(fit, contexts, prices):
    at_prices = fit.demand(contexts, prices), fit.logit(contexts, prices), fit.logit_se(contexts, prices)
    return *at_prices, fit.tail(prices - contexts @ fit.theta), fit.draw(jax.random.key(0)).theta


def papers_estimators(log, contexts, prices):
    pilot = jp.estimators.fit_pilot(log, p_max=P_MAX)
    assert isinstance(pilot, jp.estimators.Pilot)
    bins = jp.estimators.make_bins(pilot, p_max=P_MAX, count=4)
    local = jp.estimators.fit_local_polynomial(log, pilot, bins, beta=2, theta=None)
    fit, solver = jp.estimators.constrained_least_squares(log, pilot, bins, beta=2, radius=0.02)
    bound = jp.estimators.confidence_bound(local, C1=0.5, bias=0.01, zeta=1.0, c0=0.01, delta=0.01)
    return {
        "pilot": (pilot.theta, pilot.intercept, pilot.error, pilot.index(contexts)),
        "local polynomial": (local.demand(contexts, prices), local.theta),
        "constrained fit": (fit.demand(contexts, prices), solver.converged),
        "solver's ending": (solver.residual.max() < 0.02, solver.steps.max() <= 16),
        "confidence bound": (bound(contexts, prices), bound.gated),
    }
