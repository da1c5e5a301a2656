"""All the code and data that a Python object can reach, for what JAX cannot trace. Imports no JAX."""

import contextlib
import dis
import functools
import importlib
import importlib.util
import random
import sys
from bisect import bisect_left
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from jaxprice.core.digests import digest
from jaxprice.identity.ownership import is_users_file, is_users_module

# Their state moves with every draw.
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def reached(value: Any, package: str = "") -> dict[str, str]:
    """A digest of each function, and of each variable that these name, under its own name.

    It follows the user's modules, and those of `package`. Other libraries' code counts by name.
    """
    walk = _Walk(package)
    walk.note("its arguments", walk.describe(value))
    return {name: digest(parts) for name, parts in walk.parts.items()}


def reached_arrays(value: Any) -> list[np.ndarray]:
    walk = _Walk("")
    with contextlib.suppress(RecursionError):
        walk.describe(value)
    return [found for _, found in walk.objects.values() if type(found) is np.ndarray]


def imported_by(function: FunctionType) -> list[ModuleType]:
    """The user's modules that the function's body imports, which it loads if need be."""
    found = []
    package = function.__globals__.get("__package__")
    for name in _read(function.__code__)[2]:
        with contextlib.suppress(ImportError, ValueError):
            absolute = importlib.util.resolve_name(name, package)
            if _is_users_package(top := absolute.partition(".")[0]):
                found += [importlib.import_module(absolute), sys.modules[top]]
    return found


def _is_users_package(name: str) -> bool:
    if name in sys.modules:
        return is_users_module(name)
    spec = importlib.util.find_spec(name)  # an installed one may take seconds to import
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return bool(place) and name not in sys.stdlib_module_names and is_users_file(str(place))


@functools.lru_cache(maxsize=4096)
def _read(code: CodeType) -> tuple[list[Any], list[str], list[str]]:
    """Its instructions, which no comment, docstring or layout changes, and the globals and modules named."""
    body: list[Any] = [code.co_varnames]
    names, imports = set[str](), set[str]()
    for inner in _nested(code):
        # Layout adds steps that do nothing, so jumps are counted in the others.
        steps = [step for step in dis.get_instructions(inner) if step.opname not in ("NOP", "EXTENDED_ARG")]
        offsets = [step.offset for step in steps]
        for at, step in enumerate(steps):
            value: Any = bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else step.argval
            value = sorted(map(repr, value)) if isinstance(value, frozenset) else value
            body.append([step.opname, value.co_name if isinstance(value, CodeType) else repr(value)])
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(value)
            elif step.opname == "IMPORT_NAME":  # a name that is taken from a module may be one too
                module, taken = "." * steps[at - 2].argval + value, steps[at - 1].argval or ()
                imports |= {module, *(f"{module}{'.' * bool(value)}{name}" for name in taken)}
        guarded = getattr(dis.Bytecode(inner), "exception_entries", ())  # `try` is no instruction
        body.append([(bisect_left(offsets, one.start), bisect_left(offsets, one.end)) for one in guarded])
    return body, sorted(names), sorted(imports)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class _Walk:
    def __init__(self, package: str) -> None:
        self.package = package
        self.parts: dict[str, list[Any]] = {}
        # Each is kept alive, so that its id stays its own.
        self.definitions: dict[int, Any] = {}
        self.objects: dict[int, tuple[str, Any]] = {}

    def note(self, name: str, described: Any) -> None:
        self.parts.setdefault(name, []).append(described)

    def follows(self, module: str | None) -> bool:
        return is_users_module(module) or (module or "").partition(".")[0] == self.package

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if type(value) is tuple:
            return [self.describe(item) for item in value]
        if isinstance(value, type | FunctionType | ModuleType):
            # A class that is sent to another process loses its qualified name.
            name = value.__qualname__ if isinstance(value, FunctionType) else value.__name__
            if id(value) not in self.definitions:
                self.definitions[id(value)] = value
                self._definition(name, value)
            return name
        if id(value) not in self.objects:
            self.objects[id(value)] = "itself", value  # if it is reached from within
            self.objects[id(value)] = digest([self.describe(type(value)), self._contents(value)]), value
        return self.objects[id(value)][0]

    def _contents(self, value: Any) -> Any:
        if isinstance(value, _GENERATORS):
            return None
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, digest(value.tobytes())]
        if type(value) in (dict, MappingProxyType):
            return [self.describe(item) for item in value.items() if item[0] != "__doc__"]
        if type(value) is list:
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return [self.describe(item) for item in sorted(value, key=repr)]
        if isinstance(value, property | functools.cached_property):
            return self.describe((value.fget, value.fset) if isinstance(value, property) else value.func)
        if (callable(value) or isinstance(value, classmethod)) and hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__)  # jit, lru_cache, staticmethod
        try:
            recipe = value.__reduce_ex__(4)  # how `copy` and `pickle` see into any object
        except Exception:  # a lock, an open file
            return self.describe(getattr(value, "__dict__", None))
        if isinstance(recipe, str):
            return recipe
        return self.describe((*recipe[:3], *(tuple(items or ()) for items in recipe[3:5])))

    def _definition(self, name: str, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._function(name, value)
        elif isinstance(value, ModuleType) and self.follows(name):
            self._variables("", vars(value))
        elif isinstance(value, type) and self.follows(value.__module__):
            self.note(f"the bases of {name}", self.describe(value.__bases__))
            self._variables(f"{name}.", vars(value))

    def _variables(self, prefix: str, variables: Any) -> None:
        for name, value in sorted(variables.items()):
            if isinstance(value, FunctionType) or not (name.startswith("__") and name.endswith("__")):
                self.note(f"the value of {prefix}{name}", self.describe(value))

    def _function(self, name: str, function: FunctionType) -> None:
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # an empty cell
                cells.append(cell.cell_contents)
        if not self.follows(function.__globals__.get("__name__")):
            if cells:  # a library's closure, such as an optimiser's, holds the user's numbers
                self.note(f"the values in {name}", self.describe(tuple(cells)))
            return
        (body, names, _), space = _read(function.__code__), function.__globals__
        held = *cells, function.__defaults__, function.__kwdefaults__, vars(function)
        self.note(f"the code of {name}", [body, self.describe((*held, *imported_by(function)))])
        self._variables("", {key: space[key] for key in names if key in space})
