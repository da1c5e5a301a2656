"""Revisions that changed the results of only some markets, so that all the others keep their stored ones."""

import numpy as np

from jaxprice.engine.schedule import has_no_floor
from jaxprice.markets import Market, contexts, noise
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.history import split_history
from jaxprice.policies.lpsp import LPSP
from jaxprice.policies.protocol import Policy

_WITHOUT_OUTLIERS = (contexts.Bump, contexts.Uniform, contexts.Sphere, contexts.Ball, contexts.Gaussian)
_LOOSE = 16  # times the size of a valuation
_TAME = 4  # times the spread of the middle half of a history: nearer than any outlier


def of_market(market: BaseMarket) -> dict[str, int]:
    """A market that holds the user's code needs none, since its trace covers the clairvoyant."""
    market = split_history(market)[0]
    found = {"the fluid bound": 2} if market.stock is not None else {}
    return found | ({"the clairvoyant": 2} if any(map(_is_hard_to_search, _parts(market))) else {})


def of_policy(policy: Policy, market: BaseMarket) -> dict[str, int]:
    if not isinstance(policy, LPSP) or policy.pilot is not None:
        return {}
    bare, history = split_history(market)
    is_tame = all(type(getattr(part, "contexts", None)) in _WITHOUT_OUTLIERS for part in _parts(bare))
    if history is not None:
        low, middle, high = np.quantile(history[0], [0.25, 0.5, 0.75], axis=0)
        is_tame &= bool((np.abs(history[0] - middle) <= _TAME * (high - low)).all())
    return {} if is_tame and (history is not None or has_no_floor(bare)) else {"LPSP's pilot": 2}


def _parts(market: BaseMarket) -> list[BaseMarket]:
    return [one for part in getattr(market, "parts", ()) for one in _parts(part)] or [market]


def _is_hard_to_search(market: BaseMarket) -> bool:
    """Whether p_max is loose, or revenue may have more peaks than one search refines."""
    if not isinstance(market, Market):
        return False
    law = market.noise.noise if isinstance(market.noise, noise.Scaled) else market.noise
    reach = np.array(market.contexts.index_range(market.theta) or np.inf)
    size = np.abs(market.intercept + (reach if np.isfinite(reach).all() else np.linalg.norm(market.theta)))
    is_jagged = isinstance(law, noise.Tabulated) and not law._evenly_spaced
    return is_jagged or len(getattr(law, "components", ())) > 3 or bool(market.p_max > _LOOSE * size.max())
