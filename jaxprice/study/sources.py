"""What a policy's or a market's source names: a built-in, an import path, or a saved file."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from jaxprice import markets, policies
from jaxprice.core.encoding import import_object
from jaxprice.core.errors import InputError


def find(kind: str, source: Any, base: Path) -> Any:
    """A "policy" or a "market", or whatever makes one. Files and modules are looked for in `base` first."""
    registry: Any = markets if kind == "market" else policies
    if not isinstance(source, str):
        return source
    if source in registry.names():
        return functools.partial(registry.get, source)
    if (head := source.partition(":")[0]) in registry.names() and not locate(f"{head}.py", base):
        raise InputError(f"expected {head}:key=value,..., got {source!r}")
    if path := locate(source, base):
        return _read(kind, path)
    if ":" in source:
        return imported(source, base)
    if "/" in source or Path(source).suffix:
        raise InputError(f"there is no {kind} file {source!r}")
    return registry.get(source)  # refuses, with the nearest name


def _read(kind: str, path: Path) -> Any:
    """Each reader is slow to import, so only the one that is needed is."""
    if kind == "market":
        from jaxprice.logs import load_market

        return load_market(path)
    from jaxprice.tuning.storage import load_policy

    return load_policy(path)


def locate(name: str, base: Path) -> Path | None:
    return next((path for path in (base / name, Path(name)) if path.is_file()), None)


def imported(source: str, base: Path) -> Any:
    """The object at `module:name` or `folder/file.py:name`."""
    module, _, name = source.rpartition(":")
    if module.endswith(".py"):
        path = locate(module, base)
        if path is None:
            raise InputError(f"there is no file {module!r}")
        base, module = path.parent, path.stem
    if str(base.resolve()) not in sys.path:
        sys.path.append(str(base.resolve()))
    importlib.invalidate_caches()
    try:
        found = import_object(f"{module}:{name}")
    except SyntaxError as error:
        raise InputError(f"cannot import {source!r}: {error}") from None
    own, loaded = base / f"{module}.py", getattr(sys.modules[module], "__file__", None)
    if own.is_file() and not (loaded and Path(loaded).resolve() == own.resolve()):
        raise InputError(f"{own} is hidden by another module named {module!r}; rename it")
    return found
