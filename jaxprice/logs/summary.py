"""A fit for people to read: as text, and as a figure."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxprice.logs.sample import Z_95, wilson_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BINS, _FEWEST_IN_A_BIN = 40, 5


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)


def as_text(fit: dict[str, Any]) -> str:
    """`fit` is `Model.to_dict()`."""
    lines = [
        f"{fit['rows']:,} rows ({fit['dropped']:,} left out for missing values), "
        f"{fit['sale_rate']:.1%} sold, prices {fit['p_min']:.6g} to {fit['p_max']:.6g}; {fit['method']} fit",
    ]
    if fit["theta"]:
        width = max(len(_shown(name)) for name in ["feature", *fit["theta"]])
        lines += ["", f"{'feature':{width}}  {'theta':>10}  {'std. error':>10}  95% interval"]
        for name, theta in fit["theta"].items():
            error = fit["theta_se"][name]
            rest = f"{'-':>10}  redundant"
            if error is not None:
                rest = f"{error:10.3g}  {theta - Z_95 * error:.4g} to {theta + Z_95 * error:.4g}"
            lines.append(f"{_shown(name):{width}}  {theta:10.4g}  {rest}")
    lines += [
        f"{_shown(column)} is measured against {_shown(level)}"
        for column, level in fit["reference_levels"].items()
    ]
    loss = fit["log_loss"]
    lines += [
        "",
        f"One unit of price changes the chance of a sale by {fit['price_effect']:.3g} on average.",
        "",
        f"held-out log-loss, five folds of {loss['rows']:,} rows (lower is better)",
        f"  {fit['method']:24} {loss['model']:.5f}",
        f"  {'logit':24} {loss['logit']:.5f}  "
        f"(difference {loss['logit'] - loss['model']:+.5f}, standard error {loss['gain_se']:.5f})",
        f"  {'logit without the price':24} {loss['logit_without_price']:.5f}",
    ]
    return "\n".join(lines)


def plot(curve: pd.DataFrame, adjusted: np.ndarray, sales: np.ndarray, method: str) -> "Figure":
    from matplotlib.figure import Figure

    count = int(np.clip(np.sqrt(len(sales)) / 2, 3, _MOST_BINS))
    edges = np.linspace(curve["price"].min(), curve["price"].max(), count + 1)
    groups = pd.DataFrame({"price": adjusted, "sold": sales}).groupby(pd.cut(adjusted, edges), observed=True)
    bins = groups.mean().assign(rows=groups.size()).query(f"rows >= {_FEWEST_IN_A_BIN}")
    rate = bins["sold"].to_numpy()
    reach = np.abs(wilson_interval(rate, bins["rows"].to_numpy()) - rate)

    figure = Figure(figsize=(6.4, 4.2), dpi=150, layout="constrained")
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
