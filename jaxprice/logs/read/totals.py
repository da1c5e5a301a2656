"""Rows of totals, which a spreadsheet adds to a table of counts and which would count every offer again."""

import contextlib

import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.logs.read import spelling
from jaxprice.logs.read.coding import column_at
from jaxprice.logs.read.columns import Column
from jaxprice.logs.read.tables import RawTable

_LABELS = {
    word + end
    for word in ("total", "totals", "subtotal", "grand total", "sum", "all", "gesamt", "summe")
    for end in ("", ":")
}
_FEWEST_ADDED = 4  # without a label, a sum of fewer rows may be chance


def total_rows(table: RawTable, price: Column, counts: Column, is_sale: bool, mark: str | None) -> np.ndarray:
    """Labelled rows whose `counts` add up the others', or else a last row that adds up the prices too.

    In a log of single offers `counts` is the sale column, and only a labelled last row can be a total.
    """
    filled = ~counts.missing(among_numbers=True)
    last = filled & (np.cumsum(filled) == filled.sum())

    def adds_up(column: Column, rows: np.ndarray, times: tuple[int, ...] = (1,)) -> bool:
        try:
            values = column.numbers(filled, mark, fixed=False)
        except InputError:  # reading the column proper says why
            return False
        total, rest = values[rows[filled]].sum(), values[~rows[filled]].sum()
        return bool(total > 0 and np.isclose(total, np.multiply(times, rest), 1e-6).any())

    if is_sale:
        cells = table.frame[last].to_numpy().flat
        return last & (any(spelling.fold(str(cell)) in _LABELS for cell in cells) and adds_up(counts, last))
    labelled = filled & _labelled(table)
    if adds_up(counts, labelled, times=(1, 2)):  # twice, with subtotals and then a grand total
        return labelled
    # The counts alone prove nothing: a test of prices often gives half of the offers to its last row.
    return last & (filled.sum() > _FEWEST_ADDED and adds_up(counts, last) and adds_up(price, last))


def _labelled(table: RawTable) -> np.ndarray:
    found = np.zeros(len(table.frame), bool)
    for at, dtype in enumerate(table.frame.dtypes):
        with contextlib.suppress(InputError):  # a column of lists, which need not be used
            found |= dtype.kind == "O" and column_at(table, at).spells(_LABELS)
    return found
