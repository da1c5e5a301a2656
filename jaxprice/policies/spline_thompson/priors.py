"""The model's prior, in the data's units, and how the evidence sets its variances."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.core.numerics import matmul
from jaxprice.estimators.spline import penalties
from jaxprice.estimators.spline.steps import mackay
from jaxprice.policies.spline_thompson.model import ODDS, PRICE, Coefficients, Frame

USUAL_SLOPE = 4.0  # logits for a price that moves by its own size
_SLOPE_WEIGHT = 1.5  # the power at which the slope's prior falls off on either side
_STEEPEST_A_ROUND, _STEEPEST = 1.4, 2e4  # what the rounds so far can resolve, and what float32 can
_STEEP = 100.0  # from this slope on, the priors of the level and the weights no longer hold it back
_LEVEL_SD = 10.0
_ROUGH_WEIGHT, _ROUGHEST = 0.8, 100.0  # the guess's degrees of freedom; past the cap, knots limit the curve
_STRAIGHT_FROM = 1000.0  # a slope; without noise the bend would go on steepening where the slope may not
_LEAN_ON_PRICE, _PRICE_FADE = 0.48, 9.6
_LEAN_ON_ODDS, _LEAN_FROM, _MOST_LEAN, _ODDS_FADE = 8.2, 0.22, 0.8, 6.3
_CLEAR = 2.5  # logits; features that move s by more show the curve's shape themselves


class _Kind(NamedTuple):
    """The variance u of the whole effect of some parameters has a density of exp(-power (x + e^-x)).

    x is log(u / scale^2). An effect on the valuation has its scale in prices, and any other in logits.
    """

    by_feature: bool
    on_valuation: bool
    scale: float
    power: float
    fade: float = 0.0  # from the slope 1 / fade on, the scale falls to nothing


_KINDS = (
    _Kind(True, True, 0.125, 0.75),  # the weights
    _Kind(False, False, 0.0073, 0.6),  # the departures, in order
    _Kind(True, False, 0.014, 1.4),
    _Kind(False, False, 0.035, 2.1),
    _Kind(True, False, 0.014, 1.4),
    # Where everybody buys, prices that creep up look like a trend, which steps of one logit cannot undo.
    _Kind(False, True, 0.0028, 0.42, 1 / 300),
    _Kind(True, True, 0.0025, 0.42, 1 / 300),
    _Kind(False, False, 0.02, 0.9, 1 / 300),  # the bowl, which a handful of refusals would bend
)
_BY_FEATURE, _ON_VALUATION, _SCALES, _POWERS, _FADES = map(np.array, zip(*_KINDS, strict=True))
# The evidence weighs a grid of hypotheses: u / scale^2, and that a share d^-sparsity of the features matter.
_SIZES, _SPARSITIES = (axis.ravel() for axis in np.meshgrid(4.0 ** np.arange(-2, 10), np.linspace(0, 1, 4)))


class Variances(NamedTuple):
    roughness: Float[Array, ""]  # of the bend's second derivative
    effects: Float[Array, " 4*d+4"]  # of each weight and departure, times the members of its kind


def _kinds(frame: Frame) -> tuple[np.ndarray, Float[Array, " 4*d+4"]]:
    """The kind of each weight and departure, and how many of that kind there are, of features that vary."""
    kinds = np.repeat(np.arange(len(_KINDS)), np.where(_BY_FEATURE, len(frame.direction), 1))
    varied = jnp.maximum(jnp.sum(frame.units.inverse_sd > 0, dtype=float), 1)
    return kinds, jnp.where(_BY_FEATURE[kinds], varied, 1)


def with_room(variances: Variances, model: Coefficients, frame: Frame) -> Variances:
    """With room for each weight as it is now: a trend can carry one out of the zero that it was held to."""
    least = jnp.pad(model.line[2:] ** 2 / 2, (0, len(variances.effects) - len(frame.direction)))
    return variances._replace(effects=jnp.maximum(variances.effects, least * _kinds(frame)[1]))


def _off_centre(model: Coefficients) -> Float[Array, " 4*d+4"]:
    """The weights and departures, less their prior means.

    Features that move valuations by much of the price are unlikely just to add to them, so part of their
    effect is expected on the price and the odds. The data could not start that move: to first order, it
    changes nothing.
    """
    spread, slope, d = jnp.linalg.norm(model.line[2:]), model.line[1], len(model.line) - 2
    on_price = _LEAN_ON_PRICE * jnp.minimum(spread / slope, 0.5) / (1 + (slope / _PRICE_FADE) ** 2)
    on_odds = _LEAN_ON_ODDS * jnp.maximum(spread / slope - _LEAN_FROM, 0) / (1 + (slope / _ODDS_FADE) ** 2)
    on_odds = jnp.minimum(on_odds, _MOST_LEAN * spread) / (1 + (spread / _CLEAR) ** 4)
    places = np.arange(4 * d + 4) - d
    means = jnp.where(places == ODDS * (d + 1), -on_odds, 0)
    return model.vector[2 : 4 * d + 6] - jnp.where(places == PRICE * (d + 1), on_price, means)


def log_prior(model: Coefficients, variances: Variances, frame: Frame) -> tuple[Array, Array]:
    """Its gradient and curvature, in the pivoted coordinates.

    The slope k has a density of (k / (k + usual)^2)^weight, with a normal cut-off. The rest are normal.
    """
    (level, slope), size = model.line[:2], len(model.bend)
    steepest = jnp.minimum(_STEEPEST_A_ROUND * frame.span + 100, _STEEPEST)
    on_effects = _kinds(frame)[1] / variances.effects
    rough, rises = penalties.on_roughness(size) / variances.roughness, penalties.on_rises(model.logits)
    gradient = jnp.concatenate(
        [
            -level[None] / _LEVEL_SD**2,
            (_SLOPE_WEIGHT * (1 / slope - 2 / (slope + USUAL_SLOPE)) - slope / steepest**2)[None],
            -on_effects * _off_centre(model),
            -jnp.sum(rough * model.bend[None] + rises * model.logits[None], axis=1),
        ]
    )
    on_slope = _SLOPE_WEIGHT / slope**2 + steepest**-2
    diagonal = jnp.concatenate([np.array([_LEVEL_SD**-2]), on_slope[None], on_effects, np.zeros(size)])
    pivot = jnp.pad(model.pivot, (0, len(diagonal) - len(model.line))) / (1 + (slope / _STEEP) ** 2)
    is_slope = np.arange(len(diagonal)) == 1
    across = jnp.where(is_slope, jnp.sum(diagonal * pivot**2) / 2, diagonal * pivot)
    curvature = jnp.where(np.eye(len(diagonal), dtype=bool), diagonal[None], 0)
    curvature += jnp.where(is_slope[:, None], across[None], 0) + jnp.where(is_slope[None], across[:, None], 0)
    gradient += jnp.where(is_slope, jnp.sum(gradient * pivot), 0)
    return gradient, curvature + jnp.pad(rough + rises, (len(diagonal) - size, 0))


def learn_variances(
    model: Coefficients, change: Array, root: Array, old: Variances, frame: Frame, roughness: Array
) -> tuple[Variances, Float[Array, " parameters"]]:
    """The variances under the posterior N(model + change, root' root), and what they add to the gradient.

    The roughness gets MacKay's update, from that guess. For the rest, the data's own say on each parameter
    meets a prior that is zero for most and wide for a few. It gets the normal prior under which its posterior
    mean would be the same, as in expectation propagation.
    """
    size, (kinds, members) = len(model.bend), _kinds(frame)
    bend, rough = model.bend + change[-size:], penalties.on_roughness(size)
    freedom = size - 2 - jnp.sum(matmul(root, np.pad(rough, (len(root) - size, 0))) * root) / old.roughness
    roughest = _ROUGHEST / (1 + (model.line[1] / _STRAIGHT_FROM) ** 4)
    squares = jnp.sum(bend[:, None] * rough * bend[None])
    roughness = jnp.minimum(mackay(roughness, _ROUGH_WEIGHT, squares, freedom), roughest)

    uncertain = jnp.sum(root[:, 2:-size] ** 2, axis=0)
    score = (_off_centre(model) + change[2:-size]) / uncertain
    information = jnp.maximum(1 / uncertain - members / old.effects, 0)
    scale = _SCALES[kinds] * jnp.where(_ON_VALUATION[kinds], jnp.maximum(model.line[1], 1), 1)
    scale /= 1 + (model.line[1] * _FADES[kinds]) ** 4
    share = jnp.exp(-jnp.log(members)[:, None] * _SPARSITIES[None])
    wide = (scale**2 / members)[:, None] * _SIZES[None] / share
    left = 1 / (1 + wide * information[:, None])  # of that variance, by the data
    if_used = jnp.log(share * jnp.sqrt(left)) + score[:, None] ** 2 * wide * left / 2
    evidence = jnp.logaddexp(if_used, jnp.log1p(-share))
    of_kind = np.arange(len(_KINDS))[:, None, None] == kinds[None, :, None]
    prior = -_POWERS[:, None] * (np.log(_SIZES) + 1 / _SIZES) - (_SPARSITIES > 0)
    belief = jax.nn.softmax(jnp.where(of_kind, evidence[None], 0).sum(axis=1) + prior, axis=1)[kinds]
    used = jnp.exp(if_used - evidence)
    effects = jnp.sum(belief * used * wide * left, axis=1) / jnp.sum(
        belief * (1 - used + used * left), axis=1
    )
    effects = jnp.maximum(effects, 1e-12)
    pull = score * (1 / (information + 1 / effects) / uncertain - 1)
    return Variances(roughness, effects * members), jnp.pad(pull, (2, size))
