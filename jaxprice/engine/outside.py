"""Our customers for code outside the compiled loop: who they are, and the regret of prices posted to them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.compiling import array_leaves, briefly_compiled, fresh_copies
from jaxprice.core import checks
from jaxprice.core.errors import about
from jaxprice.core.terms import share_of
from jaxprice.core.threefry import fold_in
from jaxprice.engine import faults
from jaxprice.engine.block import Served, Shop, after_failure, trade_at
from jaxprice.engine.customers import Customers, draw_customers, market_in
from jaxprice.engine.python_rounds import Rules
from jaxprice.engine.randomness import (
    MAX_INDEX,
    Stream,
    check_seed,
    keys_of,
    replication_key,
    stream_key,
    stream_keys,
)
from jaxprice.engine.replication import benchmark_error, shared_oracle
from jaxprice.engine.schedule import check_horizon, features_of, require_rounds
from jaxprice.engine.scoring import score
from jaxprice.engine.timetable import capacity_for
from jaxprice.execution import memory
from jaxprice.execution.devices import require_back_end
from jaxprice.markets.base import BaseMarket, FixedMarket
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Quote

_BLOCK = 256
_ROUNDING = 1e-5  # in a probability: how far two programs, or two neighbouring prices, may disagree
_CHECKED_PRICES = 16


class Arrivals(NamedTuple):
    """A replication's customers, and the terms on which they are served."""

    contexts: Float[np.ndarray, "T d"]
    valuations: Float[np.ndarray, " T"]
    reluctance: Float[np.ndarray, " T"]
    rules: Rules


class Account(NamedTuple):
    """Cumulative expected regret and realised revenue, and the sales that the market would not have made."""

    regret: Float[np.ndarray, " T"]
    revenue: Float[np.ndarray, " T"]
    disputed: int


