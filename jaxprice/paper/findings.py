"""The numbers behind each figure's claim, as rows and as tables."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxprice.core.statistics import estimate
from jaxprice.paper import settings
from jaxprice.report import differences, exponents, fit_exponent, summarise, tables
from jaxprice.report.summaries import Row, share_of_benchmark
from jaxprice.study import Results


class Finding(NamedTuple):
    name: str
    rows: list[Row]
    table: tables.Table


def regret(parts: list[Results]) -> Finding:
    rows = [row for results in parts for row in summarise(results)]
    return Finding("regret", rows, tables.regret_table(rows, quantiles=False))


def rounded_regret(parts: list[Results]) -> Finding:
    """Figure 3: the regret of the rounds whose price was rounded."""
    rows = []
    for results in parts:
        for cell in results.cells:
            by_stage = results.cell(cell.market, cell.policy, cell.horizon)["regret_rounding"].values
            costs = by_stage[np.isfinite(results.final(cell))].sum(axis=1)
            row: Row = {"market": cell.market, "policy": cell.policy, "horizon": cell.horizon}
            row |= {"seeds": len(costs)} | {k: float(v) for k, v in estimate(costs)._asdict().items()}
            rows.append(row | share_of_benchmark(row["mean"], results, cell))
    # The counts of a regret table belong to whole runs, and stand in the table of total regret.
    plain: Row = dict.fromkeys(("informed", "failed", "uncharged", "missing", "clipped", "cpu_seconds"), 0)
    plain |= {"median": np.nan, "p95": np.nan}
    table = tables.regret_table([row | plain for row in rows], quantiles=False)
    return Finding("rounded", rows, table._replace(title="Regret of the rounded rounds alone"))


def linear_minus_square_root(parts: list[Results]) -> Finding:
    """Figure 3: what linear rounding adds to total regret, with what it teaches taken off."""
    rows = [
        row
        for results in parts
        for beta in settings.BETAS
        for row in differences(results, settings.rounding_label(settings.SQUARE_ROOT, beta))
        if row["policy"] == settings.rounding_label(settings.LINEAR, beta)
    ]
    return Finding("differences", rows, tables.difference_table(rows))


def decay(parts: list[Results]) -> Finding:
    """Figure 4: the exponent in T, within each range of horizons."""
    rows = [row for results in parts for row in exponents(results)]
    return Finding("exponents", rows, tables.exponent_table(rows))


def growth_in_d(parts: list[Results]) -> Finding:
    """Figure 5: the slope of log mean regret on log d, which linear growth would put at 1."""
    rows, body = [], []
    for results in parts:
        cells = {(cell.market, cell.policy): cell for cell in results.cells}
        policies = dict.fromkeys(cell.policy for cell in results.cells)
        for market, policy in itertools.product(settings.MARKETS, policies):
            family = [cells[settings.dimension_label(market, d), policy] for d in settings.DIMENSIONS]
            fitted = fit_exponent(settings.DIMENSIONS, np.stack(list(map(results.final, family)), axis=1))
            horizon = family[0].horizon
            rows.append({"market": market, "policy": policy, "horizon": horizon} | fitted._asdict())
            interval = "-" if np.isnan(fitted.low) else f"{fitted.low:z.3f} to {fitted.high:z.3f}"
            body.append(
                [market, policy, f"{horizon:,}", f"{fitted.seeds:,}", f"{fitted.exponent:z.3f}", interval]
            )
    header = ["market", "policy", "T", "seeds", "exponent", "95% interval"]
    return Finding("growth", rows, tables.Table("Exponents in d; linear growth is 1", header, body, 2, []))


def rivals_minus_lpsp(parts: list[Results]) -> Finding:
    """Figure 6."""
    rows = [row for results in parts for row in differences(results, "lpsp") if row["policy"] != "uniform"]
    return Finding("differences", rows, tables.difference_table(rows))
