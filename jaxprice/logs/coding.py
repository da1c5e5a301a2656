"""From a table's columns to contexts: numbers stay, and a text column becomes dummies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxprice.core.errors import InputError, require_known
from jaxprice.logs import limits, spelling
from jaxprice.logs.columns import Column
from jaxprice.logs.tables import Table


class Feature(NamedTuple):
    """A column. One of text has `levels`: the first is the reference, and each other gets a dummy."""

    column: str
    levels: tuple[str, ...] | None = None

    @property
    def names(self) -> list[str]:
        return [self.column] if self.levels is None else [f"{self.column}={to}" for to in self.levels[1:]]


Coding = tuple[Feature, ...]


def feature_names(coding: Coding) -> list[str]:
    return [name for feature in coding for name in feature.names]


def locate(table: Table, name: str) -> int:
    """The position of the column `name`: exact, or else apart from letter case and spacing."""
    exact = [at for at, other in enumerate(table.names) if other == name]
    key = spelling.name_key(name)
    found = exact or [at for at, other in enumerate(table.names) if spelling.name_key(other) == key]
    if not found:
        require_known("column", name, [other for other in table.names[:50] if other.isprintable() and other])
    if len(found) > 1:
        raise InputError(f"columns {found[0] + 1} and {found[1] + 1} are both called {name!r}; rename one")
    return found[0]


def usual_mark(table: Table, columns: Sequence[Column], rows: np.ndarray) -> str | None:
    """The decimal mark for columns that do not show theirs: the only one in sight, or a CSV's point."""
    seen = {mark for column in columns for mark in column.proven_marks(rows)} | {table.mark} - {None}
    return seen.pop() if len(seen) == 1 else "." if table.comma_separated else None


def contexts_of(
    coding: Coding, columns: Sequence[Column], rows: np.ndarray, mark: str | None, fixed: bool
) -> np.ndarray:
    """The contexts (n, d) of the mask `rows`."""
    shape = int(rows.sum()), len(feature_names(coding))
    limits.require_size(*shape)
    contexts, at = np.empty(shape), 0
    for feature, column in zip(coding, columns, strict=True):
        if feature.levels is None:
            cause = "is not a number, though the column holds numbers"
            contexts[:, at] = column.numbers(rows, mark, fixed, cause)
        else:
            dummies = column.level_numbers(rows, feature.levels)[:, None] == np.arange(1, len(feature.levels))
            contexts[:, at : at + dummies.shape[1]] = dummies
        at += len(feature.names)
    return contexts


def code(coding: Coding, customers: Any) -> np.ndarray:
    """Contexts (n, d) for new customers: a DataFrame, or a dict of columns or of one customer's values."""
    if isinstance(customers, dict):
        single = all(np.ndim(value) == 0 for value in customers.values())
        try:
            customers = pd.DataFrame([customers] if single else customers)
        except ValueError as error:
            raise InputError(f"the customers' columns do not make a table: {error}") from None
    if not isinstance(customers, pd.DataFrame):
        raise InputError(f"customers must be a DataFrame or a dict, got {type(customers).__name__}")
    table, rows = Table.of(customers), np.ones(len(customers), bool)
    columns = [Column(one.column, customers.iloc[:, locate(table, one.column)]) for one in coding]
    numeric = [column for column, feature in zip(columns, coding, strict=True) if feature.levels is None]
    for column in columns:
        column.refuse(column.missing(column in numeric), "is a missing value")
    return contexts_of(coding, columns, rows, usual_mark(table, numeric, rows), fixed=False)
