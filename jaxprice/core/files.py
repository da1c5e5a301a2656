"""Writing files so that a crash never leaves half of one, and checking a stored format's version."""

import contextlib
import os
import uuid
from pathlib import Path

from jaxprice.core.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` with `content`, or leave it as it was. Needs no file lock."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def require_version(source: object, found: object, newest: int) -> None:
    """Refuse a file whose format version is missing, or newer than this release reads."""
    if isinstance(found, bool) or not isinstance(found, int) or found < 1:
        raise InputError(f"{source} has no valid format version")
    if found > newest:
        raise InputError(
            f"{source} has format version {found}; this jaxprice reads up to {newest}: upgrade it"
        )
