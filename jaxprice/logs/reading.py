"""A price log from a file, a DataFrame or arrays."""

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxprice.core.errors import InputError, require_known
from jaxprice.logs import limits, spelling
from jaxprice.logs.coding import Coding, Feature, contexts_of, feature_names, locate, usual_mark
from jaxprice.logs.columns import Column
from jaxprice.logs.tables import Table, read_table

_NOT_A_SALE = "is not yes or no, true or false, 1 or 0"
_COMMON = 10  # beside a level with this many rows, one with a single row looks like a slip


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PriceLog:
    """The complete rows of a log: `contexts` (n, d), `prices` (n,) and boolean `sales` (n,).

    dropped: how many rows were left out for a missing value; blank rows do not count.
    missing: the number of missing values in each column that has any.
    notes: what the reader did that the user should know.
    """

    contexts: np.ndarray
    prices: np.ndarray
    sales: np.ndarray
    coding: Coding
    dropped: int
    missing: dict[str, int]
    notes: tuple[str, ...]

    @property
    def features(self) -> list[str]:
        """The name of each column of `contexts`; a dummy is `column=level`."""
        return feature_names(self.coding)

    def __repr__(self) -> str:
        return f"PriceLog({len(self.prices):,} rows, {self.dropped:,} dropped, features {self.features})"


