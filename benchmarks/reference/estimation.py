"""Sections 3 and 4. As in the paper U, X and v are columns: arrays of them have samples on the last axis."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy.polynomial import chebyshev


@dataclass(frozen=True)
class Pilot:
    theta: np.ndarray
    intercept: float
    error: float  # the standard error of theta, on whitened contexts
    mean: np.ndarray
    root: np.ndarray  # the Cholesky factor of the contexts' covariance
    lowest: float  # the range of `index` over the pilot's contexts
    highest: float

    def index(self, contexts):
        return (contexts - self.mean) @ self.theta

    def whiten(self, contexts):
        """(d, n), with unit covariance."""
        return np.linalg.inv(self.root) @ (contexts - self.mean).T


def pilot_from_estimate(theta, error, contexts, intercept=0.0):
    mean = contexts.mean(axis=0)
    centred = contexts - mean
    root = np.linalg.cholesky(centred.T @ centred / len(contexts))
    return Pilot(theta, intercept, error, mean, root, (centred @ theta).min(), (centred @ theta).max())


def fit_pilot(contexts, sales, p_max):
    """Algorithm 1, with an intercept."""
    n, d = contexts.shape
    design = np.column_stack([np.ones(n), contexts])
    solution = np.linalg.lstsq(design, p_max * sales)[0]
    variance = np.sum((p_max * sales - design @ solution) ** 2) / max(n - d - 1, 1)
    return pilot_from_estimate(solution[1:], np.sqrt(variance * d / n), contexts, solution[0])


class Bins:
    """Algorithm 2, line 2: equal bins of p - c'theta_pilot. The outer two are open-ended."""

    def __init__(self, pilot, p_max, count):
        self.count = count
        self.low = -pilot.highest
        self.width = (p_max + pilot.highest - pilot.lowest) / count

    def locate(self, residuals):
        return np.clip(np.floor((residuals - self.low) / self.width), 0, self.count - 1).astype(int)

    def local(self, residuals, j):
        """Delta_j(x, theta_pilot), scaled so that bin j spans [-1, 1]."""
        return 2 * (residuals - self.low) / self.width - (2 * j + 1)


def basis(delta, degree):
    """U_j, (l + 1, n)."""
    return chebyshev.chebvander(delta, degree).T


def basis_derivative(U, z):
    """X_j, (l d, n): it spans the derivative of U_j with respect to theta."""
    return (U[:-1, None] * z[None]).reshape(-1, U.shape[1])


def norm(vectors, matrix):
    return np.sqrt(np.maximum(np.einsum("in,in->n", vectors, matrix @ vectors), 0))


class BinFit:
    """Algorithm 2, line 6, for one bin's samples, at the theta that moves Delta_j by -shift'z."""

    def __init__(self, delta, z, sales, degree, shift, zeta):
        self.degree, self.shift, self.count = degree, shift, len(sales)
        U = basis(delta - shift @ z, degree)
        gram = U @ U.T
        self.least_eigenvalue = np.linalg.eigvalsh(gram)[0]
        self.invertible = self.least_eigenvalue > 1e-13 * max(self.count, 1)
        if not self.invertible:
            return
        self.inverse_gram = np.linalg.inv(gram)
        self.coefficients = np.linalg.solve(gram, U @ sales)
        self.squared_error = np.sum((sales - self.coefficients @ U) ** 2)
        X = basis_derivative(U, z)
        self.projection = np.linalg.solve(gram, U @ X.T).T
        v = X - self.projection @ U
        self.inverse_sigma = np.linalg.inv(v @ v.T + zeta * np.eye(len(v)))

    def evaluate(self, delta, z):
        """g-hat_j, and the sum of Proposition 8's two norms."""
        U = basis(delta - self.shift @ z, self.degree)
        v = basis_derivative(U, z) - self.projection @ U
        return self.coefficients @ U, norm(v, self.inverse_sigma) + norm(U, self.inverse_gram)


def constrained_shift(delta, z, sales, degree, reach, method="SLSQP", tolerance=1e-3):
    """Eq. (2) for one bin, by SciPy from the pilot. `tolerance` is on the sum of squares."""
    n, start = len(sales), np.zeros(len(z))
    if degree == 0 or not len(z) or n <= degree or reach == 0:
        return start

    def objective(shift):
        U = basis(delta - shift @ z, degree)
        coefficients = np.linalg.lstsq(U @ U.T, U @ sales)[0]
        residuals = sales - coefficients @ U
        slopes = chebyshev.chebder(coefficients) @ U[:-1]
        return residuals @ residuals / n, 2 * z @ (residuals * slopes) / n

    if method == "SLSQP":
        ball = {"type": "ineq", "fun": lambda x: reach**2 - x @ x, "jac": lambda x: -2 * x}
        options = {"ftol": tolerance / n}
    else:
        curvature = lambda x, weight: 2 * weight[0] * np.eye(len(x))  # noqa: E731
        ball = scipy.optimize.NonlinearConstraint(
            lambda x: x @ x, -np.inf, reach**2, lambda x: 2 * x, curvature
        )
        options = {"gtol": tolerance / n, "maxiter": 100, "initial_barrier_parameter": 0.1 / n}
    found = scipy.optimize.minimize(
        objective, start, jac=True, method=method, constraints=[ball], options=options
    )
    return found.x * min(1, reach / max(np.linalg.norm(found.x), 1e-300))


class Bound(NamedTuple):
    """The constants of eq. (3) and of Algorithm 3, line 19; `bias` stands for n^(-beta / (2 beta + 1))."""

    C1: float
    bias: float
    zeta: float
    c0: float
    delta: float


class Estimate:
    """Algorithm 3, lines 16 to 19: the glued g-hat and CB. `thetas` (bins, d) replaces eq. (2)."""

    def __init__(self, pilot, bins, contexts, prices, sales, degree, radius, bound, thetas=None, **solver):
        self.pilot, self.bins, self.bound, self.fits = pilot, bins, bound, []
        residuals, whitened = prices - pilot.index(contexts), pilot.whiten(contexts)
        number = bins.locate(residuals)
        for j in range(bins.count):
            here = number == j
            samples = bins.local(residuals[here], j), whitened[:, here], sales[here], degree
            if thetas is None:
                shift = constrained_shift(*samples, 2 * radius / bins.width, **solver)
            else:
                shift = (thetas[j] - pilot.theta) @ pilot.root * 2 / bins.width
            self.fits.append(BinFit(*samples, shift, bound.zeta))
        self.open = [f.invertible and f.least_eigenvalue >= bound.c0 * np.sqrt(f.count) for f in self.fits]

    def multiplier(self, j):
        """C1 times the first factor of Err_j."""
        d, (C1, bias, _, _, delta) = max(len(self.pilot.theta), 1), self.bound
        return C1 * (np.sqrt(d * np.log(1 / delta)) + np.sqrt(self.fits[j].count) * bias)

    def __call__(self, index, z, prices):
        """g-hat and CB at `prices` (n, k), for n customers' `index` and `z`; 0 and 1 in a gated bin."""
        residuals = (prices - index[:, None]).ravel()
        number = self.bins.locate(residuals)
        demand, bound = np.zeros(prices.size), np.ones(prices.size)
        for j in range(number.min(), number.max() + 1):
            here = np.flatnonzero(number == j)
            if self.open[j] and len(here):
                whose = z.take(here // prices.shape[1], axis=1)
                demand[here], norms = self.fits[j].evaluate(self.bins.local(residuals[here], j), whose)
                bound[here] = self.multiplier(j) * norms + self.bound.C1 * self.bound.bias
        return demand.reshape(prices.shape), bound.reshape(prices.shape)
