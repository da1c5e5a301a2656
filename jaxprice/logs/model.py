"""What `fit` returns."""

import functools
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.numerics import matmul
from jaxprice.engine.replication import typed_keys
from jaxprice.logs import identification, summary
from jaxprice.logs.coding import code
from jaxprice.logs.market import FittedMarket, tabulate
from jaxprice.logs.reading import PriceLog
from jaxprice.logs.sample import Method, Sample, at_most, whitening
from jaxprice.logs.validation import LogLoss, cross_validate
from jaxprice.markets.contexts import Empirical

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CONTEXTS = 100_000  # that a market keeps: every stored result carries a copy of them


class Model:
    """P(sale) = g(p - c'theta), fitted to a price log. Everything here is NumPy, in float64.

    theta, theta_se: (d,) in money per unit of each of `features`; 0 and NaN for a redundant feature.
    theta_covariance: (d, d).
    p_max: the highest price in the log.
    log: the rows that were fitted, with the count of those that were not.
    warnings: the reader's notes, and what the log cannot identify.

    Methods take `contexts` as an (n, d) array, or as a DataFrame or a dict with the log's columns.
    """

    def __init__(self, log: PriceLog, name: str, method: Method) -> None:
        self.log, self.method, self._method = log, name, method
        self.features, self.p_max = log.features, float(log.prices.max())
        self._mean, self._matrix = whitening(log.contexts)
        sample, used = self._sample(), np.asarray(self._matrix.any(axis=1))
        with jax.enable_x64(True):
            self._estimate = estimate = method(sample, len(log.prices))
        if not all(np.isfinite(part).all() for part in (estimate.slopes, estimate.curve.logits)):
            raise InputError(f"the {name} fit has no finite solution on this log; look for extreme values")
        self.theta = self._matrix @ estimate.slopes
        self.theta_covariance = self._matrix @ estimate.covariance @ self._matrix.T
        self.theta_se = np.where(used, np.sqrt(np.abs(np.diag(self.theta_covariance))), np.nan)
        self.warnings = [
            *log.notes,
            *identification.feature_warnings(log, used),
            *([] if estimate.converged else ["the fit did not converge, so treat every figure as rough"]),
            *identification.price_warnings(sample, estimate),
        ]

    def demand(self, contexts: Any, prices: Any) -> np.ndarray:
        """The probability of a sale, (n,); `prices` is (n,) or one price for all."""
        index = self._index(contexts)
        prices = checks.array("prices", prices, min(np.ndim(prices), 1))
        if len(index) != 1 and prices.size not in (1, len(index)):
            raise InputError(f"{len(index):,} contexts need as many prices, or one; got {prices.size:,}")
        return self._estimate.curve(prices - index)

    def best_price(self, contexts: Any) -> np.ndarray:
        """The price in [0, p_max] with the highest expected revenue, (n,). Heed `warnings`."""
        index = self._index(contexts)
        median, noise = tabulate(self._estimate.curve, self._needed)
        padded = np.resize(index, (1 << max(len(index) - 1, 1023).bit_length(), 1))  # few sizes, few compiles
        typical = Empirical(np.resize(self._log_index[at_most(512, len(self._log_index))], (512, 1)))
        by_index = FittedMarket(
            [1.0], median, p_max=self.p_max, contexts=typical, noise=noise, coding=[("index", None)]
        )
        with jax.enable_x64(True):
            return np.array(_best_price(by_index, jnp.asarray(padded)))[: len(index)]

    def curve(self) -> pd.DataFrame:
        """The average customer's `demand` by `price`, with a pointwise 95% band from `low` to `high`."""
        curve, (low, high) = self._estimate.curve, self._estimate.band
        if curve.logits[0] >= curve.logits[-1]:  # where rows are few, a falling curve's neighbours bound it
            low, high = np.maximum.accumulate(low[::-1])[::-1], np.minimum.accumulate(high)
        return pd.DataFrame({"price": curve.nodes, "demand": curve(curve.nodes), "low": low, "high": high})

    @functools.cached_property
    def price_effect(self) -> float:
        """The change in the probability of a sale for a unit of money, averaged over the log's rows."""
        curve, adjusted = self._estimate.curve, self.log.prices - self._log_index
        step = curve.nodes[1] - curve.nodes[0]
        return float(np.mean(curve(adjusted + step) - curve(adjusted - step)) / (2 * step))

    @functools.cached_property
    def log_loss(self) -> LogLoss:
        """Five-fold held-out log-loss beside two logits'. Its five fits run on first use."""
        return cross_validate(self._sample(), self._method)

    def market(self, key: Any = None) -> FittedMarket:
        """A market with the log's contexts and the fitted curve; with `key`, a draw from their uncertainty.

        It can be traced in `key`, so `jp.RedrawnMarket(model.market)` gives each replication its own draw.
        """
        curve, theta, drawn = self._estimate.curve, self.theta, None
        if curve.logits[-1] > curve.logits[0]:
            raise InputError("the fitted demand rises with the price, so it cannot be made a market")
        centre = self._mean @ theta
        if key is not None:
            slopes, drawn = self._estimate.draw(typed_keys("key", key, 0))
            theta, centre = (
                matmul(self._matrix, slopes),
                matmul(jnp.asarray(self._mean @ self._matrix), slopes),
            )
        median, noise = tabulate(curve, self._needed, drawn)
        contexts = Empirical(self.log.contexts[at_most(_MOST_CONTEXTS, len(self.log.prices))])
        return FittedMarket(
            theta, median - centre, p_max=self.p_max, contexts=contexts, noise=noise, coding=self.log.coding
        )

    def plot(self) -> "Figure":
        """The curve and its band over the binned data."""
        from jaxprice.logs import figure

        return figure.plot(self.curve(), self.log.prices - self._log_index, self.log.sales, self.method)

    def summary(self) -> str:
        """What `jaxprice fit` prints."""
        return summary.as_text(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """What `jaxprice fit --json` prints."""
        errors = [None if np.isnan(error) else error for error in self.theta_se.tolist()]
        return {
            "version": 1,
            "rows": len(self.log.prices),
            "dropped": self.log.dropped,
            "missing": self.log.missing,
            "method": self.method,
            "theta": dict(zip(self.features, self.theta.tolist(), strict=True)),
            "theta_se": dict(zip(self.features, errors, strict=True)),
            "reference_levels": {column: levels[0] for column, levels in self.log.coding if levels},
            "sale_rate": float(self.log.sales.mean()),
            "p_min": float(self.log.prices.min()),
            "p_max": self.p_max,
            "price_effect": self.price_effect,
            "log_loss": self.log_loss._asdict(),
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        theta = ", ".join(
            f"{name}: {value:.4g}" for name, value in zip(self.features, self.theta, strict=True)
        )
        return f"Model({self.method}, {len(self.log.prices):,} rows, theta {{{theta}}})"

    def _sample(self) -> Sample:
        whitened = (self.log.contexts - self._mean) @ self._matrix
        return Sample(whitened, self.log.prices, self.log.sales.astype(float))

    @functools.cached_property
    def _log_index(self) -> np.ndarray:
        return (self.log.contexts - self._mean) @ self.theta

    @property
    def _needed(self) -> tuple[float, float]:
        """The adjusted prices that the log's customers meet between 0 and p_max."""
        return -self._log_index.max(), self.p_max - self._log_index.min()

    def _index(self, contexts: Any) -> np.ndarray:
        """(c - mean)'theta."""
        if isinstance(contexts, pd.DataFrame | dict):
            rows = code(self.log.coding, contexts)
        else:
            rows = checks.array("contexts", contexts, 1 if np.ndim(contexts) == 1 else 2)
            if rows.ndim == 1:  # one customer, unless there is only one feature
                rows = rows[:, None] if len(self.theta) == 1 else rows[None]
        if rows.shape[1] != len(self.theta):
            raise InputError(f"contexts must have shape (n, {len(self.theta)}), got {np.shape(contexts)}")
        return (rows - self._mean) @ self.theta


_best_price = eqx.filter_jit(FittedMarket.best_price)
