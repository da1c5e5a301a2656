"""The default method: the joint spline estimator, with kinks for features that need them, as a table."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array

from jaxprice.estimators.spline import basis
from jaxprice.estimators.spline.fit import INTERVALS, ITERATIONS, ROUGHNESS, SplineFit, fit_in_units
from jaxprice.estimators.whitening import Whitening
from jaxprice.logs.fit.estimate import NODES, Z_95, DemandCurve, DemandFit, Uncertainty, nodes_for
from jaxprice.logs.fit.kinks import Kink, candidate_kinks, proven_kinks, suspected_kinks, with_kinks
from jaxprice.logs.fit.logit import fit_logit, losses, price_units
from jaxprice.logs.fit.sample import Sample
from jaxprice.logs.fit.sandwich import allowing_for_misfit, gram, robust_covariance, root

_MOST_SEARCHED = 20_000  # rows; a kink too slight to show in these cannot mislead the curve
_MOST_REFITTED = 100_000  # rows of the undersmoothed fit; fewer than all can only widen its intervals
# The next three are gains in log-likelihood.
_BENT = 3.0  # from here a curve is plainly not a logit's
_WORTH_A_KINK = 5.0
_BY_CHANCE = 1.0  # what two needless parameters gain on average
_STRAIGHT = 0.01  # a roughness that leaves the curve all but a logit
_CERTAIN = 1e6  # the trust in a roughness that the data are not to change


def estimate(sample: Sample, room: int) -> DemandFit:
    """Left alone, the curve bends to mimic any feature that does not act in a straight line.

    It then misstates the price's effect. So features get the kinks that the log proves, and a curve whose
    bend the features can still account for is held straight.
    """
    searched = sample.thinned(_MOST_SEARCHED)
    trial = functools.cache(lambda kinks: _Trial.of(with_kinks(searched, kinks), room))
    kinks = _choose_kinks(searched, trial, room)
    fit, whole, sample = trial(kinks).fit, searched is sample, with_kinks(sample, kinks)
    roughness = float(fit.curve.roughness)
    if straight := _mimics_features(trial(kinks), room):
        fit = _fit(sample, room, _STRAIGHT, _CERTAIN)
    elif not whole:
        fit = _fit(sample, room)
        roughness = float(fit.curve.roughness)
    if not straight and trial(kinks).bend > _BENT and sample.importance is None:
        fit = _with_misfit(fit, sample)
    rougher = functools.partial(_undersmoothed, kinks, roughness)
    return _tabulate(sample, fit, kinks)._replace(undersmoothed=rougher)


class _Trial(NamedTuple):
    """A fit of `rows`, its loss, and what its `bend` adds to a logit's log-likelihood."""

    rows: Sample
    fit: SplineFit
    loss: float
    bend: float

    @classmethod
    def of(cls, rows: Sample, room: int) -> "_Trial":
        fit = _fit(rows, room)
        loss = rows.weights @ losses(_linearised(fit, rows)[0], rows.sales)
        return cls(rows, fit, loss, _logit_loss(rows) - loss)


def _logit_loss(rows: Sample) -> float:
    return rows.weights @ losses(fit_logit(rows).logit(rows), rows.sales)


def _choose_kinks(sample: Sample, trial: Callable[[tuple[Kink, ...]], _Trial], room: int) -> tuple[Kink, ...]:
    candidates = candidate_kinks(sample)
    if not (suspected := suspected_kinks(sample, candidates)):
        return ()
    fit, own = trial(suspected).fit, 2 + sample.contexts.shape[1] + np.arange(len(suspected))
    sizes, spread = np.asarray(fit.curve.line)[own], np.asarray(fit.root)[:, own]
    proven = proven_kinks(suspected, sizes, gram(spread), len(candidates))
    # Around a sharp bend Wald's test is too sure of itself, so there the likelihood must agree.
    if trial(proven).bend > _BENT and not _mimics_features(trial(proven), room):
        gain = trial(()).loss - trial(proven).loss
        return proven if gain > _BENT + _WORTH_A_KINK * len(proven) else ()
    return proven


def _mimics_features(trial: _Trial, room: int) -> bool:
    """Whether kinks in c'theta alone, with the price in a straight line, fit better and undo the bend."""
    if trial.bend < _BY_CHANCE:
        return False
    rows = trial.rows
    index = rows.contexts @ trial.fit.curve.line[2 : 2 + rows.contexts.shape[1]]
    alone = rows.replace(features=index[:, None])
    rival = with_kinks(alone, tuple(candidate_kinks(alone)))
    return _logit_loss(rival) + _BY_CHANCE < trial.loss and _Trial.of(rival, room).bend < trial.bend / 2


