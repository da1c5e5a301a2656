"""From a table's columns to contexts: numbers stay, and a text column becomes dummies."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxprice.core import frames
from jaxprice.core.errors import InputError
from jaxprice.logs.read import limits
from jaxprice.logs.read.columns import Column, Faults
from jaxprice.logs.read.tables import RawTable


class Feature(NamedTuple):
    """A column. One of text has `levels`: the first is the reference, and each other gets a dummy."""

    column: str
    levels: tuple[str, ...] | None = None

    @property
    def names(self) -> list[str]:
        return [self.column] if self.levels is None else [f"{self.column}={to}" for to in self.levels[1:]]


Coding = tuple[Feature, ...]


class FeatureNames(list[str]):
    """The name of each entry of a context. With its `coding`, a Seller can read the log's own columns."""

    coding: Coding


def feature_names(coding: Coding) -> list[str]:
    names = FeatureNames(name for feature in coding for name in feature.names)
    names.coding = coding
    return names


def as_columns(coding: Coding, contexts: np.ndarray) -> dict[str, Any]:
    """The inverse of `code`. Dummies that name no level stay as they are."""
    columns: dict[str, Any] = {}
    ends = np.cumsum([len(feature.names) for feature in coding])
    for feature, own in zip(coding, np.split(contexts, ends[:-1], axis=1), strict=False):
        if feature.levels and np.isin(own, (0, 1)).all() and (own.sum(axis=1) <= 1).all():
            level = own @ np.arange(1, len(feature.levels))
            columns[feature.column] = pd.Categorical.from_codes(level.astype(int), feature.levels)
        else:
            columns |= dict(zip(feature.names, own.T, strict=True))
    return columns


def column_at(table: RawTable, at: int, name: str | None = None) -> Column:
    return Column(table.names[at] if name is None else name, table.frame.iloc[:, at], table.codes.get(at))


def usual_mark(table: RawTable, columns: Sequence[Column], rows: np.ndarray) -> str | None:
    """The decimal mark for columns that do not show theirs: the only one in sight, or a CSV's point."""
    seen = {mark for column in columns for mark in column.proven_marks(rows)} | {table.mark} - {None}
    return seen.pop() if len(seen) == 1 else "." if table.comma_separated else None


def contexts_of(
    coding: Coding,
    columns: Sequence[Column],
    rows: np.ndarray,
    mark: str | None,
    fixed: bool,
    faults: Faults,
    remedy: str = "",
) -> np.ndarray:
    """The contexts (n, d) of the mask `rows`. They mean nothing if a column has added to the `faults`."""
    shape = int(rows.sum()), len(feature_names(coding))
    limits.require_size(*shape)
    contexts, at = np.empty(shape), 0
    for feature, column in zip(coding, columns, strict=True):
        with faults.noting():
            if feature.levels is None:
                cause = "is not a number, though the column holds numbers" + remedy
                contexts[:, at] = column.numbers(rows, mark, fixed, cause)
            else:
                level = column.level_numbers(rows, feature.levels)
                contexts[:, at : at + len(feature.names)] = level[:, None] == np.arange(
                    1, len(feature.levels)
                )
        at += len(feature.names)
    return contexts


def has_names(coding: Coding, customers: Any) -> bool:
    """Whether `customers` are to be read by `code`, and not by position."""
    labels = frames.column_names(customers)
    if labels is not None and isinstance(customers, pd.Series):  # a row, or else one feature's column
        return any(frames.matches(labels, name) for one in coding for name in (one.column, *one.names))
    return labels is not None or isinstance(customers, dict)


def code(coding: Coding, customers: Any) -> np.ndarray:
    """Contexts (n, d) for new customers: a DataFrame, a row of one, or a dict of columns or of single values.

    In place of a text column they may have its dummies, under their own names.
    """
    if isinstance(customers, pd.Series):
        customers = customers.to_frame().T.infer_objects()
    if isinstance(customers, dict):
        single = all(np.ndim(value) == 0 for value in customers.values())
        try:
            customers = pd.DataFrame([customers] if single else customers)
        except ValueError as error:
            raise InputError(f"the customers' columns do not make a table: {error}") from None
    if not isinstance(customers, pd.DataFrame):
        raise InputError(f"customers must be a DataFrame or a dict, got {type(customers).__name__}")
    table, rows, faults = RawTable.of(customers), np.ones(len(customers), bool), Faults()
    coding = tuple(one for feature in coding for one in _as_given(feature, table.names))
    names = [feature.column for feature in coding]
    columns = list(map(functools.partial(column_at, table), frames.positions(table.names, names), names))
    numeric = [column for column, feature in zip(columns, coding, strict=True) if feature.levels is None]
    for column in columns:
        with faults.noting():
            column.refuse(column.missing(column in numeric), "is a missing value")
    faults.refuse()
    contexts = contexts_of(coding, columns, rows, usual_mark(table, numeric, rows), False, faults)
    faults.refuse()
    return contexts


def _as_given(feature: Feature, columns: list[str]) -> list[Feature]:
    if frames.matches(columns, feature.column) or not all(
        frames.matches(columns, one) for one in feature.names
    ):
        return [feature]
    return [Feature(name) for name in feature.names]
