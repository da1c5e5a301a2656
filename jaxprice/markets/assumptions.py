"""Numerical checks of the paper's Assumptions 1 to 4 on a linear market."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from jaxprice.compiling import compiled, fresh_copies
from jaxprice.markets.contexts import Contexts
from jaxprice.markets.single_index import IndexMarket

_SAMPLE = 20_000
_PRICES = 2001
_NEAREST = 0.02  # closer to p* than this share of the range, a revenue gap is rounding error


class Verdict(NamedTuple):
    holds: bool
    reason: str


@dataclasses.dataclass(frozen=True)
class AssumptionReport:
    """What `Market.check` found. `assumptions[k]` is the verdict on Assumption k, for k from 1 to 4.

    `sigma_r` and `L_r` are Assumption 3's constants, estimated on a grid. `pilot_unbiased` says whether
    uniform prices can be posted over every valuation, without which Algorithm 1 is biased; if not,
    `pilot_bias` says why.
    """

    assumptions: dict[int, Verdict]
    sigma_r: float
    L_r: float
    pilot_unbiased: bool
    pilot_bias: str = ""

    def __str__(self) -> str:
        lines = [
            f"Assumption {number} {'holds' if verdict.holds else 'fails'}: {verdict.reason}"
            for number, verdict in self.assumptions.items()
        ]
        if not self.pilot_unbiased:
            lines.append(f"{self.pilot_bias}, so the pilot is biased")
        return "\n".join(lines)


def check_assumptions(market: IndexMarket) -> AssumptionReport:
    with jax.enable_x64(True):
        market = fresh_copies(market)
        typical, early = map(np.asarray, _draw(market.contexts))
        sample = typical @ market.theta + market.intercept
        known = market.contexts.index_range(np.asarray(market.theta))
        bounded = known is None or bool(np.isfinite(known).all())
        ends = np.add(known, market.intercept) if known and bounded else (sample.min(), sample.max())
        unimodal, sigma_r, L_r = _unimodality(market, np.linspace(ends[0], ends[1], 101))
        bias = _pilot_bias(market, sample)
        verdicts = {
            1: _boundedness(market, bounded, sampled=known is None),
            2: _smoothness(market, np.linspace(-ends[1], market.p_max - ends[0], 100_001)),
            3: unimodal,
            4: _diversity(early),
        }
        return AssumptionReport(verdicts, sigma_r, L_r, not bias, bias)


def _pilot_bias(market: IndexMarket, indices: np.ndarray) -> str:
    if market.menu is not None:
        return "A menu allows no uniform prices"
    lowest = max(market.cost, market.p_min)
    if 1 - _tail(market, lowest - indices).mean() + _tail(market, market.p_max - indices).mean() >= 0.01:
        return f"Over 1% of valuations lie outside {_price_range(market)}"
    return ""


def _price_range(market: IndexMarket) -> str:
    return f"[{'p_min' if market.p_min > market.cost else 'cost' if market.cost else 0}, p_max]"


@compiled
def _draw(contexts: Contexts) -> tuple[Array, Array]:
    """Typical contexts, and those of the first rounds, since only the pilot needs Assumption 4."""
    key = jax.random.key(0)
    early = contexts.at_rounds(key, jax.numpy.arange(1000, dtype="int32"))
    return contexts.sample(key, _SAMPLE).astype(float), early.astype(float)


_compiled_tail = compiled(lambda noise, z: noise.tail(z))


def _tail(market: IndexMarket, z: np.ndarray) -> np.ndarray:
    return np.asarray(_compiled_tail(market.noise, z))


def _boundedness(market: IndexMarket, bounded_contexts: bool, sampled: bool) -> Verdict:
    if not bounded_contexts:
        return Verdict(False, "the contexts are unbounded")
    if not np.isfinite(np.asarray(market.noise.support, float)).all():
        return Verdict(False, "the noise has no bounded support")
    return Verdict(
        True, "contexts and noise are bounded" + (" (contexts judged by a sample)" if sampled else "")
    )


def _smoothness(market: IndexMarket, residuals: np.ndarray) -> Verdict:
    beta = market.noise.smoothness
    if beta is not None:
        return Verdict(
            True, "g is smooth for every beta" if np.isinf(beta) else f"g is smooth up to beta = {beta:g}"
        )
    if np.abs(np.diff(_tail(market, residuals))).max() > 0.01:
        return Verdict(False, "g jumps")
    return Verdict(True, "g has no jump, so beta = 1 serves; the law states no more")


def _unimodality(market: IndexMarket, indices: np.ndarray) -> tuple[Verdict, float, float]:
    p_max = float(market.p_max)
    lowest = float(max(market.cost, market.p_min))
    if market.menu is not None or lowest == p_max:
        return Verdict(False, "the allowed prices are no interval"), 0.0, 0.0
    prices = np.linspace(lowest, p_max, _PRICES)[None]
    revenue = (prices - market.cost) * _tail(market, prices - indices[:, None])
    best = revenue.argmax(axis=1)
    distance = np.abs(prices - prices[0, best][:, None])
    gap = revenue.max(axis=1, keepdims=True) - revenue
    far = distance > _NEAREST * (p_max - lowest)
    curvature = 2 * gap[far] / distance[far] ** 2
    sigma_r, L_r = float(curvature.min()), float(curvature.max())

    # Between neighbouring indices p* moves about as far as u does, unless two peaks trade places.
    jump = np.abs(np.diff(prices[0, best])).max() > 3 * (indices[1] - indices[0]) + _NEAREST * p_max
    if ((best == 0) | (best == _PRICES - 1)).any():
        verdict = Verdict(False, f"for some contexts the best price is at an end of {_price_range(market)}")
    elif jump or sigma_r <= 0:
        verdict, sigma_r = Verdict(False, "for some contexts revenue has two equal peaks"), 0.0
    else:
        verdict = Verdict(True, f"sigma_r = {sigma_r:.3g}, L_r = {L_r:.3g}")
    return verdict, sigma_r, L_r


def _diversity(contexts: np.ndarray) -> Verdict:
    if contexts.shape[1] == 0:
        return Verdict(True, "there are no features")
    if (np.ptp(contexts, axis=0) == 0).any():
        return Verdict(False, "a feature is constant")
    smallest = np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(contexts, rowvar=False)))[0]
    if smallest < 1e-8:
        return Verdict(False, "a feature is a linear function of the others")
    return Verdict(True, f"the features' correlation matrix has least eigenvalue {smallest:.2g}")
