"""Loops whose length is traced but bounded: a plain `while`, or checkpointed scans once differentiated.

JAX cannot reverse a `while`. A run that takes no derivative compiles the same program as with `jax.lax`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxprice.core.numerics import write_rows, zeros_like_shapes

T = TypeVar("T")

# Past either, only every sqrt(n)-th carry is kept, and those between are computed again.
_MOST_CHECKPOINTS, _MOST_KEPT_VALUES = 1024, 2**24
_FEW_STEPS = 8


def for_loop(first: Any, last: Any, body: Callable[[Array, T], T], carry: T, *, most: int) -> T:
    """`jax.lax.fori_loop` with an int32 counter. `last - first` must not exceed `most`."""
    first, last = jnp.asarray(first, jnp.int32), jnp.asarray(last, jnp.int32)

    def advance(counted: tuple[Array, T]) -> tuple[Array, T]:
        return counted[0] + 1, body(*counted)

    return while_loop(lambda counted: counted[0] < last, advance, (first, carry), most=most)[1]


def while_loop(unfinished: Callable[[T], Array], body: Callable[[T], T], carry: T, *, most: int) -> T:
    """`jax.lax.while_loop`, for a loop that is known to end within `most` steps."""
    body = jax.jit(body)  # traced once, however often it is called below
    carry = _settled(body, carry)
    # A custom derivative sees only its arguments, so what the functions close over must become some.
    functions = tuple(eqx.filter_closure_convert(function, carry) for function in (unfinished, body))
    return _loop(*functions, carry, most=max(most, 1))


def _settled(body: Callable[[T], T], carry: T) -> T:
    """`carry` as arrays, with each weak type made the one that `body` returns."""

    def settle(leaf: Array, after: Any) -> Array:
        return leaf.astype(after.dtype) if jax.typeof(leaf).weak_type else leaf

    carry = jax.tree.map(jnp.asarray, carry)
    if any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(carry)):
        return jax.tree.map(settle, carry, jax.eval_shape(body, carry))
    return carry


@eqx.filter_custom_jvp
def _loop(unfinished: Any, body: Any, carry: Any, *, most: int) -> Any:
    return jax.lax.while_loop(lambda carry: unfinished(carry), lambda carry: body(carry), carry)


@_loop.def_jvp
def _loop_jvp(primals: Any, tangents: Any, *, most: int) -> Any:
    return eqx.filter_jvp(functools.partial(_scans, most=most), primals, tangents)


def _scans(unfinished: Any, body: Any, carry: Any, *, most: int) -> Any:
    def repeat(step: Callable[[Any], Any], count: int, carry: Any) -> Any:
        def guarded(carry: Any) -> Any:
            return jax.lax.cond(unfinished(carry), lambda carry: step(carry), lambda carry: carry, carry)

        if count == 1:
            return guarded(carry)
        recomputed = jax.checkpoint(guarded, prevent_cse=False)
        return jax.lax.scan(lambda carry, _: (recomputed(carry), None), carry, length=count)[0]

    if _keeps_every_carry(carry, most):
        return repeat(body, most, carry)
    inner = math.isqrt(most)
    return repeat(functools.partial(repeat, body, inner), -(-most // inner), carry)


def _keeps_every_carry(carry: Any, steps: int) -> bool:
    kept = steps * sum(leaf.size for leaf in jax.tree.leaves(carry))
    return steps <= _FEW_STEPS or (steps <= _MOST_CHECKPOINTS and kept <= _MOST_KEPT_VALUES)


def scan_rows(
    body: Callable[[T, Any], tuple[T, Any]], carry: T, rows: Any, count: Array, *, burst: int = 1
) -> tuple[T, Any]:
    """`jax.lax.scan` over the first `count` of `rows`; the outputs of the others are zero.

    A row and its output keep their leading axis, of length 1. A GPU asks the host before each step of a loop
    of unknown length, so there the rows should come in fixed `burst`s.
    """
    body, first = jax.jit(body), jax.tree.map(lambda column: column[:1], rows)
    carry = _settled(lambda carry: body(carry, first)[0], carry)
    return _rows_loop(eqx.filter_closure_convert(body, carry, first), carry, rows, count, burst=burst)


@eqx.filter_custom_jvp
def _rows_loop(body: Any, carry: Any, rows: Any, count: Array, *, burst: int) -> Any:
    def row_at(at: Array) -> Any:
        return jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, at, 1, allow_negative_indices=False), rows
        )

    def advance(at: Array, both: Any) -> Any:
        carry, output = body(both[0], row_at(at))
        return carry, jax.tree.map(lambda column, new: write_rows(column, new, at, 0), both[1], output)

    def advance_many(number: Array, both: Any) -> Any:
        places = number * burst + jnp.arange(burst, dtype=jnp.int32)
        return jax.lax.scan(lambda both, at: (advance(at, both), None), both, places)[0]

    zero, length = jnp.int32(0), len(jax.tree.leaves(rows)[0])
    blank = zeros_like_shapes(jax.eval_shape(lambda: body(carry, row_at(zero))[1]))
    both = carry, jax.tree.map(lambda one: jnp.broadcast_to(one, (length, *one.shape[1:])), blank)
    if burst == 1:
        return jax.lax.fori_loop(zero, count, advance, both)
    both = jax.lax.fori_loop(zero, count // burst, advance_many, both)
    return jax.lax.fori_loop(count - count % burst, count, advance, both)


@_rows_loop.def_jvp
def _rows_loop_jvp(primals: Any, tangents: Any, *, burst: int) -> Any:
    return eqx.filter_jvp(_stacking_scans, primals, tangents)


def _stacking_scans(body: Any, carry: Any, rows: Any, count: Array) -> Any:
    """The outputs are stacked. In the carry, every step would keep a copy of them all."""

    def step(carry: Any, numbered: Any) -> Any:
        at, row = numbered
        blank = zeros_like_shapes(jax.eval_shape(lambda: body(carry, row)[1]))
        return jax.lax.cond(at[0] < count, lambda: body(carry, row), lambda: (carry, blank))

    def in_parts(step: Any, size: int, carry: Any, rows: Any) -> Any:
        parts = jax.tree.map(lambda x: x.reshape(len(x) // size, size, *x.shape[1:]), rows)
        carry, outputs = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), carry, parts)
        # jax 0.10 cannot reverse a scan with an output that is left unused. The barrier uses them all.
        carry, outputs = jax.lax.optimization_barrier((carry, outputs))
        return carry, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), outputs)

    length = len(jax.tree.leaves(rows)[0])
    numbered = jnp.arange(length, dtype=jnp.int32), rows
    if _keeps_every_carry(carry, length):
        return in_parts(step, 1, carry, numbered)
    inner = max(size for size in range(1, math.isqrt(length) + 1) if length % size == 0)
    return in_parts(functools.partial(in_parts, step, 1), inner, carry, numbered)
