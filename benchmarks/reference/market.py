"""The `smooth` market: contexts of eq. (16) with m = 2, noise of eq. (15) with b = 6."""

from typing import NamedTuple

import numpy as np
import scipy.special

CONTEXT_EDGE = np.sqrt(2 / 3)


class Customers(NamedTuple):
    contexts: np.ndarray  # (T, d)
    uniforms: np.ndarray  # (T,) the policy's randomness
    luck: np.ndarray  # (T,) a sale happens when this is below the purchase probability


def tail(z):
    """g, the survival function of Beta(4, 4) - 1/2."""
    return scipy.special.betainc(4, 4, np.clip(0.5 - z, 0, 1))


class Smooth:
    intercept, p_max = 1.0, 2.0

    def __init__(self, d=2):
        self.d = d
        self.theta = np.full(d, 0.25 * np.sqrt(2 / max(d, 1)))
        # The clairvoyant's revenue depends on the mean valuation u alone, so a table of it serves.
        reach = CONTEXT_EDGE * self.theta.sum() + 0.01
        self.valuations = self.intercept + np.linspace(-reach, reach, 1025)
        noise = np.linspace(-0.5, 0.5, 2001)
        demand = tail(noise)
        self.best_revenues = np.array(
            [np.max(np.clip(u + noise, 0, self.p_max) * demand) for u in self.valuations]
        )

    def draw(self, horizon, seed):
        random = np.random.default_rng(seed)
        contexts = CONTEXT_EDGE * (2 * random.beta(4, 4, (horizon, self.d)) - 1)
        return Customers(contexts, random.random(horizon), random.random(horizon))

    def demand(self, contexts, prices):
        return tail(prices - self.intercept - contexts @ self.theta)

    def best_revenue(self, contexts):
        return np.interp(self.intercept + contexts @ self.theta, self.valuations, self.best_revenues)
