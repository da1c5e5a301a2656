"""A study's figures, with a panel for each market: as pages of a report, or on the user's axes."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxprice.core.errors import InputError
from jaxprice.core.files import Write, write_atomically
from jaxprice.report import panel, style
from jaxprice.report.lines import KINDS, Line, by_market
from jaxprice.study import Results

__all__ = ["KINDS", "pages", "plot_horizons", "plot_regret", "save_pages"]

_PANELS_A_PAGE = 9
_LINES_A_PANEL = 28
Labels = str | Sequence[str] | None
Panels = list[tuple[str, list[Line]]]  # each with its market


def plot_regret(
    results: Results,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    *,
    policies: Labels = None,
    markets: Labels = None,
    horizon: int | None = None,
    log: bool = False,
    size: tuple[float, float] | None = None,
) -> Figure:
    """Mean cumulative regret against the round, with 95% bands. It returns the figure that it drew on.

    ax: your axes, or one for each market. Without it there is a new figure, of any `size` in inches.
    policies, markets: the labels to show, in order.
    horizon: by default the longest.
    log: both axes are logarithmic. Otherwise a policy with far more regret than the others leaves by the top.
    """
    chosen = _checked(results).select(policies, markets, horizon)
    return _plot(results, chosen, "regret-loglog" if log else "regret", ax, size)


def plot_horizons(
    results: Results,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    *,
    policies: Labels = None,
    markets: Labels = None,
    size: tuple[float, float] | None = None,
) -> Figure:
    """Final regret against the horizon, log-log. The legend gives each fitted slope, and the theory's.

    The arguments are those of `plot_regret`.
    """
    chosen = _checked(results).select(policies, markets)
    if len({cell.horizon for cell in chosen.cells}) < 2:
        raise InputError(
            f"plot_horizons needs two horizons or more, but there is only {chosen.cells[0].horizon:,}"
        )
    return _plot(results, chosen, "horizons", ax, size)


def _checked(results: Any) -> Results:
    if not isinstance(results, Results):
        raise InputError(
            f"results must come from Study.run or jp.load_results, got a {type(results).__name__}"
        )
    return results


def _plot(results: Results, chosen: Results, name: str, ax: Any, size: Any) -> Figure:
    shown = list(by_market(chosen, name, results.policies).items())
    if not shown:
        raise InputError(f"{results.folder} holds no regret that this figure could show")
    if ax is None:
        return _page(chosen, name, shown, size)
    own = np.ravel(np.array(ax, object)).tolist()
    if size is not None:
        raise InputError("size is for a new figure; with ax, size your own")
    if not all(isinstance(axes, Axes) for axes in own):
        raise InputError(f"ax must be Matplotlib axes, got a {type(ax).__name__}")
    if len(own) == 1 < len(shown):
        pairs = enumerate((market, line) for market, lines in shown for line in lines)
        joined = [line._replace(name=f"{line.name} on {market}", number=at) for at, (market, line) in pairs]
        style.legend_inside(own[0], panel.draw(own[0], name, joined, False))
    elif len(own) < len(shown):
        raise InputError(f"{len(own)} axes are too few for {len(shown)} markets; choose some with markets=")
    else:
        for axes, (market, lines) in zip(own, shown, strict=False):
            style.legend_inside(axes, _draw(axes, chosen, name, market, lines, False))
    return own[0].figure.figure  # a subfigure's is the whole one


def pages(
    results: Results, name: str, policies: Labels = None, size: tuple[float, float] | None = None
) -> Iterator[Figure]:
    """The figure `name`, nine markets to a page; no page where the study has nothing to show."""
    chosen, found = results.select(policies), list[Panels]()
    for market, lines in by_market(chosen, name, results.policies).items():
        for first in range(0, len(lines), _LINES_A_PANEL):  # too many for one panel go on in the next page
            if not found or len(found[-1]) == _PANELS_A_PAGE or first:
                found.append([])
            found[-1].append((market, lines[first : first + _LINES_A_PANEL]))
    return (_page(chosen, name, shown, size) for shown in found)


def _page(results: Results, name: str, shown: Panels, size: tuple[float, float] | None) -> Figure:
    with style.paper_style():
        figure, panels = style.panels(len(shown), size=size)
        looks = [_draw(axes, results, name, *one, True) for axes, one in zip(panels, shown, strict=True)]
        if name == "horizons":  # each market has its own slopes
            style.legends_below(figure, looks, grow=size is None)
        else:
            style.legend(figure, {text: one[text] for one in looks for text in one}, grow=size is None)
        if size is not None:
            style.require_room(figure)
    return figure


def _draw(axes: Axes, results: Results, name: str, market: str, lines: list[Line], ours: bool) -> style.Looks:
    cells = [cell for cell in results.cells if cell.market == market]
    looks = panel.draw(axes, name, lines, shares_legend=ours)
    if name != "horizons":
        panel.mark_changes(axes, max(cells, key=lambda cell: cell.horizon))
    counts = sorted({int(np.isfinite(results.final(cell)).sum()) for cell in cells})
    seeds = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    if not axes.get_title():
        style.title(axes, textwrap.fill(f"{market} ({seeds} seed{'s' * (counts != [1])})", 44))
    return looks


def save_pages(
    figures: Iterable[Figure],
    folder: Path,
    name: str,
    formats: Sequence[str] = ("png", "pdf"),
    write: Write = write_atomically,
) -> list[Path]:
    """Into `folder`, as `name`, `name`-2 and so on."""
    return [
        path
        for page, figure in enumerate(figures, 1)
        for path in style.save_figure(
            figure, folder / (name if page == 1 else f"{name}-{page}"), formats, write
        )
    ]
