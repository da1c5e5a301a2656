"""The base of policies, markets and laws: checked fields, and copies with changes."""

import dataclasses
import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import equinox as eqx
import jax
import numpy as np

from jaxprice.core import checks
from jaxprice.core.errors import InputError, require_known

# A scalar leaf. It is given as any real number and held as an array, or a tracer.
Constant: TypeAlias = Annotated[Any, "one number"]
T = TypeVar("T")
_ONE_NUMBER = (Constant, float, float | None, "float", "float | None")


def constant(default: Any = dataclasses.MISSING, **limits: Any) -> Any:
    """Declare a real hyperparameter, held in array leaves: a new value compiles nothing.

    It is one number if its default is, or if it is annotated `float`. Otherwise it may be an array, an
    Equinox module or any pytree of them. The limits `above`, `at_least` and `at_most` hold for every entry.
    A default of None makes the field optional.
    """

    def check(name: str, value: Any) -> Any:
        if isinstance(default, numbers.Real) or field.type in _ONE_NUMBER:
            return checks.number(name, value, **limits)
        return _real_tree(name, value, limits)

    field = _checked_field(default, check, static=False, limits=limits)
    return field


def _real_tree(name: str, value: Any, limits: dict[str, float]) -> Any:
    """Nested lists of numbers become one array. In a module, only real arrays are touched."""

    def is_whole(node: Any) -> bool:
        plain = isinstance(node, list | tuple) and not hasattr(node, "_fields")
        return isinstance(node, eqx.Module) or (plain and all(map(_is_bare_number, jax.tree.leaves(node))))

    def convert(part: Any) -> Any:
        if isinstance(part, eqx.Module):
            return jax.tree.map(lambda leaf: convert(leaf) if eqx.is_inexact_array(leaf) else leaf, part)
        found = checks.array(name, part, None)
        if not checks.is_traced(found) and found.size:
            for entry in (found.min(), found.max()):
                checks.number(name, entry, **limits)
        return found

    return convert(value) if value is None else jax.tree.map(convert, value, is_leaf=is_whole)


def _is_bare_number(leaf: Any) -> bool:
    return isinstance(leaf, numbers.Real) or (checks.is_traced(leaf) and not leaf.ndim)


def setting(default: Any = dataclasses.MISSING, kind: Any = None, **limits: float) -> Any:
    """Declare a static field, one that fixes a shape or the schedule: a new value recompiles.

    `kind` is bool, int, float or a tuple of the allowed strings; it defaults to the default's type.
    """
    kind = type(default) if kind is None else kind
    if isinstance(kind, tuple):
        return _checked_field(default, functools.partial(_choice, choices=kind), static=True)
    kinds: dict[type, Callable[..., Any]] = {bool: checks.flag, int: checks.whole, float: checks.fixed_number}
    if kind not in kinds:
        raise InputError("a setting needs a kind: bool, int, float or a tuple of the allowed strings")
    return _checked_field(default, functools.partial(kinds[kind], **limits), static=True)


def limits_of(component: Any, name: str) -> dict[str, float]:
    """The limits that `constant` declared for a field."""
    found = (field for field in dataclasses.fields(component) if field.name == name)
    return next((field.metadata.get("limits", {}) for field in found), {})


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    require_known(name, value, choices)
    return value


def _checked_field(default: Any, check: Callable[[str, Any], Any], static: bool, **metadata: Any) -> Any:
    def convert(value: Any) -> Any:
        if value is None and default is None:
            return None
        return check(field.name, value)  # the dataclass names the field after this is declared

    # A dataclass takes no array or list as a default.
    plain = default is dataclasses.MISSING or default is None or isinstance(default, numbers.Real | str)
    given: Any = {"default": default} if plain else {"default_factory": lambda: default}
    field = eqx.field(**given, converter=convert, static=static, metadata=metadata)
    return field


class Component(eqx.Module):
    """An immutable pytree whose constructor's arguments can be read back as attributes."""

    family: ClassVar[str] = "component"
    # A built-in class raises its revision when its results change, which sets stored ones apart.
    _revision: ClassVar[int] = 1
    # Fields added since the first release, each with the value at which nothing changes.
    _neutral: ClassVar[dict[str, Any]] = {}

    def parameters(self) -> dict[str, Any]:
        """The arguments that would build this object again."""
        return {name: getattr(self, name) for name in parameter_names(type(self))}

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed, checked as the constructor checks them."""
        return build(type(self), self.parameters() | changes, type(self).__name__)


def at_neutral_value(component: Any, name: str) -> bool:
    """Whether ids and stored files leave this field out, and so stay as they were before it existed."""
    is_component = issubclass(component if isinstance(component, type) else type(component), Component)
    if not is_component or name not in component._neutral:
        return False
    value, neutral = getattr(component, name, component._neutral[name]), component._neutral[name]
    return value is neutral or bool((isinstance(value, tuple) or np.ndim(value) == 0) and value == neutral)


def is_built_in(cls: type) -> bool:
    return issubclass(cls, Component) and cls.__module__.startswith("jaxprice.")


def overridden(value: Any, *methods: str) -> str | None:
    """The first of these methods that comes from a user's class, as "Class.method"."""
    for name in methods:
        owner = next(cls for cls in type(value).__mro__ if name in vars(cls))
        if not owner.__module__.startswith("jaxprice."):
            return f"{owner.__name__}.{name}"
    return None


def _signature(cls: type) -> list[inspect.Parameter]:
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = list(inspect.signature(cls.__init__).parameters.values())  # type: ignore[misc]
    return [parameter for parameter in parameters[1:] if parameter.kind in named]


def parameter_names(cls: type) -> list[str]:
    return [parameter.name for parameter in _signature(cls)]


def build(cls: type[T], arguments: Mapping[str, Any], label: str) -> T:
    """`cls(**arguments)`, with a one-line error for an unknown or a missing argument."""
    for name in arguments:
        require_known(f"{label} option", name, parameter_names(cls))
    for parameter in _signature(cls):
        if parameter.default is parameter.empty and parameter.name not in arguments:
            raise InputError(f"{label} needs the option {parameter.name!r}")
    return cls(**arguments)
