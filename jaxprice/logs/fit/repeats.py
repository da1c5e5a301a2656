"""Offers that are not independent, in a log that does not say who got them."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.special

from jaxprice.logs.fit.sample import Sample, fingerprints
from jaxprice.logs.read.price_log import PriceLog

_FEWEST_GROUPS = 10  # in fewer, a misfit looks the same as repeated customers
_INFLATED = 1.5  # the ratio of variances from which standard errors would be too small
_SURE = 4.0  # in standard errors


def clustered_if_alike(log: PriceLog, sample: Sample, logits: np.ndarray) -> PriceLog | None:
    """The log with like rows as clusters, if they agree more than chance allows under the fit's `logits`.

    Like rows alone prove nothing: a survey with four bids is full of them.
    """
    assert sample.features is not None
    chance, shared = scipy.special.expit(logits), {"features and price": 1, "features": 0}
    ratios = {
        name: _variance_ratio(sample, chance, fingerprints(sample.features, priced * sample.prices))
        for name, priced in shared.items()
    }
    if ratios[name := max(ratios, key=lambda name: ratios[name])] <= _INFLATED:
        return None
    note = (
        f"rows repeat: those with the same {name} agree more than independent offers would, so they were "
        "taken for clusters; if a column tells customers apart, give it to --cluster"
    )
    clusters = pd.factorize(fingerprints(log.contexts, shared[name] * log.prices))[0]
    return dataclasses.replace(log, clusters=clusters, notes=(*log.notes, note))


def _variance_ratio(sample: Sample, chance: np.ndarray, alike: np.ndarray) -> float:
    """The variance of the sales among `alike` rows, over that of independent offers; 1 unless surely more."""
    group = np.unique(alike, return_inverse=True)[1]

    def over_pairs(values: np.ndarray) -> np.ndarray:
        """For each group, the sum of the products of `values` over its pairs of offers."""
        return np.bincount(group, sample.offers * values) ** 2 - np.bincount(group, sample.offers * values**2)

    if np.sum(np.bincount(group, sample.offers) > 1) < _FEWEST_GROUPS:
        return 1.0
    variances = chance * (1 - chance)
    excess, by_chance = over_pairs(sample.sales - chance).sum(), np.sqrt(2 * abs(over_pairs(variances).sum()))
    return 1 + excess / (sample.offers @ variances) if excess > _SURE * by_chance else 1.0
