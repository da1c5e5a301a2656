"""What each kind of figure shows: for each market, a line with its 95% band for each policy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxprice.core.statistics import Estimate
from jaxprice.report.statistics import slope
from jaxprice.report.summaries import group
from jaxprice.report.tables import marked
from jaxprice.study import Results
from jaxprice.study.cells import Cell

Series = tuple[np.ndarray, Estimate] | None


class Line(NamedTuple):
    """`number` is the policy's place in the whole study, so that it looks the same in every figure."""

    name: str
    number: int
    x: np.ndarray
    y: Estimate
    remark: str


class Kind(NamedTuple):
    series: Callable[[Results, list[Cell]], Series]  # from one policy's cells on one market, by horizon
    x_label: str
    y_label: str
    scales: tuple[str, str]


def _at_longest_horizon(name: str) -> Callable[[Results, list[Cell]], Series]:
    return lambda results, cells: results.curve(cells[-1], name)


def _coverage(results: Results, cells: list[Cell]) -> Series:
    series = results.curve(cells[-1], "coverage")
    return None if series is None else (series[0], Estimate(*np.clip(series[1], 0, 1)))


def _over_horizons(results: Results, cells: list[Cell]) -> Series:
    if len(cells) < 2:
        return None
    estimates = list(map(results.summary, cells))
    return np.array([cell.horizon for cell in cells]), Estimate(*np.array(estimates).T)


_STAGE_END = "last round of the stage"
KINDS = {
    "regret": Kind(_at_longest_horizon("regret"), "round $t$", "cumulative regret", ("linear", "linear")),
    "regret-loglog": Kind(_at_longest_horizon("regret"), "round $t$", "cumulative regret", ("log", "log")),
    "horizons": Kind(_over_horizons, "horizon $T$", "final regret", ("log", "log")),
    "width": Kind(_at_longest_horizon("width"), _STAGE_END, "mean interval width", ("log", "linear")),
    "coverage": Kind(_coverage, _STAGE_END, "coverage of $p^*$", ("log", "linear")),
}


def by_market(results: Results, name: str, order: Sequence[str]) -> dict[str, list[Line]]:
    """The lines of the figure `name`. `order` has all of the study's policies."""
    kind, numbers = KINDS[name], {policy: number for number, policy in enumerate(order)}
    found: dict[str, list[Line]] = {}
    for (market, policy), cells in group(results.cells, "market", "policy").items():
        series = kind.series(results, cells)
        if series is not None and kind.scales[1] == "log":
            series = _clear_of_zero(series)
        if series is not None:
            remark = _slopes(results, cells) if name == "horizons" else ""
            line = Line(marked(policy, cells[-1].informed), numbers[policy], *series, remark)
            found.setdefault(market, []).append(line)
    return found


def _slopes(results: Results, cells: list[Cell]) -> str:
    """As in the table of exponents."""
    finals = np.stack([results.final(cell) for cell in cells], axis=1)
    finals, horizons = finals[np.isfinite(finals).all(axis=1)], np.array([cell.horizon for cell in cells])
    fitted = slope(horizons, finals.mean(axis=0, dtype=float)) if len(finals) else None
    slopes = {"slope": fitted, "theory": cells[0].exponent}
    return ", ".join(
        f"{name} {one:z.2f}" for name, one in slopes.items() if one is not None and np.isfinite(one)
    )


def _clear_of_zero(series: tuple[np.ndarray, Estimate]) -> Series:
    """For a logarithmic axis: without a clairvoyant's rounding errors, and with bands that stay on it."""
    x, found = series
    kept = found.mean > 1e-6 * x
    if not kept.any():
        return None
    mean, stderr, low, high = (values[kept] for values in found)
    return x[kept], Estimate(mean, stderr, np.maximum(low, mean / 10), high)
