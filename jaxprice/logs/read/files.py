"""Which kind of file a log is. The content tells, not the suffix, which exports and downloads get wrong."""

import io
import os
import re
import zipfile
from pathlib import Path, PurePosixPath

from pandas.io.common import get_handle

from jaxprice.core.errors import InputError
from jaxprice.logs.read import limits
from jaxprice.logs.read.delimited import read_delimited
from jaxprice.logs.read.tables import RawTable, Request, unreadable
from jaxprice.logs.read.typed_files import read_parquet, read_stata, read_workbook

_PACKED, _MOST_LAYERS = ("gzip", "bz2", "xz", "zip", "tar"), 3
# How each kind of file begins.
_KINDS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb"(?s).{257}ustar(\0|  \0)",
    "Parquet": rb"PAR1",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00",
    "an R data file (.rds or .RData)": rb"(RD[XAB][23]\n)?([XB]\n\0\0\0[\x02\x03]|A\n[23]\n\d+\n)",
    "an SPSS file": rb"\$FL[23]",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "a Feather file": rb"ARROW1|FEA1",
    "a 7z, RAR or Zstandard archive": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "an old or password-protected workbook": rb"\xd0\xcf\x11\xe0",
}


def read_table(path: str | os.PathLike[str], request: Request) -> RawTable:
    """The table whose header names the wanted columns."""
    limits.require_bytes(path, os.path.getsize(path))
    content = Path(path).read_bytes()
    for _ in range(_MOST_LAYERS):
        if (kind := _kind(content)) not in _PACKED:
            break
        try:
            content = _unpacked(content, kind)
        except Exception as error:  # each kind of damage has its own
            raise unreadable(path, kind, error) from None
        limits.require_bytes(path, len(content))
    kind = _kind(content)
    if kind not in _READERS:
        raise InputError(f"{path} is {kind}, which is not read; save it as CSV, Parquet, Stata or plain xlsx")
    if request.sheet is not None and kind != "xlsx":
        raise InputError(f"{path} is not an xlsx workbook, so it has no sheet {request.sheet!r}")
    return _READERS[kind](path, content, request)


def _kind(content: bytes) -> str:
    kind = next((kind for kind, start in _KINDS.items() if re.match(start, content)), "text")
    if kind != "zip":
        return kind
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except zipfile.BadZipFile:
        return "xlsx"  # or a damaged archive, as its reader says
    return (
        "xlsx"
        if "[Content_Types].xml" in members
        else "an OpenDocument file"
        if "mimetype" in members
        else kind
    )


def _unpacked(content: bytes, kind: str) -> bytes:
    packed = io.BytesIO(content)
    if kind == "zip":  # pandas would refuse the files that macOS, or a publisher, puts beside the log
        archive, beside = zipfile.ZipFile(packed), re.compile(r"\.|read_?me|licen[sc]e", re.IGNORECASE)
        files = [
            one for one in archive.namelist() if one[-1] != "/" and not beside.match(PurePosixPath(one).name)
        ]
        if len(files) != 1:
            raise InputError(f"it holds {len(files)} files, {files[:10]}; unpack it and name the log")
        return archive.open(files[0]).read(limits.MAX_BYTES + 1)
    with get_handle(packed, "rb", compression=kind, is_text=False) as opened:
        return opened.handle.read(limits.MAX_BYTES + 1)


_READERS = {"text": read_delimited, "Parquet": read_parquet, "Stata": read_stata, "xlsx": read_workbook}
