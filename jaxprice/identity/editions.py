"""Keeping JAX's caches from outliving an edit to the user's code.

JAX knows a function by its identity, and would reuse its trace after a global that it reads has changed.
Whatever holds the user's code is therefore traced under an edition, which is part of the key of every cache.
"""

import contextlib
import contextvars
import functools
import gc
import uuid
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.identity.ownership import is_ours
from jaxprice.identity.reach import reached_arrays

_in_jax = jax.make_user_context(None)
_edition: contextvars.ContextVar[str | None] = contextvars.ContextVar("edition", default=None)
_PLAIN = (type(None), bool, int, float, str, bytes, np.dtype, jax.ShapeDtypeStruct, jax.Device)


def holds_users_code(value: Any) -> bool:
    """Whether anything in `value` is more than numbers, containers and our own classes and functions."""
    if isinstance(value, _PLAIN) or eqx.is_array(value):
        return False
    if isinstance(value, FunctionType):
        return not is_ours(value.__globals__.get("__name__")) or bool(value.__closure__)
    if not (type(value) in (tuple, list, dict, frozenset) or is_ours(type(value).__module__)):
        return True
    if isinstance(value, tuple | list | frozenset):
        return any(map(holds_users_code, value))
    return any(map(holds_users_code, (value if isinstance(value, dict) else vars(value)).values()))


@contextlib.contextmanager
def one_edition(name: str | None = None) -> Iterator[None]:
    """The user's code does not change within this block, or this decorated function, so traces are reused.

    Blocks with one `name` share their traces as well. Outside any block, every use traces afresh.
    """
    before = _edition.set(name or uuid.uuid4().hex)
    try:
        yield
    finally:
        _edition.reset(before)


def tracing_this_edition(code: Hashable) -> Any:
    """A context in which JAX reuses no trace of another edition, not even of the user's own `jit`."""
    edition = _edition.get() or uuid.uuid4().hex
    _forget_stale_conversions(edition, code)
    return _in_jax(edition)


@functools.lru_cache(maxsize=16)
def _forget_stale_conversions(edition: str, code: Hashable) -> None:
    """JAX keeps its 32-bit copy of a NumPy array while any trace holds it, despite edits in place."""
    if not (stale := list(filter(_is_stale, reached_arrays(code)))):
        return
    jax.clear_caches()
    gc.collect()
    for array in filter(_is_stale, stale):
        raise InputError(
            f"your code reads an array of shape {array.shape} that was edited in place, and JAX still holds "
            "its old values; assign a new array instead"
        )


def _is_stale(array: np.ndarray) -> bool:
    dtype = jax.dtypes.canonicalize_dtype(array.dtype) if array.dtype.kind in "iufc" else array.dtype
    if dtype == array.dtype:
        return False
    traced = jax.make_jaxpr(lambda: array)()
    (seen,) = jax.core.eval_jaxpr(traced.jaxpr, traced.consts)
    with np.errstate(all="ignore"):
        return not np.array_equal(seen, array.astype(dtype), equal_nan=True)
