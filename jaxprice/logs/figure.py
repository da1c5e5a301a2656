"""A fit's demand curve over the binned data."""

import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxprice.logs.sample import wilson_interval

_MOST_BINS, _FEWEST_IN_A_BIN = 40, 5


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Until pyplot has drawn something, Jupyter would show a figure as text."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


def plot(curve: pd.DataFrame, adjusted: np.ndarray, sales: np.ndarray, method: str) -> Figure:
    count = int(np.clip(np.sqrt(len(sales)) / 2, 3, _MOST_BINS))
    edges = np.linspace(curve["price"].min(), curve["price"].max(), count + 1)
    groups = pd.DataFrame({"price": adjusted, "sold": sales}).groupby(pd.cut(adjusted, edges), observed=True)
    bins = groups.mean().assign(rows=groups.size()).query(f"rows >= {_FEWEST_IN_A_BIN}")
    rate = bins["sold"].to_numpy()
    reach = np.abs(wilson_interval(rate, bins["rows"].to_numpy()) - rate)

    figure = _Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot(curve["price"], curve["demand"], label=f"{method} fit")
    axes.fill_between(curve["price"], curve["low"], curve["high"], alpha=0.25, label="pointwise 95% band")
    label = "binned data, 95% intervals"
    axes.errorbar(bins["price"], rate, reach, fmt=".", color="0.25", elinewidth=0.7, label=label)
    axes.set(
        xlabel=r"price, adjusted to the average customer: $p - (c - \bar c)^\top \theta$",
        ylabel="probability of a sale",
    )
    axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
