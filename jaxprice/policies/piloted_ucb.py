"""Algorithm 5 of Han, Xu, Wen, Han, Lobel and Zhou (2026): the piloted UCB."""

import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxprice.core.component import Constant, constant, setting
from jaxprice.core.log import Log
from jaxprice.core.numerics import extreme
from jaxprice.estimators.local_polynomial import degree_of
from jaxprice.estimators.recursive import RecursiveFit
from jaxprice.policies.base import Plan, Problem, RoundPolicy
from jaxprice.policies.index import Index, fit_index
from jaxprice.policies.lpsp.schedule import rate

_RIDGE = 1e-3  # stands in for an empty Gram matrix
_EDGE = 0.98  # prices stay this far inside a bin's [-1, 1], so that rounding cannot move them to the next
_LONG_HORIZON = 20_000  # the one at which the defaults were tuned


class _State(NamedTuple):
    played: Int[Array, ""]
    index: Index  # type: ignore[assignment]
    curves: RecursiveFit  # one polynomial for each bin


class PilotedUCB(RoundPolicy):
    """A pilot, then a UCB on local polynomials that learns each round (the paper's Algorithm 5).

    pilot * sqrt(d) * T^((beta + 1) / (2 beta + 1)) uniform prices give theta. The residual's range is cut
    into M = bins * T^(1 / (2 beta + 1)) bins, each with a polynomial of degree ceil(beta) - 1 kept by
    rank-one updates. Each bin in turn gets forced * sqrt(T / M) prices, cycling through degree + 1 evenly
    spaced points. Every later price maximises p (g_hat + alpha CB), with eq. (14)'s
    CB = |U| sqrt(log T) + T^(-beta / (2 beta + 1)), the norm being that of the bin's inverse Gram matrix.

    It assumes valuations in [0, p_max] and a beta-smooth g, but not one peak of revenue. As written, the
    bound ignores the pilot's error, so the regret exponent holds only at beta = 1 or without contexts
    (Remark 7). It is told nothing.

    Departures: the bins cover the residuals that the pilot's contexts allow, not a known range; the upper
    bound on g is capped at 1; and above degree 0 the maximum is over about `candidates` prices.

    bins: 2 by default, but 4 without contexts beyond T = 20,000. Every customer then meets the bins' edges
        at the same prices, and a fit to the edges of a wide bin can hide a best price between them.
    """

    beta: float = setting(2.0, at_least=1, at_most=8)
    pilot: float = setting(1.5, above=0)
    bins: float | None = setting(None, kind=float, above=0)
    alpha: Constant = constant(0.2, at_least=0)
    forced: Constant = constant(0.1, at_least=0)
    candidates: int = setting(96)

    # The paper states no constants.
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "published": {"pilot": 1, "bins": 1, "alpha": 1, "forced": 1}
    }

    @property
    def degree(self) -> int:
        return degree_of(self.beta)

    @property
    def regret_exponent(self) -> float:
        return rate(self.beta)

    def _pilot_rounds(self, problem: Problem) -> int:
        rounds = self.pilot * math.sqrt(problem.d) * problem.horizon**self.regret_exponent
        return min(math.ceil(rounds), problem.horizon)

    def _bin_count(self, problem: Problem) -> int:
        bins = self.bins or (4 if problem.d == 0 and problem.horizon > _LONG_HORIZON else 2)
        return math.ceil(bins * problem.horizon ** (1 / (2 * self.beta + 1)))

    def plan(self, problem: Problem) -> Plan:
        return Plan((self._pilot_rounds(problem),) if problem.d else (), sequential=True)

    def init(self, problem: Problem) -> _State:
        curves = RecursiveFit.empty(self.degree + 1, _RIDGE, self._bin_count(problem))
        return _State(jnp.int32(0), Index.flat(problem.d), curves)

    def refit(self, problem: Problem, state: _State, log: Log) -> _State:
        return self.init(problem)._replace(played=state.played, index=fit_index(log, problem.p_max))

    def _layout(self, problem: Problem, state: _State, context: Array) -> tuple[Array, Array]:
        """For this customer, the price at the first bin's centre and half a bin's width, over p_max."""
        low, high = state.index.reach
        half = (high - low) / (2 * self._bin_count(problem))
        return state.index(context[None])[0] + low + half, half

    def price(self, problem: Problem, state: _State, context: Array, uniform: Array) -> Array:
        centre, half = self._layout(problem, state, context)
        count, since = self._bin_count(problem), state.played - self._pilot_rounds(problem)
        quota = jnp.ceil(self.forced * math.sqrt(problem.horizon / count)).astype(jnp.int32)
        turn, visit = jnp.divmod(since, jnp.maximum(quota, 1))
        point = (2 * (visit % (self.degree + 1)) - self.degree).astype(float) * (_EDGE / max(self.degree, 1))
        forced = centre + half * (2 * turn.astype(float) + point)
        share = jnp.where(
            (quota > 0) & (turn < count), forced, self._optimistic(problem, state, centre, half)
        )
        return jnp.where(since < 0, uniform, jnp.clip(share, 0, 1)) * problem.p_max

    def _optimistic(self, problem: Problem, state: _State, centre: Array, half: Array) -> Array:
        """Line 10: the price with the highest upper bound on revenue."""
        count, horizon = self._bin_count(problem), problem.horizon
        centres = (centre + 2 * half * jnp.arange(count, dtype=float))[None]
        # A constant is best priced at its bin's upper end.
        points = max(math.ceil(self.candidates / count), self.degree + 2) if self.degree else 1
        x = jnp.minimum(jnp.linspace(_EDGE, -_EDGE, points)[:, None], (1 - centres) / half)

        def at_candidates(coefficients: Array) -> Array:
            value = coefficients[-1][None]
            for power in reversed(range(self.degree)):
                value = value * x + coefficients[power][None]
            return value

        square = sum(at_candidates(state.curves.root.total[:, k]) ** 2 for k in range(self.degree + 1))
        bound = jnp.sqrt(square * math.log(horizon)) + horizon ** (-self.beta / (2 * self.beta + 1))
        upper = jnp.minimum(at_candidates(state.curves.coefficients.total) + self.alpha * bound, 1)
        prices = centres + half * x
        revenue = jnp.where((x >= -_EDGE) & (prices >= 0), prices * upper, -jnp.inf)
        return extreme(jnp.maximum, jnp.where(revenue >= extreme(jnp.maximum, revenue), prices, 0))

    def update(self, problem: Problem, state: _State, context: Array, price: Array, sale: Array) -> _State:
        centre, half = self._layout(problem, state, context)
        count, position = self._bin_count(problem), (price / problem.p_max - centre) / half
        home = jnp.clip(jnp.round(position / 2), 0, count - 1)
        x = jnp.clip(position - 2 * home, -1, 1)
        powers = jnp.stack([x**power for power in range(self.degree + 1)])
        at = home.astype(jnp.int32)
        own = jax.tree.map(lambda leaf: leaf[..., at], state.curves).absorb(powers, sale)
        curves = jax.tree.map(lambda leaf, new: leaf.at[..., at].set(new), state.curves, own)
        return state._replace(played=state.played + 1, curves=curves)
