"""Keeping JAX's caches from outliving an edit to the user's code.

JAX knows a function by its identity, and would reuse its trace after a global that it reads has changed.
Whatever holds the user's code is therefore traced under an edition, which is part of the key of every cache.
"""

import contextlib
import contextvars
import functools
import uuid
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

import equinox as eqx
import jax
import numpy as np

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
    _renew_conversions(edition, code)
    return _in_jax(edition)


@functools.lru_cache(maxsize=16)
def _renew_conversions(edition: str, code: Hashable) -> None:
    """JAX keeps its 32-bit copy of a NumPy array while any trace holds it, despite edits in place."""
    for array in reached_arrays(code):
        if array.dtype.kind in "iufc" and array.dtype != jax.dtypes.canonicalize_dtype(array.dtype):
            traced = jax.make_jaxpr(lambda array=array: array)()
            for copy in traced.consts or [traced.jaxpr.outvars[0].val]:
                if isinstance(copy, np.ndarray) and copy.flags.writeable:
                    with np.errstate(all="ignore"):
                        copy[...] = array