class Meetings:
    """The replications of one market, horizon and seed. It keeps the precision that JAX had at first."""

    def __init__(self, market: BaseMarket, horizon: int, seed: int) -> None:
        require_back_end()
        self.market = checks.instance("market", market, BaseMarket, "jp.markets.get('smooth')")
        self.horizon, self.seed = check_horizon(horizon), check_seed(seed)
        self.dtype = jax.dtypes.canonicalize_dtype(float)
        require_rounds(market, self.horizon)
        self.d, self._rows = features_of(market), -(-capacity_for(self.horizon) // _BLOCK) * _BLOCK
        self.bytes_each = 24 * self._rows * (self.d + 6)
        memory.require(f"the customers of {self.horizon:,} rounds", self.bytes_each)

    def precision(self) -> Any:
        return jax.enable_x64(self.dtype == np.float64)

    def _address(self, replication: int) -> "_Address":
        return _Address(np.uint32(self.seed), np.int32(replication), np.int32(self.horizon))

    @functools.cached_property
    def _oracle(self) -> Oracle | None:
        return shared_oracle(self.market, self.horizon)

    @property
    def benchmark_error(self) -> float:
        with self.precision():
            return benchmark_error(self._oracle, self.horizon)

    def arrivals(self, replication: int) -> Arrivals:
        with self.precision():
            columns, terms = _arrive(self.market, self._address(replication), self._rows)
        contexts, valuations, reluctance = (np.asarray(column)[: self.horizon] for column in columns)
        return Arrivals(contexts, valuations, reluctance, Rules.of(*jax.tree.map(np.asarray, terms)))

    def latecomer(self, replication: int) -> Float[np.ndarray, "1 d"]:
        """The context of a customer who arrives just after the last round."""
        with self.precision():
            return np.asarray(_latecomer(self.market, self._address(replication)))

    def account(self, replication: int, posted: np.ndarray, sales: np.ndarray | None = None) -> Account:
        """For these prices, as customers see them. They are NaN from a failure on.

        Without `sales`, the market decides them.
        """
        given = np.zeros((2, self._rows), self.dtype)
        given[0, : self.horizon], given[1, : self.horizon] = posted, np.nan if sales is None else sales
        with self.precision():
            found = _settle(self.market, self._oracle, self._address(replication), given)
        regret, revenue, excess, disputed = (np.asarray(column)[: self.horizon] for column in found)
        if faults.at_fault(regret.sum(), revenue.sum(), excess.sum()):
            with self.precision(), about(f"in replication {replication}"):
                key, contexts = keys_of(*self._address(replication)[:2]), self.arrivals(replication).contexts
                faults.refuse(self.market, self._oracle, key, contexts, given[0, : self.horizon])
        totals = (np.cumsum(column, dtype=np.float64).astype(self.dtype) for column in (regret, revenue))
        return Account(next(totals), next(totals), int(disputed.sum()))

    def unlike_valuations(self, replication: int, rules: Rules) -> int:
        """How many customers would refuse a price and yet pay a higher one, among a few prices."""
        grid = np.linspace(rules.lowest, rules.highest, _CHECKED_PRICES)
        with self.precision():
            unlike = _unlike_valuations(self.market, self._address(replication), self._rows, grid)
        return int(np.asarray(unlike)[: self.horizon].sum())

    def buys(self, replication: int, arrivals: Arrivals) -> Callable[[int, float], bool]:
        """Whether the customer of a round, counted from 0, would buy at a price: the market's own answer."""
        address, row = self._address(replication), np.zeros(self.d + 1, self.dtype)
        with self.precision():
            arguments = fresh_copies((self.market, address))
            demand = _demand.frozen(*arguments, row, np.int32(0))
            arrays = jax.device_put(array_leaves(arguments))

        def answer(number: int, price: float) -> bool:
            row[:-1], row[-1] = arrivals.contexts[number], price
            with self.precision():
                return bool(arrivals.reluctance[number] < float(demand(*arrays, row, np.int32(number))[0]))

        return answer


class _Address(NamedTuple):
    seed: Any
    replication: Any
    horizon: Any

    @property
    def key(self) -> PRNGKeyArray:
        return replication_key(self.seed, self.replication)

    def market_in(self, market: BaseMarket) -> FixedMarket:
        return market_in(market, self.horizon, self.key)

    def over_blocks(self, market: FixedMarket, rows: int, step: Callable[..., Any], carry: Any = None) -> Any:
        """Columns (rows, ...) from `step(carry, customers)`, which gives the next carry and a block's."""
        context_key, uniform_key = stream_keys(self.key, Stream.CONTEXTS, Stream.UNIFORMS)

        @jax.jit  # traced once for the shapes and the loop
        def one(first: Array, carry: Any) -> Any:
            return step(carry, draw_customers(market, context_key, uniform_key, first, self.horizon, _BLOCK))

        def advance(block: Array, both: Any) -> Any:
            carry, found = one(block * _BLOCK, both[0])
            write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=block * _BLOCK, axis=0)
            return carry, jax.tree.map(write, both[1], found)

        shapes = jax.eval_shape(one, jnp.int32(0), carry)[1]
        blank = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape[1:]), leaf.dtype), shapes)
        return jax.lax.fori_loop(jnp.int32(0), (self.horizon - 1) // _BLOCK + 1, advance, (carry, blank))[1]


def _units(market: FixedMarket, horizon: Array) -> Array | None:
    return None if market.stock is None else share_of(market.stock, horizon)


def _terms(market: BaseMarket, address: _Address) -> Any:
    drawn = address.market_in(market)
    return jnp.asarray(drawn.p_max, float), *drawn.terms, _units(drawn, address.horizon)


@briefly_compiled
def _arrive(market: BaseMarket, address: _Address, rows: int) -> Any:
    drawn = address.market_in(market)

    def step(_: None, customers: Customers) -> Any:
        return None, (customers.contexts, valuations(drawn, customers), customers.reluctance)

    return address.over_blocks(drawn, rows, step), _terms(market, address)


@briefly_compiled
def _latecomer(market: BaseMarket, address: _Address) -> Array:
    key, rounds = fold_in(stream_key(address.key, Stream.CONTEXTS), MAX_INDEX), address.horizon[None]
    return address.market_in(market).arrivals(lambda law: law.at_rounds(key, rounds).astype(float), rounds)


@briefly_compiled
def _demand(market: BaseMarket, address: _Address, row: Float[Array, " d+1"], number: Array) -> Array:
    return address.market_in(market).demand_at(row[None, :-1], row[-1:], number[None])[0]


def valuations(market: FixedMarket, customers: Customers) -> Float[Array, " n"]:
    """The highest price at which each would buy, to the last digit: bisection over the floats' bit patterns.

    It looks outside [0, p_max] only for those who buy at p_max, or refuse at 0.
    """
    zero = jnp.zeros_like(customers.reluctance)
    bits = 8 * zero.dtype.itemsize

    def buys(prices: Array) -> Array:
        return customers.reluctance < market.demand_at(customers.contexts, prices, customers.rounds)

    def rank(sizes: Array) -> Array:
        return jax.lax.bitcast_convert_type(sizes, f"int{bits}")

    def price(ranks: Array) -> Array:
        return sign * jax.lax.bitcast_convert_type(ranks, zero.dtype)

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = ends[0] + (ends[1] - ends[0]) // 2
        is_further = buys(price(middle)) != below
        return jnp.where(is_further, middle, ends[0]), jnp.where(is_further, ends[1], middle)

    top = zero + market.p_max
    above = buys(top)
    below = ~above & ~buys(zero)
    sign, endless = jnp.where(below, zero - 1, zero + 1), rank(zero + jnp.inf)
    ends = rank(jnp.where(above, top, zero)), jnp.where(above | below, endless, rank(top))
    near, far = jax.lax.fori_loop(0, bits - 1, halve, ends)
    return price(jnp.where(below | (far == endless), far, near))


@briefly_compiled
def _settle(
    market: BaseMarket, oracle: Oracle | None, address: _Address, given: Float[Array, "2 rows"]
) -> Any:
    drawn = address.market_in(market)
    best = oracle or drawn.benchmark(address.horizon, stream_key(address.key, Stream.BENCHMARK))

    def step(stock: Array | None, customers: Customers) -> Any:
        posted, claimed = jax.lax.dynamic_slice_in_dim(given, customers.rounds[0], _BLOCK, axis=1)
        # Within rounding of the market's own answer, the sale that the policy saw stands.
        leaning = jnp.where(jnp.isnan(claimed), 0, _ROUNDING * (1 - 2 * claimed))
        customers = customers._replace(reluctance=customers.reluctance + leaning)
        earnings, sales, stock = trade_at(drawn, customers, posted, stock)
        served = Served(Quote(posted - drawn.cost), posted, jnp.zeros(_BLOCK, bool), earnings, sales)
        served, _ = after_failure(served, Shop(None, None, jnp.array(False)), customers.valid)
        scored = score(best.best(customers.contexts, customers.rounds), drawn, customers, served)
        return stock, (
            scored.regret,
            scored.revenue,
            scored.excess,
            (jnp.abs(sales - claimed) > 0) & jnp.isfinite(posted),
        )

    return address.over_blocks(drawn, given.shape[1], step, _units(drawn, address.horizon))


@briefly_compiled
def _unlike_valuations(market: BaseMarket, address: _Address, rows: int, grid: Array) -> Array:
    """(rows,) who would refuse one of these increasing prices, and yet pay a later one."""
    drawn = address.market_in(market)

    def step(_: None, met: Customers) -> Any:
        demand = jax.lax.map(
            lambda price: drawn.demand_at(met.contexts, jnp.full(_BLOCK, price), met.rounds), grid
        )
        margin = demand - met.reluctance[None]
        return None, ((jax.lax.cummin(margin) < -_ROUNDING) & (margin > _ROUNDING)).any(axis=0)

    return address.over_blocks(drawn, rows, step)
