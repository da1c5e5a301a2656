"""Whether a log can tell the best price, and which of its features it can tell anything of."""

import numpy as np

from jaxprice.logs.logit import fit_logit
from jaxprice.logs.reading import PriceLog
from jaxprice.logs.sample import Z_95, Estimate, Sample, at_most

_CANNOT = "the log cannot identify the best price: "
_LEAST_SHARE_OF_SPREAD, _LEAST_SHARE_OF_PRICE = 0.15, 0.02
_ENOUGH_LOG_ODDS = 0.25  # moved by one standard deviation of the price; then the variation is not slight
_MOST_OUTSIDE = 0.1


def price_warnings(sample: Sample, estimate: Estimate) -> list[str]:
    found, logit = [], fit_logit(sample)
    surely_falls_by = logit.price_slope - Z_95 * logit.price_slope_se
    free = _unexplained_spread(sample.rows(at_most(20_000, len(sample.prices))))
    slight = max(_LEAST_SHARE_OF_SPREAD * sample.prices.std(), _LEAST_SHARE_OF_PRICE * sample.prices.mean())
    if free <= slight and free * surely_falls_by < _ENOUGH_LOG_ODDS:
        found.append(
            f"the price barely varies given the features (standard deviation {free:.2g}, "
            f"around prices of {sample.prices.mean():.3g}), so theta and the curve rest on assumptions"
        )
    if surely_falls_by <= 0 or estimate.curve.slope <= 0:
        found.append(
            f"demand does not clearly fall as the price rises (a logit's price coefficient is "
            f"{-logit.price_slope:.2g}, with standard error {logit.price_slope_se:.2g})"
        )
    above, below = _shares_outside(sample, estimate)
    if above + below > _MOST_OUTSIDE:
        side = "still rises at the highest" if above >= below else "is greatest below the lowest"
        found.append(
            f"for {above + below:.0%} of customers it lies outside the prices seen "
            f"({sample.prices.min():.4g} to {sample.prices.max():.4g}); revenue {side} price that the log "
            "has evidence on"
        )
    return [_CANNOT + cause for cause in found]


def _unexplained_spread(sample: Sample) -> float:
    """The price's standard deviation around a smooth function of the features, such as a pricing rule."""

    def residuals(*columns: np.ndarray) -> tuple[np.ndarray, int]:
        design = np.column_stack([np.ones_like(sample.prices), *columns])
        weights, _, rank, _ = np.linalg.lstsq(design, sample.prices)
        return sample.prices - design @ weights, int(rank)

    index = sample.prices - residuals(sample.contexts)[0]
    bends = [np.maximum(index - knot, 0) for knot in np.quantile(index, np.linspace(0.1, 0.9, 9))]
    left, rank = residuals(sample.contexts, sample.contexts**2, *bends)
    return float(np.sqrt(left @ left / max(len(left) - rank, 1)))


def _shares_outside(sample: Sample, estimate: Estimate) -> tuple[float, float]:
    """The shares of customers whose best price is above, and below, what prices and curve have seen."""
    index = sample.contexts[at_most(1000, len(sample.prices))] @ estimate.slopes
    lowest, highest = sample.prices.min(), sample.prices.max()
    prices = np.concatenate([np.linspace(0, lowest, 64), np.linspace(lowest, highest, 512)])
    best = prices[np.argmax(prices * estimate.curve(prices - index[:, None]), axis=1)]
    above = (best >= highest) | (best - index > estimate.curve.nodes[-1])
    below = (best <= lowest) | (best - index < estimate.curve.nodes[0])
    return float(above.mean()), float((below & ~above).mean())


def feature_warnings(log: PriceLog, used: np.ndarray) -> list[str]:
    found = []
    if unused := [name for name, is_used in zip(log.features, used, strict=True) if not is_used]:
        found.append(f"features that are constant or follow from earlier ones get theta 0: {unused}")
    for name, values, is_used in zip(log.features, log.contexts.T, used, strict=True):
        if is_used and ((values == 0) | (values == 1)).all():
            for value in (1, 0):
                sales = log.sales[values == value]
                if sales.all() or not sales.any():
                    found.append(
                        f"{'all' if sales[0] else 'none'} of the {len(sales):,} rows where {name!r} "
                        f"is {value} bought, so the log bounds its theta on one side only"
                    )
    return found
