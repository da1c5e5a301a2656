"""Files as tables of cells: CSV and TSV (also gzipped), Parquet and xlsx."""

import collections
import csv
import gzip
import importlib
import io
import itertools
import json
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jaxprice.core.errors import InputError, require_known
from jaxprice.logs import limits, spelling

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_ROWS = 200  # searched for the header and the decimal mark


class Table(NamedTuple):
    """Cells under their column names. The frame's index holds what messages call each row."""

    names: list[str]
    frame: pd.DataFrame
    mark: str | None = None  # the decimal mark of the columns that are parsed already
    comma_separated: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        return cls([str(name).strip() for name in frame.columns], frame)


def read_table(
    path: str | os.PathLike[str],
    wanted: Sequence[str],
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """The table whose header names the `wanted` columns. The content tells the format, not the suffix."""
    limits.require_bytes(path, os.path.getsize(path))
    content = Path(path).read_bytes()
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(path, content, wanted, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not an xlsx workbook, so it has no sheet {sheet!r}")
    if content.startswith(b"PAR1"):
        return _read_parquet(path, content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or password-protected workbook; save it as plain xlsx or CSV")
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.MAX_BYTES + 1)
            limits.require_bytes(path, len(content))
        try:
            return _read_text(path, content, wanted, decimal, encoding or json.detect_encoding(content))
        except UnicodeDecodeError:
            return _read_text(path, content, wanted, decimal, encoding or "cp1252")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"cannot decode {path} ({error}); name its encoding with --encoding") from None
    except (csv.Error, pd.errors.ParserError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise _unreadable(path, "a table", error) from None


def _unreadable(path: object, kind: str, error: Exception) -> InputError:
    return InputError(f"cannot read {path} as {kind}: {' '.join(str(error).split())}")


def _optional(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        name = package.partition(".")[0]
        raise InputError(f"reading {purpose} needs {name}: pip install {name}") from None


class _Header(NamedTuple):
    found: int  # how many of the wanted names it has
    width: int
    row: int


def _find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> _Header:
    """The first row with the most wanted names; failing any, the first that is as full as most rows."""
    keys = {spelling.name_key(name) for name in wanted}
    cells = [[key for key in map(spelling.name_key, row) if key] for row in rows]
    widths = collections.Counter(len(row) for row in cells if row)
    if not widths:
        return _Header(0, 0, 0)
    usual = widths.most_common(1)[0][0]
    best = max(range(len(cells)), key=lambda row: (len(keys & {*cells[row]}), len(cells[row]) >= usual))
    return _Header(len(keys & {*cells[best]}), usual, best)


def _read_text(
    path: object, content: bytes, wanted: Sequence[str], decimal: str | None, encoding: str
) -> Table:
    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), encoding)

    def records(text: io.TextIOWrapper, separator: str, count: int) -> list[list[str]]:
        return list(itertools.islice(csv.reader(text, delimiter=separator, skipinitialspace=True), count))

    headers, samples = {}, {}
    for separator in _SEPARATORS:
        try:
            samples[separator] = records(lines(), separator, _SAMPLE_ROWS)
        except csv.Error:  # under the wrong separator a quote may never close
            continue
        headers[separator] = _find_header(samples[separator], wanted)
    if not headers:
        raise csv.Error("a quotation mark near its top is never closed")
    separator = max(headers, key=lambda separator: headers[separator][:2])
    header = headers[separator]
    if not header.width:
        raise InputError(f"{path} is empty")
    names, *sample = samples[separator][header.row :]
    mark, plain = _plain_columns(sample, len(names), decimal)
    width = max([len(names), *map(len, sample)]) + 1  # a spare column shows the rows that are too long

    def parse(numeric: Sequence[int]) -> pd.DataFrame:
        text = lines()
        records(text, separator, header.row + 1)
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
        frame = parse(plain)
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
    return Table([name.strip() for name in names], frame.iloc[:, : len(names)], mark, separator == ",")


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


def _read_parquet(path: object, content: bytes) -> Table:
    parquet, arrow = _optional("pyarrow.parquet", "Parquet"), importlib.import_module("pyarrow")
    try:
        metadata = parquet.read_metadata(io.BytesIO(content))
        limits.require_size(metadata.num_rows)
        limits.require_bytes(path, 8 * metadata.num_rows * metadata.num_columns)
        frame = pd.read_parquet(io.BytesIO(content), engine="pyarrow")
    except (arrow.ArrowException, OSError) as error:
        raise _unreadable(path, "Parquet", error) from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.index += 1
    return Table.of(frame)


def _read_workbook(path: object, content: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    _optional("openpyxl", "xlsx")
    options: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False}
    try:
        limits.require_bytes(
            path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).filelist)
        )
        # openpyxl warns of every style and extension that it does not know.
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(io.BytesIO(content), "openpyxl") as book:
            if sheet is not None:
                require_known("sheet", sheet, book.sheet_names)
            headers = {
                name: _find_header(
                    book.parse(name, nrows=_SAMPLE_ROWS, **options).to_numpy().tolist(), wanted
                )
                for name in (book.sheet_names if sheet is None else [sheet])
            }
            complete = [name for name, header in headers.items() if header.found == len(wanted)]
            if len(complete) > 1:
                raise InputError(f"{path} has a log on each of the sheets {complete}; choose with --sheet")
            chosen = max(headers, key=lambda name: headers[name][:2])
            frame = book.parse(chosen, **options)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        LookupError,
        ValueError,
        TypeError,
        OSError,
    ) as error:
        raise _unreadable(path, "xlsx", error) from None
    if not headers[chosen].width:
        raise InputError(f"{path} is empty")
    frame.index += 1
    row = headers[chosen].row
    return Table([str(name).strip() for name in frame.iloc[row]], frame.iloc[row + 1 :])
