"""A fit's uncertainty as a family of markets. It is plain tables, which no change of method outdates."""

import os
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.component import Component
from jaxprice.core.errors import InputError
from jaxprice.logs.fit.estimate import DemandCurve
from jaxprice.logs.fit.market import FittedMarket
from jaxprice.logs.fit.storage import write_market
from jaxprice.markets.redrawn import RedrawnMarket

_STRIDE = 8  # of the curve's nodes; four of those kept fall in each piece of a spline that spans them
_DECIMALS = 3  # of the log-odds


class MarketDraws(Component):
    """Called with a key, `market` with one of n draws in place of its valuation and its curve.

    valuations: `theta` (n, d), `intercept` (n,), and `kinks` (n, m, 4) if the market has any.
    logits: (n, k) log-odds of a sale at the noise's values `z` (k,), and straight between them.
    """

    market: Any
    valuations: dict[str, Any]
    z: Any
    logits: Any

    def __init__(self, market: FittedMarket, valuations: dict[str, Any], z: Any, logits: Any) -> None:
        self.market = checks.instance("market", market, FittedMarket, "a fitted market")
        self.valuations = {name: checks.array(name, rows, None) for name, rows in dict(valuations).items()}
        self.z, self.logits = checks.array("z", z, 1), checks.array("logits", logits, 2)
        count, names = len(self.logits), {"theta", "intercept", "kinks"} & set(market.parameters())
        shapes = {name: (count, *np.shape(getattr(market, name))) for name in names}
        if jax.tree.map(np.shape, self.valuations) != shapes or self.logits.shape[1] != len(self.z):
            raise InputError("the family's draws do not have the shapes of its market")

    def __call__(self, key: PRNGKeyArray) -> FittedMarket:
        chosen = jax.random.randint(key, (), 0, len(self.logits), jnp.int32)
        valuation, logits = jax.tree.map(
            lambda rows: jnp.asarray(rows, float)[chosen], (self.valuations, self.logits)
        )
        logits = jnp.interp(jnp.asarray(self.market.noise.z, float), jnp.asarray(self.z, float), logits)
        noise = eqx.tree_at(
            lambda law: law.survival, self.market.noise, jax.lax.cummin(jax.nn.sigmoid(logits))
        )
        return self.market._with(noise=noise, **valuation)


class FittedFamily(RedrawnMarket):
    """Draws from a fit's uncertainty, of which each replication meets one."""

    @property
    def features(self) -> list[str]:
        """The name of each entry of a context."""
        return self.draw.market.features  # type: ignore[attr-defined]

    @property
    def warnings(self) -> tuple[str, ...]:
        """The fit's."""
        return self.draw.market.warnings  # type: ignore[attr-defined]

    def code(self, customers: Any) -> np.ndarray:
        """Contexts (n, d) from a DataFrame or a dict with the log's columns."""
        return self.draw.market.code(customers)  # type: ignore[attr-defined]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file for `jp.load_market`, `--market` and study files."""
        write_market(self, path)


def family_of(
    market: Any,
    valuations: Sequence[dict[str, Any]],
    logits: Sequence[Any],
    curve: DemandCurve,
    median: float,
) -> FittedFamily:
    """`logits` are draws of the fitted `curve`'s, and the market's noise is measured from `median`."""
    z = np.union1d(curve.nodes[::_STRIDE] - median, market.noise.support)
    rows = np.round([curve._replace(logits=drawn).logit(z + median) for drawn in logits], _DECIMALS)
    stacked = {name: np.array([one[name] for one in valuations]) for name in valuations[0]}
    return FittedFamily(MarketDraws(market, stacked, z, rows))
