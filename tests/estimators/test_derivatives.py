"""Reverse mode through each estimator, against central differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp
from jaxprice import estimators


def local(log):
    pilot = estimators.fit_pilot(log, 2.0)
    return log, pilot, estimators.make_bins(pilot, 2.0, 3), 2.0


def bound(log):
    fit = estimators.fit_local_polynomial(*local(log))
    return estimators.confidence_bound(fit, C1=0.1, bias=0.1, zeta=1.0, c0=0.01, delta=0.1)


AT = np.array([[0.2, -0.3], [-0.5, 0.1]]), np.array([0.9, 1.1])
ESTIMATES = {
    "pilot": lambda log: estimators.fit_pilot(log, 2.0).theta,
    "local": lambda log: estimators.fit_local_polynomial(*local(log)).demand(*AT),
    "constrained": lambda log: estimators.constrained_least_squares(*local(log), 0.05)[0].demand(*AT),
    "bound": lambda log: bound(log)(*AT),
    "spline": lambda log: estimators.fit_spline(log).theta,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name if name == "pilot" else pytest.param(name, marks=pytest.mark.slow) for name in ESTIMATES]
)
def test_grad_in_the_logs_columns(name, float64):
    random = np.random.default_rng(0)
    contexts, prices = random.uniform(-1, 1, (1500, 2)), random.uniform(0, 2, 1500)
    sales = 1.0 * (1 + contexts @ [0.3, -0.2] + random.logistic(0, 0.2, 1500) > prices)
    moves = random.normal(size=(1500, 3))

    def estimate(by):
        log = jp.Log.of(contexts + by[0] * moves[:, :2], prices + by[1] * moves[:, 2], sales)
        return jnp.sum(ESTIMATES[name](log))

    value = jax.jit(estimate)
    differences = [(value(step) - value(-step)) / 2e-7 for step in 1e-7 * np.eye(2)]
    np.testing.assert_allclose(jax.jit(jax.grad(estimate))(np.zeros(2)), differences, rtol=1e-3)