def _undersmoothed(kinks: tuple[Kink, ...], roughness: float, sample: Sample) -> DemandFit:
    """Ten times as rough as a fit near a logit; and more, the more it bends, since corners hide in bends."""
    rows = with_kinks(sample.thinned(_MOST_REFITTED), kinks)
    rougher = 10 * roughness * np.sqrt(roughness / ROUGHNESS)
    return _tabulate(rows, _fit(rows, len(sample), max(rougher, roughness), _CERTAIN), kinks)


def _fit(sample: Sample, room: int, roughness: float = ROUGHNESS, trust: float = 1.0) -> SplineFit:
    k = sample.contexts.shape[1]
    width = max(8, k + -k % 4)  # columns of zeros change nothing, and let fits share a compiled program
    fit = jax.device_get(
        _descend(sample.log(room, width), np.array([*price_units(sample), roughness, trust]))
    )
    if sample.importance is None:
        return fit
    robust = robust_covariance(sample, gram(fit.root), functools.partial(_linearised, fit))
    return dataclasses.replace(fit, root=root(robust).T)


def _with_misfit(fit: SplineFit, sample: Sample) -> SplineFit:
    """A curve that bends may have corners that the spline cannot follow, which theta's errors must show."""
    line, k = fit.curve.line, sample.contexts.shape[1]
    gradients = np.eye(len(fit.root), k, -2)  # theta is in proportion to line[2:] / line[1]
    gradients[1] = -line[2 : 2 + k] / line[1]
    linearised = functools.partial(_linearised, fit)
    root: Any = allowing_for_misfit(sample, np.asarray(fit.root), gradients, linearised)
    return dataclasses.replace(fit, root=root)


def _tabulate(sample: Sample, fit: SplineFit, kinks: tuple[Kink, ...]) -> DemandFit:
    k = sample.contexts.shape[1]
    slopes, covariance, slope = jax.device_get(_line(fit))
    nodes = nodes_for(sample, sample.adjusted(slopes[:k]))
    logits, jacobian = _linearised(fit, Sample(np.zeros((NODES, k)), nodes, 0 * nodes))
    errors = np.linalg.norm(jacobian @ fit.root.T, axis=1)
    band = scipy.special.expit([logits - Z_95 * errors, logits + Z_95 * errors])
    used = len(fit.root) - len(slopes) + k
    order = np.r_[: 2 + k, used : len(fit.root), 2 + k : used]
    curve, draws = DemandCurve(nodes, logits, max(float(slope), 0)), _Uncertainty(fit, nodes, order)
    return DemandFit(slopes[:k], covariance[:k, :k], curve, band, bool(fit.converged), draws, kinks)


@jax.jit
def _descend(log: Any, settings: Array) -> SplineFit:
    price_mean, price_scale, roughness, trust = settings
    white, size = Whitening(jnp.zeros(log.d), jnp.eye(log.d)), basis.size_of(INTERVALS)
    return fit_in_units(log, white, (price_mean, price_scale), size, ITERATIONS, roughness, trust)


@jax.jit
def _line(fit: SplineFit) -> tuple[Array, Array, Array]:
    return fit.theta, fit.theta_covariance, fit.price_slope


def _linearised(fit: SplineFit, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds and their Jacobian, computed in parts of one size so that one program serves."""
    spare, width = -len(rows) % NODES, len(fit.whitening.mean)
    contexts = np.pad(rows.contexts, [(0, spare), (0, width - rows.contexts.shape[1])])
    parts = zip(
        contexts.reshape(-1, NODES, width), np.pad(rows.prices, (0, spare)).reshape(-1, NODES), strict=True
    )
    logits, jacobians = zip(*(_linearise(fit, *part) for part in parts), strict=True)
    return np.concatenate(logits)[: len(rows)], np.concatenate(jacobians)[: len(rows)]


@jax.jit
def _linearise(fit: SplineFit, contexts: Array, prices: Array) -> tuple[Array, Array]:
    return fit.logit(contexts, prices), fit.jacobian(contexts, prices)


class _Uncertainty(Uncertainty):
    """The Laplace approximation, or its robust form. The slopes come with those of the padding."""

    fit: SplineFit
    nodes: Any
    order: Any  # gives the padding the last normal numbers, so that a key's draw does not depend on it

    @property
    def size(self) -> int:
        return len(self.fit.root)

    def __call__(self, normals: Array) -> tuple[Array, Array, Array]:
        drawn = self.fit.moved(normals[self.order])
        average = jnp.zeros((len(self.nodes), len(drawn.theta)))
        return drawn.theta, drawn.logit(average, self.nodes), drawn.price_slope