def read_log(
    source: str | os.PathLike[str] | pd.DataFrame,
    price: str,
    sale: str,
    features: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> PriceLog:
    """Read a CSV, TSV, Parquet or xlsx file, or a DataFrame, for `jp.fit`.

    price, sale, features: column names, in any letter case. By default every other column is a feature.
    categorical: features that become dummies although they hold numbers.
    decimal: "." or ",", for a file whose numbers could be read either way.
    sheet: of a workbook that holds several logs.
    encoding: of a text file that is neither Unicode nor Windows-1252.
    """
    if decimal is not None:
        require_known("decimal mark", decimal, spelling.MARKS)
    price, sale = str(price), str(sale)
    if isinstance(source, pd.DataFrame):
        table = Table.of(source)
    elif isinstance(source, str | os.PathLike):
        table = read_table(source, (price, sale), decimal, sheet, encoding)
    else:
        raise InputError(f"source must be a path or a DataFrame, got {type(source).__name__}")
    limits.require_size(len(table.frame))
    chosen = [(name, locate(table, name)) for name in (price, sale, *_names(features))]
    notes: list[str] = []
    if features is None:
        others, notes = _other_columns(table, [at for _, at in chosen])
        chosen += others
    positions = [at for _, at in chosen]
    if len({*positions}) < len(positions):
        name = next(name for name, at in chosen if positions.count(at) > 1)
        raise InputError(f"column {name!r} is named twice among the price, the sale and the features")
    for name in _names(categorical):
        if locate(table, name) not in positions[2:]:
            raise InputError(f"categorical names {name!r}, which is not among the features")
    as_text = [positions.index(locate(table, name)) for name in _names(categorical)]
    columns = [Column(name, table.frame.iloc[:, at]) for name, at in chosen]
    return _assemble(table, columns, [columns[at] for at in as_text], decimal, notes)


def log_from_arrays(contexts: Any, prices: Any, sales: Any) -> PriceLog:
    """`contexts` is a DataFrame or an (n, d) array, whose columns are called x0, x1 and so on.

    Rows are matched by position, as in NumPy, whatever their pandas index.
    """
    try:
        if isinstance(contexts, pd.DataFrame | pd.Series | dict):
            frame = pd.DataFrame(contexts)
        else:
            frame = pd.DataFrame(_as_array(contexts), copy=False).add_prefix("x").infer_objects()
    except (TypeError, ValueError):
        raise InputError("contexts must be a DataFrame or an array with shape (n, d)") from None
    limits.require_size(len(frame))
    table, columns = Table.of(frame), []
    for name, values in (("prices", prices), ("sales", sales)):
        if (values := _as_array(values)).shape != (len(frame),):
            raise InputError(
                f"{name} must have shape ({len(frame)},), a value for each context; got {values.shape}"
            )
        columns.append(Column(name, pd.Series(values, frame.index).infer_objects()))
    columns += [Column(name, frame.iloc[:, locate(table, name)]) for name in table.names]
    return _assemble(table, columns, [], None, [])


def _as_array(values: Any) -> np.ndarray:
    """A list may mix numbers and texts, which NumPy would turn into texts."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def _names(names: Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else [str(name) for name in names]


def _other_columns(table: Table, taken: list[int]) -> tuple[list[tuple[str, int]], list[str]]:
    """The default features, and notes on the columns that cannot be any."""
    others, notes = [], []
    for at, name in enumerate(table.names):
        if at in taken:
            continue
        empty = Column(name, table.frame.iloc[:, at]).missing(among_numbers=False).all()
        named = name and not re.fullmatch(r"Unnamed: \d+", name)  # pandas' name for a saved index
        if named and not empty:
            others.append((name, locate(table, name)))
        elif named:
            notes.append(f"column {name!r} is empty and was left out")
        elif not empty:
            notes.append(f"column {at + 1} has no name and was left out")
    return others, notes


def _assemble(
    table: Table, columns: list[Column], as_text: list[Column], decimal: str | None, notes: list[str]
) -> PriceLog:
    price, sale, *features = columns
    # Footers and rows of units have no price or no sale, so they do not sway what a column is taken for.
    offers = ~(price.missing(among_numbers=True) | sale.missing(among_numbers=True))
    texts = [column for column in features if column in as_text or column.is_text(offers)]
    filled = ~_blank(table, price.missing(among_numbers=False) & sale.missing(among_numbers=False))
    gaps = {column.name: filled & column.missing(column not in texts) for column in columns}
    rows = filled & ~np.any(list(gaps.values()), axis=0)
    missing = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    counts = ", ".join(f"{count:,} in {name!r}" for name, count in missing.items())
    if not rows.any():
        raise InputError(f"every row has a missing value: {counts}" if missing else "the log has no rows")
    dropped = int(filled.sum() - rows.sum())
    if dropped:
        notes.append(f"{dropped:,} of {filled.sum():,} rows were left out for missing values: {counts}")

    mark = decimal or usual_mark(table, [column for column in columns if column not in texts], rows)
    prices = price.numbers(rows, mark, bool(decimal))
    sales = sale.numbers(rows, mark or ".", bool(decimal), _NOT_A_SALE)
    price.refuse(_spread(rows, prices < 0), "is a negative price")
    sale.refuse(_spread(rows, (sales != 0) & (sales != 1)), _NOT_A_SALE)
    coding = tuple(
        _text_feature(column, rows, notes) if column in texts else Feature(column.name) for column in features
    )
    names = feature_names(coding)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two features would be called {repeated[0]!r}; rename a column")
    contexts = contexts_of(coding, features, rows, mark, bool(decimal))
    return PriceLog(contexts, prices, sales == 1, coding, dropped, missing, tuple(notes))


def _spread(rows: np.ndarray, among_them: np.ndarray) -> np.ndarray:
    mask = rows.copy()
    mask[rows] = among_them
    return mask


def _blank(table: Table, candidates: np.ndarray) -> np.ndarray:
    cells = table.frame[candidates]
    empty = (cells.isna() | cells.astype(object).map(lambda cell: not str(cell).strip())).all(axis=1)
    return _spread(candidates, empty.to_numpy(bool))


def _text_feature(column: Column, rows: np.ndarray, notes: list[str]) -> Feature:
    levels = column.levels(rows)
    if len(levels) > limits.MAX_LEVELS:
        column.refuse(
            rows,
            f"is one of {len(levels):,} different texts, and the limit for dummies is {limits.MAX_LEVELS}; "
            "if the column is an id or a date, leave it out with --features",
        )
    for folded, spellings in levels.items():
        if others := [other for other in spellings if other != spellings[0]]:
            notes.append(f"column {column.name!r}: {others[0]!r} was read as {spellings[0]!r}")
        if folded == "na":
            notes.append(f"column {column.name!r}: {spellings[0]!r} was read as a level, not a missing value")
    names = tuple(spellings[0] for spellings in levels.values())
    positions = column.level_numbers(rows, names)
    counts = np.bincount(positions)
    if counts.max() >= _COMMON:
        for row in np.flatnonzero(counts[positions] == 1):
            notes.append(
                f"column {column.name!r}, row {column.cells.index[rows][row]}: no other row has "
                f"{names[positions[row]]!r}; if it is a slip, correct it"
            )
    return Feature(column.name, names)
