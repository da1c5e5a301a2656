"""Policies that learn nothing, to measure the others against."""

import copy
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxprice.core.component import Constant, constant
from jaxprice.policies.protocol import Policy, Problem


class Uniform(Policy):
    """Uniform prices on [0, p_max]."""

    gradient_estimator: ClassVar[str] = "pathwise"

    def from_horizon(self, problem: Problem) -> tuple[()]:
        return ()

    def quote(
        self, problem: Problem, state: Any, contexts: Array, uniforms: Array, valid: Array
    ) -> tuple[Array, Any]:
        return uniforms * problem.p_max, state


class Fixed(Policy):
    """One price for everybody; half of p_max unless `price` is given.

    `price` is what customers see. Under a cost the default is halfway from the cost to p_max.
    """

    price: Constant = constant(None, at_least=0)
    differentiable: ClassVar[tuple[str, ...]] = ("price",)

    def from_horizon(self, problem: Problem) -> tuple[()]:
        return ()

    def quote(
        self, problem: Problem, state: Any, contexts: Array, uniforms: Array, valid: Array
    ) -> tuple[Array, Any]:
        margin = problem.p_max / 2 if self.price is None else self.price - problem.cost
        return jnp.full_like(uniforms, margin), state


class _Foresight(eqx.Module):
    """The round, and an oracle as a state, which may hold only arrays: a market's function is set apart."""

    rounds: Int[Array, ""]
    arrays: list[Any]
    others: tuple[Any, ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    @property
    def oracle(self) -> Any:
        return self.structure.unflatten(eqx.combine(self.arrays, list(self.others)))


class Clairvoyant(Policy):
    """The best price for every customer, from the true market.

    Under a stock it posts the fluid bound's prices throughout, so it loses only to the luck of the sales.
    """

    market: Any = None
    _oracle: Any = eqx.field(default=None, init=False)
    told: ClassVar[tuple[str, ...]] = ("market",)

    def sharing(self, oracle: Any) -> Self:
        """With the engine's oracle, which saves building it again in every replication."""
        policy = copy.copy(self)
        object.__setattr__(policy, "_oracle", oracle)
        return policy

    def from_horizon(self, problem: Problem) -> tuple[int, ...]:
        return (problem.horizon,) if self.market.reads_horizon else ()

    def init(self, problem: Problem) -> _Foresight:
        self.market.require_plain("clairvoyant")
        horizon = jnp.asarray(next(iter(problem.derived(self)), 1), jnp.int32)
        leaves, structure = jax.tree.flatten(self._oracle or self.market.clairvoyant(horizon))
        arrays, others = eqx.partition(leaves, eqx.is_array)
        return _Foresight(jnp.int32(0), arrays, tuple(others), structure)

    def quote(
        self, problem: Problem, state: _Foresight, contexts: Array, uniforms: Array, valid: Array
    ) -> tuple[Array, _Foresight]:
        rounds = state.rounds + jnp.arange(len(valid), dtype=jnp.int32)
        return state.oracle.post(contexts, rounds, uniforms) - problem.cost, state

    def record(
        self, problem: Problem, state: _Foresight, contexts: Array, prices: Array, sales: Array, valid: Array
    ) -> _Foresight:
        return eqx.tree_at(lambda old: old.rounds, state, state.rounds + valid.sum(dtype=jnp.int32))
