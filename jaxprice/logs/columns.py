"""One column's cells as numbers, as yes and no, or as levels. Each distinct text is read once."""

import decimal
import functools
import numbers
import re
import reprlib
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from jaxprice.core.errors import InputError
from jaxprice.logs import spelling

_NUMERIC = (numbers.Real, decimal.Decimal, np.bool_)
_INVISIBLE = re.compile(r"[\x00\u200b\u200e\u200f\ufeff]|\x1b\[[\d;]*m")  # padding, direction marks, colours


def _label(cell: Any) -> str:
    if isinstance(cell, _NUMERIC) and not isinstance(cell, bool | np.bool_):
        return f"{float(cell):.15g}"
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(cell))).split())


class Column:
    """A named series, whose index gives the rows' names in messages."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name, self.cells = name, cells
        self._typed = cells.dtype.kind in "biuf"

    def refuse(self, where: np.ndarray, cause: str) -> None:
        """Raise InputError for the first row in the mask `where`, if there is one."""
        if where.any():
            row = int(where.argmax())
            value = reprlib.repr(_label(self.cells.iloc[row]))
            raise InputError(f"column {self.name!r}, row {self.cells.index[row]}: {value} {cause}")

    @functools.cached_property
    def _distinct(self) -> tuple[np.ndarray, list[Any]]:
        """The distinct cells, the last of them empty, and which of them each row holds."""
        try:
            codes, cells = pd.factorize(self.cells)
        except (TypeError, NotImplementedError):
            raise InputError(f"column {self.name!r} holds lists or records, not single values") from None
        return codes, [*cells.tolist(), ""]

    @functools.cached_property
    def _folded(self) -> list[str]:
        return [spelling.fold(_label(cell)) for cell in self._distinct[1]]

    @functools.cached_property
    def _readings(self) -> list[spelling.Number]:
        def read(cell: Any, folded: str) -> spelling.Number:
            value = float(cell) if isinstance(cell, _NUMERIC) else spelling.YES_NO.get(folded)
            if value is None:
                return spelling.read_number(folded)
            return spelling.Number(dict.fromkeys(spelling.MARKS, value))

        return list(map(read, self._distinct[1], self._folded))

    def _rows(self, of_distinct: list[Any]) -> np.ndarray:
        return np.array(of_distinct)[self._distinct[0]]

    def missing(self, among_numbers: bool) -> np.ndarray:
        if self._typed:
            return self.cells.isna().to_numpy()
        empty = spelling.EMPTY + (spelling.EMPTY_AMONG_NUMBERS if among_numbers else ())
        return self._rows(
            [text in empty or bool(spelling.SPREADSHEET_ERROR.fullmatch(text)) for text in self._folded]
        )

    def is_text(self, rows: np.ndarray) -> bool:
        """Whether `rows` are neither yes and no throughout nor numbers for the most part."""
        if self._typed or isinstance(self.cells.dtype, pd.CategoricalDtype):
            return not self._typed
        filled = rows & ~self.missing(among_numbers=True)
        readable = self._rows([bool(reading.by_mark) for reading in self._readings])[filled]
        words = self._rows([text in spelling.YES_NO for text in self._folded])[filled]
        return not readable.all() and (readable & ~words).mean() <= 0.5

    def proven_marks(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each decimal mark, the `rows` that it alone can read, if there are any."""
        if self._typed:
            return {}
        only = {
            mark: rows & self._rows([[*reading.by_mark] == [mark] for reading in self._readings])
            for mark in spelling.MARKS
        }
        return {mark: where for mark, where in only.items() if where.any()}

    def numbers(
        self, rows: np.ndarray, usual_mark: str | None, fixed: bool, unreadable: str = "is not a number"
    ) -> np.ndarray:
        """The values in `rows`. Unless the table's `usual_mark` is `fixed`, the column's own comes first."""
        if self._typed:
            values = self.cells.to_numpy(float, na_value=np.nan)
        else:
            self.refuse(rows & self._rows([not reading.by_mark for reading in self._readings]), unreadable)
            self._require_one_unit(rows)
            proven = self.proven_marks(rows)
            mark = usual_mark if fixed or not proven else max(proven, key=lambda mark: proven[mark].sum())
            if mark is None:
                self.refuse(
                    rows & self._rows([len({*reading.by_mark.values()}) > 1 for reading in self._readings]),
                    "may have a decimal mark or a thousands separator; say which with --decimal . or ,",
                )
            for other in proven.keys() - {mark}:
                self.refuse(proven[other], f"does not fit the column's decimal mark, {mark!r}")
            values = self._rows([reading.by_mark.get(mark or ".", np.nan) for reading in self._readings])
        self.refuse(rows & ~np.isfinite(values), "is not finite")
        return values[rows]

    def _require_one_unit(self, rows: np.ndarray) -> None:
        units = self._rows([reading.unit for reading in self._readings])
        marked = rows & (units != "")
        if marked.any():
            unit = str(units[marked.argmax()])
            # A bare 5 among dollars is $5, but a bare 0.05 among percentages may be 5%.
            compared = rows if unit == "%" else marked
            self.refuse(compared & (units != unit), f"is not in {unit.upper()}, as other rows are")

    def levels(self, rows: np.ndarray) -> dict[str, list[str]]:
        """The spellings in `rows`, commonest first, of each distinct folded text, in alphabetical order."""
        codes, cells = self._distinct
        found, counts = np.unique(codes[rows], return_counts=True)
        spellings: dict[str, list[str]] = {}
        for code in found[np.argsort(-counts, kind="stable")]:
            spellings.setdefault(self._folded[code], []).append(_label(cells[code]))
        return dict(sorted(spellings.items()))

    def level_numbers(self, rows: np.ndarray, levels: tuple[str, ...]) -> np.ndarray:
        """The position in `levels` of each of `rows`."""
        position = {spelling.fold(level): at for at, level in enumerate(levels)}
        found = self._rows([position.get(text, -1) for text in self._folded])
        self.refuse(rows & (found < 0), f"is not among the fitted levels {reprlib.repr(list(levels))}")
        return found[rows]
