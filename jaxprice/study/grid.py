"""A study's market and policy entries, and the grids that their lists span."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.policies.python import PythonPolicy
from jaxprice.study import making, spelling

MOST_CELLS = 20_000
_VECTORS = {"market": ("theta", "menu", "eta", "knots", "survival"), "policy": ("theta",)}


class Point(NamedTuple):
    """One point of an entry's grid. `names` are what a policy's `markets` may call it."""

    label: str
    source: Any
    options: dict[str, Any]
    names: frozenset[str]
    markets: tuple[str, ...] | None


def as_list(name: str, value: Any) -> list[Any]:
    """A non-empty list, where one value may stand for it."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, range) and len(value) > MOST_CELLS:
        raise InputError(f"{name} has {len(value):,} values, over the limit of {MOST_CELLS:,} cells")
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"{name} is an empty list")
    return values


def text(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()) or "Cc" in map(unicodedata.category, value):
        raise InputError(f"{name} must be one line of text, got {value!r}")
    return value.strip()


def _label(name: str, value: Any) -> str:
    """Labels that look alike are alike, however their accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", text(name, value)).split())


def slug(name: str) -> str:
    """`name` as something safe for a file or a job."""
    return re.sub(r"[^\w]+", "-", name, flags=re.ASCII).strip("-")[:60] or "study"


class Entry:
    """A market or policy as a study gives it: a `name:key=value` text, a table, or the object itself."""

    def __init__(self, kind: str, given: Any) -> None:
        table = dict(given) if isinstance(given, Mapping) else {"name": given}
        if "name" not in table:
            raise InputError(f"a {kind} needs the key 'name', but has only {list(table)}")
        self.kind, self.source = kind, table.pop("name")
        self.label = _label(f"a {kind}'s label", table.pop("label")) if "label" in table else None
        self.markets = None
        if kind == "policy" and "markets" in table:
            self.markets = tuple(_label("markets", name) for name in as_list("markets", table.pop("markets")))
        if isinstance(self.source, str):
            self.source, inline = spelling.parse(text(f"a {kind}'s name", self.source))
            if twice := sorted(inline.keys() & table.keys()):
                raise InputError(f"{twice[0]} is given twice for the {kind} {self.source!r}")
            self.name, table = self.source, inline | table
        elif isinstance(self.source, int | float | list | Mapping | None):
            raise InputError(f"a {kind}'s name must be text, got {self.source!r}")
        elif isinstance(self.source, PythonPolicy):
            self.name = self.source.name
        else:
            self.name = getattr(self.source, "__name__", type(self.source).__name__)
        self.axes = {key: _axis(kind, key, value) for key, value in table.items()}

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def points(self) -> Iterator[Point]:
        shown = [key for key, values in self.axes.items() if self.label is None or len(values) > 1]
        for values in itertools.product(*self.axes.values()):
            options = dict(zip(self.axes, values, strict=True))
            spelled = ",".join(f"{key}={_spell(options[key])}" for key in shown)
            label = (self.label or self.name) + (f":{spelled}" if spelled else "")
            yield Point(
                label, self.source, options, frozenset({label, self.label or self.name}), self.markets
            )


def _axis(kind: str, key: str, value: Any) -> list[Any]:
    """The values that an option takes. A list is a grid, but a list of numbers for a vector is one value."""
    is_vector = key in _VECTORS[kind] and not (
        isinstance(value, list | tuple) and any(map(np.iterable, value))
    )
    return [value] if is_vector else as_list(key, value)


def _spell(value: Any) -> str:
    return (
        value["from"]
        if isinstance(value, Mapping) and making.is_from_market(value)
        else spelling.spell(value)
    )
