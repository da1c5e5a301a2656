"""Components as plain JSON values and back, for every file that stores a policy or a market.

A component is `{"class": ..., "parameters": {...}}`. Ours are named `family.Class`, which survives a
move between modules; a user's class or function is named `module:name`.
"""

import dataclasses
import inspect
import pkgutil
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxprice.core.component import Component, at_neutral_value, build, is_built_in, parameter_names
from jaxprice.core.errors import InputError, require_known
from jaxprice.core.tree_encoding import decode_tree, encode_tree, library_function

_RIVALS = ("antitonic", "dip", "exucb", "fan", "ilpr", "piloted_ucb", "rmlp", "vape", "wang_chen")
# Paths that a stored file or a study may name, from release 0.1.
_MOVED = {f"jaxprice.policies.{name}": f"jaxprice.policies.published.{name}" for name in _RIVALS}


def encode(value: Any, exact: bool = True) -> Any:
    """`value` as dicts, lists, strings, numbers, booleans and None.

    Without `exact`, a module's arrays are all plain lists, which suits a digest and not `decode`.
    """
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if eqx.is_array(value):
        return np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return [encode(item, exact) for item in value]
    if isinstance(value, dict):
        return {"mapping": {name: encode(item, exact) for name, item in value.items()}}
    if isinstance(value, eqx.Module):
        return _encode_module(value, exact)
    if callable(value) and (found := library_function(value)):
        return found
    if inspect.isfunction(value):
        return {"function": _import_path(value)}
    raise InputError(f"cannot store a value of type {type(value).__name__}")


def _encode_module(module: eqx.Module, exact: bool) -> Any:
    cls, names = type(module), parameter_names(type(module))
    fields = {field.name: field for field in dataclasses.fields(module)}
    # The constructor would make these afresh, and lose what training did to them.
    made = [getattr(module, name) for name in fields if name not in names and not name.startswith("_")]
    loses = exact and not is_built_in(cls) and any(map(eqx.is_inexact_array, jax.tree.leaves(made)))
    if loses or not all(hasattr(module, name) for name in names):
        return encode_tree(module, encode, _import_path)

    def parameter(name: str) -> Any:
        value, declared = getattr(module, name), name in fields and "limits" in fields[name].metadata
        # `constant` and our own constructors make a list an array again; nothing else would.
        restored = (eqx.is_array(value) and (declared or not value.ndim)) or (
            is_built_in(cls) and not declared
        )
        if (
            restored
            or not exact
            or isinstance(value, Component)
            or not any(map(eqx.is_array, jax.tree.leaves(value)))
        ):
            return encode(value, exact)
        return encode_tree(value, encode, _import_path)

    parameters = {name: parameter(name) for name in names if not at_neutral_value(module, name)}
    return {"class": _class_name(cls), "parameters": parameters}


def decode(value: Any) -> Any:
    """The inverse of `encode`, but plain arrays and tuples reach constructors as lists.

    It knows those of our classes that have been imported.
    """
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"mapping": dict(items)}:
            return {name: decode(item) for name, item in items.items()}
        case {"function": str(path)}:
            return import_object(path)
        case {"class": str(name), "parameters": dict(parameters)}:
            return build(_find_class(name), {key: decode(item) for key, item in parameters.items()}, name)
    return decode_tree(value, decode, import_object)


def import_object(path: str) -> Any:
    """The object that `module:name` names."""
    module, _, name = path.partition(":")
    try:
        return pkgutil.resolve_name(f"{_MOVED.get(module, module)}:{name}")
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot import {path!r}: {error}") from None


def _import_path(named: Any) -> str:
    return f"{named.__module__}:{named.__qualname__}"


def _class_name(cls: Any) -> str:
    return f"{cls.family}.{cls.__name__}" if is_built_in(cls) else _import_path(cls)


def _descendants(cls: type[Any]) -> Iterator[type]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)


def _find_class(name: str) -> type:
    if ":" in name:
        found = import_object(name)
        if not (isinstance(found, type) and issubclass(found, eqx.Module)):
            raise InputError(f"{name!r} is not a policy, market or law class")
        return found
    ours = {_class_name(cls): cls for cls in _descendants(Component) if is_built_in(cls)}
    require_known("stored class", name, ours)
    return ours[name]
