"""Training on a family of markets, in which no two replications share a clairvoyant."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxprice.compiling import compiled
from jaxprice.core.errors import InputError
from jaxprice.core.maximise import best_prices
from jaxprice.engine.schedule import features_of
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import MarketOracle, Oracle
from jaxprice.policies.learned import Learned
from jaxprice.policies.learned.prior import Examples, fit_prior
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import Stream, replication_keys, stream_key
from jaxprice.tuning.objective import Case

_MARKETS, _CUSTOMERS = 512, 256
_FIRST_EXAMPLE = 2**30 - _MARKETS  # just below the search's replications
_SPREADS = np.array([0.03, 0.1, 0.2, 0.4])  # of the logarithm of an example's price, around the best


class _RoughOracle(MarketOracle):
    """A short search. A table costs more to build than a short run, and a policy's gradient needs neither."""

    def best(self, contexts: Array, rounds: Array) -> tuple[Array, Array]:
        revenue = jax.vmap(lambda prices: self.scored(contexts, prices, rounds)[1])
        low, high = self.terms.lowest, self.terms.highest
        prices = best_prices(revenue, high, len(contexts), p_min=low, grid=33, peaks=1, zooms=2)
        return self.scored(contexts, prices, rounds)


def rough_oracle(family: BaseMarket, key: PRNGKeyArray, horizon: Array) -> Oracle:
    """For the market that the replication with this key meets."""
    market = family.for_run(key, horizon)
    return _RoughOracle(market, market.terms)


def with_family_prior(policy: Policy, cases: Sequence[Case], seed: int) -> Policy:
    """An untrained `learned` with its prior fitted to the cases' markets. Any other policy stays as it is."""
    if not isinstance(policy, Learned) or policy.prior is not None:
        return policy
    if len(sizes := sorted({features_of(case.market) for case in cases})) > 1:
        raise InputError(f"learned is trained for one number of features, but the markets have {sizes}")
    keys = replication_keys(_FIRST_EXAMPLE + np.arange(max(_MARKETS // len(cases), 1)), seed)
    parts = [_examples(case.market, np.int32(case.horizon), keys) for case in cases]
    examples = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
    if not all(np.isfinite(column).all() for column in examples):
        raise InputError("some markets of the family have features or a demand that are not finite")
    return policy.replace(prior=fit_prior(examples, max(case.horizon for case in cases)))


@compiled
def _examples(family: BaseMarket, horizon: Array, keys: PRNGKeyArray) -> Examples:
    def draw(key: PRNGKeyArray) -> Examples:
        oracle = rough_oracle(family, key, horizon)
        market, count = oracle.market, max(_CUSTOMERS, 16 * oracle.market.d)  # type: ignore[attr-defined]
        rounds = (jnp.arange(count, dtype=float) / count * horizon.astype(float)).astype(jnp.int32)
        context_key, price_key = (stream_key(key, stream) for stream in (Stream.CONTEXTS, Stream.UNIFORMS))
        contexts = market.contexts_at(context_key, rounds)
        best, _ = oracle.best(contexts, rounds)
        factors = jnp.exp(np.resize(_SPREADS, count) * jax.random.normal(price_key, (count,)))
        prices = jnp.minimum(best * factors, market.p_max)
        chances, at_best = (market.demand_at(contexts, asked, rounds) for asked in (prices, best))
        return Examples(contexts, prices, chances, at_best.mean(), jnp.asarray(market.p_max, float))

    return jax.lax.map(draw, keys)
