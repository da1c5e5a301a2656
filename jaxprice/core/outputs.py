"""Files under names that we choose, in folders that may hold the user's own."""

import contextlib
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jaxprice.core.files import write_atomically


class Outputs(NamedTuple):
    """It overwrites or deletes a file only if it wrote those very bytes under that name.

    receipts: a folder with an empty file for each that was written. They are only added, so need no lock.
    note: hears of each file that is moved out of the way.
    """

    receipts: Path
    note: Callable[[str], None]

    def write(self, path: Path, content: bytes) -> None:
        if path.exists() and not self._is_ours(path):
            self.move_aside(path)
        with contextlib.suppress(OSError):  # the results may be read-only, and `path` elsewhere
            self.receipts.mkdir(exist_ok=True)
            self._receipt(path, hashlib.sha256(content)).touch()
        write_atomically(path, content)

    def remove(self, path: Path) -> None:
        if self._is_ours(path):
            path.unlink(missing_ok=True)

    def move_aside(self, path: Path) -> None:
        names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in itertools.count(1))
        with contextlib.suppress(FileNotFoundError):  # another process was first
            kept = path.rename(next(name for name in names if not name.exists()))
            self.note(
                f"{path} was not written by this jaxprice, or has been edited; it is kept as {kept.name}"
            )

    def _is_ours(self, path: Path) -> bool:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return self._receipt(path, hashlib.file_digest(file, "sha256")).exists()
        return False

    def _receipt(self, path: Path, content: "hashlib._Hash") -> Path:
        content.update(path.name.encode())
        return self.receipts / content.hexdigest()[:32]
