"""What every stored format needs: writes that never leave half a file, strict JSON, and a version."""

import contextlib
import math
import os
import stat
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxprice.core.errors import InputError

Write = Callable[[Path, bytes], None]


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` with `content`, or leave it as it was. It keeps its mode, and any link to it."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        while not _replace(target, partial, content):
            pass
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(path: Path, partial: Path, content: bytes) -> bool:
    old = path.stat() if path.exists() else None
    partial.touch(0o600 if old else 0o666)  # nobody else may open it before it has the old one's mode
    with open(partial, "wb") as file:
        if old and os.name == "posix":
            for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), *owner)
            with contextlib.suppress(OSError):  # some file systems have no modes
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    try:
        os.replace(partial, path)
    except FileNotFoundError:  # another process took it for a leftover
        return False
    return True


def clear_partial_files(folder: Path, within: str = "") -> None:
    """Delete what killed writers left. One that is alive writes its file again."""
    for path in folder.glob(f"{within}.{'[0-9a-f]' * 32}.partial"):
        path.unlink(missing_ok=True)


def read_arrays(path: str | os.PathLike[str], complaint: str) -> dict[str, Any]:
    """The arrays of an .npz archive, without pickle."""
    import numpy as np

    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except Exception:  # a malformed entry raises whatever its parser does
            raise InputError(complaint) from None


def finite_json(value: Any) -> Any:
    """`value` with None for each NaN and infinity, which strict JSON lacks."""
    if isinstance(value, dict):
        return {key: finite_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_version(source: object, found: object, newest: int) -> None:
    """Refuse a file whose format version is missing, or newer than this release reads."""
    # Some tools that rewrite JSON spell 1 as 1.0.
    if isinstance(found, bool) or not isinstance(found, int | float) or found % 1 or found < 1:
        raise InputError(f"{source} has no valid format version")
    if found > newest:
        raise InputError(
            f"{source} has format version {found}; this jaxprice reads up to {newest}: upgrade it"
        )
