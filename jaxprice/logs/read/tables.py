"""A table of cells under column names, whatever file it came from, and the search for its header."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxprice.core.errors import InputError
from jaxprice.core.frames import name_key
from jaxprice.logs.read import limits


@dataclasses.dataclass(frozen=True, eq=False)
class RawTable:
    """Cells under their column names. The frame's index holds what messages call each row."""

    names: list[str]
    frame: pd.DataFrame
    mark: str | None = None  # the decimal mark of the columns that are parsed already
    comma_separated: bool = False
    encoding: str | None = None
    codes: dict[int, pd.Series] = dataclasses.field(default_factory=dict)  # under a Stata column's labels
    notes: tuple[str, ...] = ()
    column_notes: dict[int, str] = dataclasses.field(default_factory=dict)  # for those that are used

    @classmethod
    def of(cls, frame: pd.DataFrame, **more: Any) -> "RawTable":
        return cls([str(name).strip() for name in frame.columns], frame, **more)


class Request(NamedTuple):
    """What the user has said of a file."""

    wanted: Sequence[str]  # names that the header must have
    verbatim: Sequence[str] = ()  # columns of codes, which must not be parsed as numbers
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None


class Header(NamedTuple):
    found: int  # how many of the wanted names it has
    width: int
    row: int


def find_header(rows: Iterable[Sequence[Any]], wanted: Sequence[str]) -> Header:
    """The first row with the most wanted names; failing any, the first that is as full as most rows."""
    keys, found, widths = {name_key(name) for name in wanted}, [], []
    for row in rows:
        cells = [key for key in map(name_key, row) if key]
        found.append(len(keys & {*cells}))
        widths.append(len(cells))
    if not any(widths):
        return Header(0, 0, 0)
    # Only the rows from the likeliest header on are the table's: a preamble may outnumber them.
    below = widths[found.index(max(found)) :]
    usual = collections.Counter(filter(None, below)).most_common(1)[0][0]
    best = max(range(len(found)), key=lambda row: (found[row], widths[row] >= usual))
    return Header(found[best], usual, best)


# The longer search is slow, so it waits until the shorter has failed.
HEADER_SEARCHES = (200, limits.MAX_ROWS_ABOVE_HEADER + 1)


def unreadable(path: object, kind: str, error: object) -> InputError:
    return InputError(f"cannot read {path} as {kind}: {' '.join(str(error).split())}")
