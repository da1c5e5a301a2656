"""The picture of a tuning run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from jaxprice.report import style

if TYPE_CHECKING:
    import pandas as pd


def plot_history(history: "pd.DataFrame", parameters: Sequence[str]) -> Figure:
    """Regret, coverage and each of `parameters` against the rounds spent, from `Tuned.history`."""
    titles = {"regret": "regret over the start's", "coverage": "last-epoch coverage"}
    titles = {column: title for column, title in titles.items() if history[column].notna().any()}
    titles |= {name: name for name in parameters}
    with style.paper_style():
        figure, axes = style.panels(len(titles))
        for panel, (column, title) in zip(axes, titles.items(), strict=True):
            values = history[column]
            numeric = values.dtype.kind in "if"
            panel.plot(history["rounds"], values if numeric else values.astype(str), marker="o")
            if numeric and 0 < 10 * values.min() < values.max():
                panel.set_yscale("log")
            panel.set_title(title, parse_math=False)
            panel.set_xlabel("simulated rounds")
    return figure
