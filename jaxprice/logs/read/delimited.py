"""CSV, TSV and their kin as tables."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence

import chardet
import pandas as pd

from jaxprice.core import frames
from jaxprice.core.errors import InputError
from jaxprice.logs.read import limits, spelling
from jaxprice.logs.read.tables import HEADER_SEARCHES, Header, RawTable, Request, find_header, unreadable

_SEPARATORS = (",", ";", "\t", "|", " ")
_SAMPLE_ROWS = 200  # searched for the decimal mark
# A log has too little prose for an open choice: given other code pages, the library misreads Western files.
_ENCODINGS = [f"utf-{form}" for form in ("8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be")] + [
    "cp1252"
]

Lines = Callable[[], io.TextIOWrapper]


def read_delimited(path: object, content: bytes, request: Request) -> RawTable:
    encoding = (
        request.encoding
        or chardet.detect(content, max_bytes=limits.MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
        or "utf-8"
    )
    try:
        return _read(path, lambda: io.TextIOWrapper(io.BytesIO(content), encoding), request, encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"cannot decode {path} ({error}); name its encoding with --encoding") from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise unreadable(path, "a table", error) from None


def _records(text: io.TextIOWrapper, separator: str, count: int) -> list[list[str]]:
    """The next `count` rows."""
    lines = itertools.chain([text.readline().removeprefix("\ufeff")], text)
    return list(itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), count))


def _layout(path: object, lines: Lines, wanted: Sequence[str]) -> tuple[str, Header]:
    """The separator under which the header has the most wanted names, and that header."""
    headers = {}
    for count in HEADER_SEARCHES:
        for separator in _SEPARATORS:
            try:
                headers[separator] = find_header(_records(lines(), separator, count), wanted)
            except csv.Error:  # under the wrong separator a quote may never close
                continue
        # Spaces split any title or name into words, so they get no credit for a partial match.
        if headers.get(" ", Header(0, 0, 0)).found < len(wanted):
            headers.pop(" ", None)
        if any(header.found == len(wanted) for header in headers.values()):
            break
    if not headers:
        raise csv.Error("a quotation mark near its top is never closed")
    separator = max(headers, key=lambda one: (headers[one].found, one != " ", headers[one].width))
    if not headers[separator].width:
        raise InputError(f"{path} is empty")
    return separator, headers[separator]


def _read(path: object, lines: Lines, request: Request, encoding: str) -> RawTable:
    separator, header = _layout(path, lines, request.wanted)
    names, *sample = _records(lines(), separator, header.row + _SAMPLE_ROWS)[header.row :]
    names = [name.strip() for name in names]
    frames.positions(names, request.wanted)  # under a wrong header, every other complaint would mislead
    if _has_row_names(names, sample):
        names = ["", *names]
    mark, plain = _plain_columns(sample, len(names), request.decimal)
    verbatim = {at for name in request.verbatim for at in frames.matches(names, name)}
    width = max([len(names), *map(len, sample)]) + 1  # a spare column shows the rows that are too long

    def parse(numeric: Sequence[int]) -> pd.DataFrame:
        text = lines()
        _records(text, separator, header.row + 1)
        return pd.read_csv(
            text,
            sep=separator,
            names=range(width),
            dtype={column: float if column in numeric else object for column in range(width)},
            decimal=mark or ".",
            keep_default_na=False,
            na_values={column: ["", "NA", "NaN", "nan", "N/A", "NULL"] for column in numeric},
            skipinitialspace=True,
            skip_blank_lines=False,
            nrows=limits.MAX_ROWS + 1,
        )

    try:
        frame = parse([at for at in plain if at not in verbatim])
    except pd.errors.ParserError as error:
        if long := re.search(r"fields in line (\d+)", str(error)):
            raise _too_long(path, int(long[1]) + header.row + 1, separator) from None
        if unclosed := re.search(r"string starting at row (\d+)", str(error)):
            row = int(unclosed[1]) + header.row + 2
            raise InputError(f"{path}, row {row}: a quotation mark is never closed") from None
        raise
    except ValueError:  # further down, a plain column holds something else
        frame = parse(())
    frame.index = pd.RangeIndex(len(frame)) + header.row + 2
    if (spilled := frame.iloc[:, len(names) :].fillna("").ne("").any(axis=1)).any():
        raise _too_long(path, spilled.idxmax(), separator)
    used = codecs.lookup(encoding).name
    return RawTable(names, frame.iloc[:, : len(names)], mark, separator in ", ", used)


def _has_row_names(names: Sequence[str], sample: Sequence[Sequence[str]]) -> bool:
    """R's `write.table` begins each row with a name of its own, and gives those no cell in the header."""
    rows = [row for row in sample if any(row)]
    return (
        {len(row) for row in rows} == {len(names) + 1}
        and len({row[0] for row in rows}) == len(rows) > 1
        and any(row[-1].strip() for row in rows)
    )


def _too_long(path: object, row: object, separator: str) -> InputError:
    return InputError(
        f"{path}, row {row}: more cells than the header has names; quote any value that holds {separator!r}"
    )


def _plain_columns(
    sample: Sequence[Sequence[str]], width: int, decimal: str | None
) -> tuple[str | None, list[int]]:
    """A decimal mark, and the columns that are bare numbers which only it can read.

    pandas parses those, which is what makes a million rows quick. The others stay text for `Column`.
    """
    columns = [[row[at] for row in sample if at < len(row) and row[at]] for at in range(width)]
    for mark in [decimal] if decimal else spelling.MARKS:
        bare = re.compile(rf"-?\d*[{mark}]?\d+([eE][-+]?\d+)?|NA")
        plain = [
            at
            for at, cells in enumerate(columns)
            if all(map(bare.fullmatch, cells))
            and any([*spelling.read_number(cell.lower()).by_mark] == [mark] for cell in cells)
        ]
        if plain:
            return mark, plain
    return None, []
