"""Checks that turn a user's values into numbers and arrays.

Concrete values become float64 NumPy arrays: they start no JAX back end, and take the precision of the
program that they enter. Traced values pass through with only their shape checked.
"""

import operator
import reprlib
from typing import Any

import jax
import numpy as np

from jaxprice.core.errors import InputError

_LONGEST_RANGE = 10**8  # a longer one would fill the memory before it could be checked
_SHAPES = {
    None: "a number, an array or a module",
    0: "a number",
    1: "a list of numbers",
    2: "a table of numbers with shape (n, d)",
}


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _brief(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())


def array(name: str, value: Any, ndim: int | None) -> Any:
    """`value` as a finite array with `ndim` axes, or with any number of them."""
    converted: Any
    if is_traced(value):
        converted = jax.numpy.asarray(value, float)
    else:
        try:
            if value is None or isinstance(value, str | bytes | bool):
                raise TypeError
            if isinstance(value, range) and (ndim == 0 or len(value) > _LONGEST_RANGE):
                raise ValueError
            converted = np.array(value, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} must be {_SHAPES[ndim]}, got {_brief(value)}") from None
        if not np.isfinite(converted).all():
            raise InputError(f"{name} must be finite, but holds NaN or infinity")
    if ndim not in (None, converted.ndim):
        raise InputError(f"{name} must be {_SHAPES[ndim]}, got shape {converted.shape}")
    return converted


def number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Any:
    """`value` as a finite scalar array within the limits."""
    converted = array(name, value, 0)
    if is_traced(converted):
        return converted
    for words, limit, holds in (
        ("above", above, operator.gt),
        ("at least", at_least, operator.ge),
        ("at most", at_most, operator.le),
    ):
        if limit is not None and not holds(converted, limit):
            raise InputError(f"{name} must be {words} {limit:,.12g}, got {float(converted):,.12g}")
    return converted


def fixed_number(name: str, value: Any, **limits: float | None) -> float:
    """`value` as a Python float, for what fixes a shape or a table and so cannot be traced."""
    if is_traced(value):
        raise InputError(f"{name} fixes a shape or a schedule, so it cannot be traced or differentiated")
    return float(number(name, value, **limits))


def whole(name: str, value: Any, *, at_least: float | None = 1, at_most: float | None = None) -> int:
    """`value` as an int; 1e6 counts as one."""
    converted = fixed_number(name, value, at_least=at_least, at_most=at_most)
    if not converted.is_integer():
        raise InputError(f"{name} must be a whole number, got {converted:g}")
    return int(converted)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, got {_brief(value)}")
    return bool(value)


def instance(name: str, value: Any, cls: type, example: str) -> Any:
    if not isinstance(value, cls):
        raise InputError(f"{name} must be a {cls.__name__}, such as {example}; got {_brief(value)}")
    return value
