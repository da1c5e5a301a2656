"""One column's cells as numbers, as yes and no, or as levels. Each distinct text is read once."""

import collections
import contextlib
import decimal
import functools
import itertools
import numbers
import re
import reprlib
import unicodedata
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxprice.core.errors import InputError
from jaxprice.logs.read import spelling

_NUMERIC = (numbers.Real, decimal.Decimal, np.bool_)
_INVISIBLE = re.compile(r"[\x00\u200b\u200e\u200f\ufeff]|\x1b\[[\d;]*m")  # padding, direction marks, colours


def _label(cell: Any) -> str:
    """A cell as text. Different numbers get different texts, however long they are."""
    if isinstance(cell, _NUMERIC) and not isinstance(cell, bool | np.bool_):
        return str(cell).removesuffix(".0")
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", str(cell))).split())


def _value(text: str) -> decimal.Decimal | None:
    return decimal.Decimal(text) if re.fullmatch(r"-?\d*\.?\d+(e[-+]?\d{1,3})?", text) else None


class Faults(list[str]):
    """What is wrong with several columns, so that one refusal can tell of them all."""

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def refuse(self) -> None:
        if self:
            raise InputError(" | ".join(self))


class Column:
    """A named series, whose index names the rows in messages. Stata's labels have `codes` under them."""

    def __init__(self, name: str, cells: pd.Series, codes: pd.Series | None = None) -> None:
        self.name, self.cells, self._codes = name, cells, codes
        self._typed = cells.dtype.kind in "biuf"

    def numeric(self) -> "Column":
        """The column for a role that takes numbers: its codes, unless its labels say what they stand for."""
        if self._codes is None or not self.is_text(np.ones(len(self.cells), bool)):
            return self
        return Column(self.name, self._codes)

    def refuse(self, where: np.ndarray, cause: str, among: np.ndarray | None = None) -> None:
        """Raise InputError for the first row in the mask `where`, which covers the rows `among`, or all."""
        if where.any():
            row = int(where.argmax() if among is None else np.flatnonzero(among)[where.argmax()])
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
        return self._readings_of(slice(None))

    def _readings_of(self, part: slice) -> list[spelling.Number]:
        def read(cell: Any, folded: str) -> spelling.Number:
            value = float(cell) if isinstance(cell, _NUMERIC) else spelling.YES_NO.get(folded)
            if value is None:
                return spelling.read_number(folded)
            return spelling.Number(dict.fromkeys(spelling.MARKS, value))

        return list(map(read, self._distinct[1][part], self._folded[part]))

    def _rows(self, of_distinct: list[Any]) -> np.ndarray:
        return np.array(of_distinct)[self._distinct[0]]

    def missing(self, among_numbers: bool) -> np.ndarray:
        if self._typed:
            return self.cells.isna().to_numpy()
        empty = spelling.EMPTY + (spelling.EMPTY_AMONG_NUMBERS if among_numbers else ())
        return self._rows(
            [text in empty or bool(spelling.SPREADSHEET_ERROR.fullmatch(text)) for text in self._folded]
        )

    def missing_code(self) -> np.ndarray:
        """Which codes are missing. `NA` is so among numbers, and may be North America among words."""
        numeric = self._typed or all(
            reading.by_mark or text in spelling.EMPTY + spelling.EMPTY_AMONG_NUMBERS
            for text, reading in zip(self._folded[:1000], self._readings_of(slice(1000)), strict=True)
        )
        return self.missing(among_numbers=numeric)

    def spells(self, texts: Container[str]) -> np.ndarray:
        """Which rows, once folded, are among `texts`."""
        return self._rows([text in texts for text in self._folded])

    def examples(self, count: int) -> list[str]:
        """The first `count` distinct cells that are not empty, as text."""
        labels = map(_label, self.cells.dropna().head(5000).unique() if self._typed else self._distinct[1])
        return list(
            itertools.islice((text for text in labels if spelling.fold(text) not in spelling.EMPTY), count)
        )

    def identities(self, rows: np.ndarray) -> np.ndarray:
        """A number for each of `rows`, from 0 in order of appearance, that only the very same text shares."""
        if self._typed:
            return pd.factorize(self._distinct[0][rows])[0]
        texts = pd.factorize(np.array([_label(cell) for cell in self._distinct[1]], object))[0]
        return pd.factorize(texts[self._distinct[0][rows]])[0]

    def whole_numbers(self, rows: np.ndarray) -> np.ndarray | None:
        """The values in `rows`, if they are all plain whole numbers."""
        if self._typed:
            values = self.cells.to_numpy(float, na_value=np.nan)[rows]
        elif all(re.fullmatch(r"\d+(\.0+)?", text) or text == "NA" for text in self.examples(20)):
            values = pd.to_numeric(self.cells[rows].astype(str), errors="coerce").to_numpy(
                float, na_value=np.nan
            )
        else:
            return None
        return values if np.isfinite(values).all() and (values == values.round()).all() else None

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

    def percentages(self, rows: np.ndarray) -> np.ndarray:
        """Which of `rows` are written with %."""
        if self._typed:
            return np.zeros(rows.sum(), bool)
        return self._rows([reading.unit == "%" for reading in self._readings])[rows]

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
        # A number has lost its spelling: 2.5 is the level 2.50, unless another level has that value too.
        by_value = {_value(level): at for at, level in enumerate(levels)}
        values = collections.Counter(map(_value, levels))

        def find(text: str) -> int:
            value = _value(text)
            return position.get(text, by_value[value] if value is not None and values[value] == 1 else -1)

        found = self._rows(list(map(find, self._folded)))
        self.refuse(rows & (found < 0), f"is not among the fitted levels {reprlib.repr(list(levels))}")
        return found[rows]
