"""Parquet, Stata and xlsx files as tables."""

import importlib
import io
import struct
import warnings
import zipfile
import zlib
from typing import Any

import pandas as pd

from jaxprice.core.errors import InputError, require_known
from jaxprice.logs.read import limits
from jaxprice.logs.read.tables import HEADER_SEARCHES, RawTable, Request, find_header, unreadable


def _optional(package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        name = package.partition(".")[0]
        raise InputError(f"reading {purpose} needs {name}: pip install {name}") from None


def read_parquet(path: object, content: bytes, request: Request) -> RawTable:
    parquet, arrow = _optional("pyarrow.parquet", "Parquet"), importlib.import_module("pyarrow")
    try:
        metadata = parquet.read_metadata(io.BytesIO(content))
        limits.require_size(metadata.num_rows)
        limits.require_bytes(path, 8 * metadata.num_rows * metadata.num_columns)
        # Otherwise one missing value would turn a column of long codes into rounded floats.
        frame = pd.read_parquet(io.BytesIO(content), engine="pyarrow", dtype_backend="numpy_nullable")
    except (arrow.ArrowException, OSError) as error:
        raise unreadable(path, "Parquet", error) from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame.index += 1
    return RawTable.of(frame)


def read_stata(path: object, content: bytes, request: Request) -> RawTable:
    """A column whose values all have labels is read as those labels. Its codes are kept beside them."""

    def read(labelled: bool) -> pd.DataFrame:
        frame = pd.read_stata(io.BytesIO(content), convert_categoricals=labelled)
        return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))

    try:
        with warnings.catch_warnings(action="ignore"):  # of old files' encodings and odd dates
            frame = read(labelled=False)
            limits.require_size(len(frame))
            try:
                shown, notes = read(labelled=True), []
            except ValueError:
                shown, notes = frame, ["some values share a label, so every column was read as its codes"]
    except InputError:
        raise
    except (ValueError, struct.error, LookupError, OSError, StopIteration, OverflowError) as error:
        raise unreadable(path, "a Stata file", error) from None
    codes, partly = {}, {}
    for at, name in enumerate(frame.columns):
        if isinstance(shown[name].dtype, pd.CategoricalDtype):
            labels = [value for value in shown[name].dropna().unique() if isinstance(value, str)]
            if len(labels) == shown[name].nunique():
                codes[at], frame[name] = frame[name], shown[name].astype(object)
            elif labels:
                partly[at] = f"column {name!r} has labels such as {labels[0]!r}, but was read as its numbers"
    return RawTable.of(frame, codes=codes, notes=tuple(notes), column_notes=partly)


def read_workbook(path: object, content: bytes, request: Request) -> RawTable:
    wanted, sheet = request.wanted, request.sheet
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
            for count in HEADER_SEARCHES:
                headers = {
                    name: find_header(book.parse(name, nrows=count, **options).to_numpy().tolist(), wanted)
                    for name in (book.sheet_names if sheet is None else [sheet])
                }
                if complete := [name for name, header in headers.items() if header.found == len(wanted)]:
                    break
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
        raise unreadable(path, "xlsx or zip", error) from None
    if not headers[chosen].width:
        raise InputError(f"{path} is empty")
    frame.index += 1
    row = headers[chosen].row
    return RawTable([str(name).strip() for name in frame.iloc[row]], frame.iloc[row + 1 :])
