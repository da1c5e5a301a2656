"""Ids, dates and row numbers: columns that say which row it is, and nothing of the customer."""

import contextlib
import re
from collections.abc import Collection, Sequence

import numpy as np

from jaxprice.core import frames
from jaxprice.core.errors import InputError
from jaxprice.logs.read import limits, spelling
from jaxprice.logs.read.coding import column_at
from jaxprice.logs.read.columns import Column
from jaxprice.logs.read.groups import clusters_by
from jaxprice.logs.read.tables import RawTable

_FEWEST_ROWS = 10  # in fewer, any column may look like an id
_FEW_VALUES = 12  # with no more than these, `customer` is a kind of customer, and `household` a size
_PEOPLE = (
    "person|customer|cust|client|user|respondent|resp|subject|subj|participant|individual|indiv|household|hh"
    "|member|buyer|visitor|account|panelist"
)
_PERSON = re.compile(
    rf"({_PEOPLE})( ?(id|no|nr|num|number|code|key))?|id|(.* )?(pid|uid|hid|hhid)|id (of )?({_PEOPLE})"
)
_ID = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|(case|order|row|record|item|product|store|session|offer|quote)id"
    r"|(case|order|record|invoice|ticket|serial|row|obs) (no|nr|num|number)|row ?names?|rownum"
)
_ROW_NUMBER = re.compile(r"row|index|idx|obs|case|no|nr|level 0")
_DATED = re.compile(r"(.* )?(date|datetime|timestamp|datum|fecha)|(date|timestamp) .*")
_COUNT = re.compile(r"counts?|freq|n|wgt|[fp]weight|sampl(e|ing) weight")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mai|okt|dez)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    r"|(19|20)\d\d[-/][01]\d"
    rf"|\d\d?(\.|st|nd|rd|th)?[- ]?{_MONTH}[- ,]*(\d\d){{1,2}}"
    rf"|{_MONTH}[- ]\d\d?(st|nd|rd|th)?[- ,]+(\d\d){{1,2}}"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)?"
_DATE = re.compile(rf"([a-z]{{3,9}},? )?({_DAY})((t|,? ){_TIME})?|\d\d?:\d\d:\d\d(\.\d+)?")
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def _words(name: str) -> str:
    """`customerID` and `Customer_Id` are both `customer id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def default_features(
    table: RawTable, places: Sequence[int], kept: Collection[int], rows: np.ndarray, notes: list[str]
) -> dict[int, Column]:
    """The columns at `places` that can be features, judged on `rows`. Those in `kept` pass for no id."""
    chosen, left_out = {}, []
    for at in places:
        column, name = column_at(table, at), table.names[at]
        empty = column.missing(among_numbers=False).all()
        if not name or re.fullmatch(r"Unnamed: \d+", name):  # pandas' name for a saved index
            if not empty:
                notes.append(f"column {at + 1} has no name and was left out")
        elif empty:
            notes.append(f"column {name!r} is empty and was left out")
        elif at not in kept and (kind := _kind(column, rows & ~column.missing(among_numbers=True))):
            left_out.append(f"{name!r} ({kind})")
        else:
            chosen[at] = column
            if _COUNT.fullmatch(_words(name)):
                notes.append(
                    f"column {name!r} was taken for a feature; if it counts rows, use --count; if it weighs "
                    "them, --weight"
                )
    frames.positions(table.names, [column.name for column in chosen.values()])  # refuses a repeated name
    if left_out:
        notes.append(f"left out of the features: {', '.join(left_out)}; to keep one, name it in --features")
    return chosen


def _kind(column: Column, rows: np.ndarray) -> str | None:
    """What kind of bookkeeping the column is, if any."""
    name, count = _words(column.name), int(rows.sum())
    examples = [spelling.fold(text) for text in column.examples(100)]
    if column.cells.dtype.kind == "M" or 2 * sum(bool(_DATE.fullmatch(text)) for text in examples) > len(
        examples
    ):
        return "dates"
    if count < _FEWEST_ROWS:
        return None
    if len(examples) > 2 and _DATED.fullmatch(name) and not column.is_text(rows):
        return "dates"
    if (values := column.whole_numbers(rows)) is not None:
        return _kind_of_numbers(name, values)
    if not column.is_text(rows):
        return None
    levels = len(column.levels(rows))
    if levels == count or (levels > _FEW_VALUES and (_ID.fullmatch(name) or _PERSON.fullmatch(name))):
        return "an id"
    return f"{levels:,} different texts" if levels > limits.MAX_LEVELS else None


def _kind_of_numbers(name: str, values: np.ndarray) -> str | None:
    distinct, steps = np.unique(values), np.diff(values)
    span, in_order = distinct[-1] - distinct[0] + 1, (steps > 0).all() or (steps < 0).all()
    # Row numbers keep their look when the rows are shuffled, or when some are deleted.
    dense = span <= (3 if in_order else 1.1) * len(values)
    if len(distinct) == len(values) and (dense or (in_order and _ROW_NUMBER.fullmatch(name))):
        return "row numbers"
    if (_ID.fullmatch(name) and len(distinct) > 2) or (
        _PERSON.fullmatch(name) and len(distinct) > _FEW_VALUES
    ):
        return "an id"
    if all(_PACKED_DATE.fullmatch(f"{one:.0f}") for one in distinct):
        return "dates"
    # Amounts seldom keep to one length of nine digits or more; serial numbers and Unix times do.
    shortest, longest = (len(f"{one:.0f}") for one in distinct[[0, -1]])
    return "an id or a time" if 9 <= shortest == longest and 2 * len(distinct) > len(values) else None


def repeated_id(table: RawTable, spare: Sequence[int], places: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The id, among the `spare` columns, that repeats over the rows at `places`, and their clusters by it.

    A customer's comes first, and then the coarsest, since sessions or orders lie within it.
    """
    rows, found = np.isin(np.arange(len(table.frame)), places), []
    for at in spare:
        column, name = column_at(table, at), _words(table.names[at])
        with contextlib.suppress(InputError, TypeError, NotImplementedError):  # a column of lists
            if not column.cells.dropna().duplicated().any():
                continue
            kind = _kind(column, rows & ~column.missing(among_numbers=True)) or ""
            if kind == "an id" or kind.endswith("texts") or _ID.fullmatch(name):
                clusters = clusters_by(column, places)
                if limits.FEWEST_CLUSTERS <= clusters.max() + 1 < rows.sum():
                    found.append((not _PERSON.fullmatch(name), clusters.max(), at, clusters))
    return (table.names[min(found)[2]], min(found)[3]) if found else None
