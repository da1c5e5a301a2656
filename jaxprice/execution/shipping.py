"""Sending the user's code to another process as it is now, and not as its files have it. Imports no JAX."""

import contextlib
import functools
import io
import marshal
import pickle
import pkgutil
import random
import sys
import threading
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from jaxprice.identity.ownership import is_users_module
from jaxprice.identity.reach import imported_by, reached

_ABOUT = ("__file__", "__package__", "__path__")
_REGISTRY = threading.Lock()  # cloudpickle has one for the process
_CACHED = type(functools.cache(int))


def pack(value: Any, by_value: Callable[[str], bool]) -> bytes:
    """`value`, with the functions, classes and variables that it reaches in the user's modules `by_value`.

    The other process imports the rest.
    """
    content = io.BytesIO()
    packer = _Packer(content, lambda name: is_users_module(name) and by_value(name or "__main__"))
    with _REGISTRY, contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            is_own = isinstance(module, ModuleType) and vars(module).get("__name__") == name
            if is_own and packer.copies(name) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        packer.dump(value)
        for module in packer.imported:  # it grows
            packer.dump(module)
    return content.getvalue()


def unpack(packed: bytes) -> Any:
    """A new copy. Its modules take their places in `sys.modules`, so this is for worker processes."""
    content = io.BytesIO(packed)
    reader = pickle.Unpickler(content)
    value = reader.load()
    while content.tell() < len(packed):
        reader.load()
    return value


def arrive(packed: bytes, described: bool) -> dict[str, str] | None:
    """Unpack it, and perhaps describe all that it reaches here."""
    value = unpack(packed)
    return reached(value) if described else None


class _Globals:
    """Unpickles as the module's own dictionary, so that its functions see what others assign to it."""

    def __init__(self, blank: "_Blank") -> None:
        self.blank = blank

    def __reduce__(self) -> Any:
        return vars, (self.blank,)


class _Blank:
    def __init__(self, space: dict[str, Any]) -> None:
        self.space = space

    def __reduce__(self) -> Any:
        return _blank, (
            self.space.get("__name__"),
            {key: self.space[key] for key in _ABOUT if key in self.space},
        )


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, copies: Callable[[str | None], bool]) -> None:
        super().__init__(file)
        self.copies = copies
        self.imported: list[ModuleType] = []

    def _globals(self, space: dict[str, Any]) -> _Globals:
        return self.globals_ref.setdefault(id(space), _Globals(_Blank(space)))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _CACHED) and (self.copies(value.__module__) or not _is_named(value)):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if value is _numpys_generator():
            return _numpys_generator, ()
        if value is _pythons_generator():
            return _pythons_generator, ()
        if isinstance(value, ModuleType) and self.copies(value.__name__):
            named = {key: item for key, item in vars(value).items() if not key.startswith("__")}
            return _installed, (self._globals(vars(value)).blank,), named
        if isinstance(value, FunctionType) and self.copies(value.__globals__.get("__name__")):
            self._globals(value.__globals__)
            self.imported += [module for module in imported_by(value) if self.copies(module.__name__)]
        return super().reducer_override(value)


def _is_named(function: Any) -> bool:
    """A cache takes the name of the function that it wraps, and would be sent by that."""
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        return pkgutil.resolve_name(f"{function.__module__}:{function.__qualname__}") is function
    return False


def _blank(name: str | None, about: dict[str, Any]) -> ModuleType:
    module = ModuleType(name or "__main__")
    vars(module).update(about)
    return module


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _installed(module: ModuleType) -> ModuleType:
    sys.modules[module.__name__] = module
    return module


def _numpys_generator() -> Any:
    """A SciPy law holds it, and a copy would not be seeded for each replication."""
    return np.random.rand.__self__  # type: ignore[attr-defined]


def _pythons_generator() -> Any:
    return random.random.__self__  # type: ignore[attr-defined]
