"""The tuned policy against its start, on seeds that the search never saw."""

from typing import Any

import numpy as np

from jaxprice.core.statistics import estimate
from jaxprice.policies.protocol import Policy
from jaxprice.tuning.measuring import Measured
from jaxprice.tuning.objective import Objective
from jaxprice.tuning.storage import Rows

_SLACK = 0.1  # of coverage: a loss that the held-out seeds' own noise does not explain
_AMPLE = 0.85


def judge(objective: Objective, start: Policy, tuned: Policy, holdout: int) -> Rows:
    rows = []
    results = zip(objective.cases, *objective.measure([start, tuned], np.arange(holdout)), strict=True)
    for number, (case, before, after) in enumerate(results):
        difference = estimate(after.regret - before.regret)
        figures = {
            "start": before.regret.mean(),
            "tuned": after.regret.mean(),
            "difference": difference.mean,
            "low": difference.low,
            "high": difference.high,
            "share": share_lost(after)["share"],
            "coverage": after.coverage.mean(),
            "start_coverage": before.coverage.mean(),
            "min_coverage": case.min_coverage or np.nan,
        }
        counts = {
            "case": number,
            "horizon": case.horizon,
            "seeds": holdout,
            "failed": int(after.failed.sum()),
        }
        rows.append(counts | {name: float(value) for name, value in figures.items()})
    return rows


def share_lost(measured: Measured) -> dict[str, Any]:
    """Regret over the clairvoyant's revenue, which is on average regret plus the policy's own."""
    regret, whole = measured.regret, measured.regret + measured.revenue
    share = low = high = np.nan
    if whole.sum() > 0:  # the interval is the delta method's
        share = regret.sum() / whole.sum()
        low, high = share + np.array(estimate((regret - share * whole) / whole.mean())[2:])
    counts = {"seeds": len(regret), "failed": int(measured.failed.sum())}
    return {"share": share, "low": low, "high": high, "regret": regret.mean()} | counts


def lost_coverage(report: Rows) -> list[str]:
    """A line for each case whose coverage is well below its floor or, with none, below its start's."""
    messages = []
    for row in report:
        now, start, floor = (row.get(key) for key in ("coverage", "start_coverage", "min_coverage"))
        now, start, floor = np.array([now, start, floor], float)  # a stored NaN is None
        said = (
            f"the tuned policy keeps the best price in play for {now:.0%} of customers in case {row['case']}"
        )
        if now < floor - _SLACK:
            messages.append(f"{said}, under the floor of {floor:.0%}")
        elif np.isnan(floor) and now < min(start - _SLACK, _AMPLE):
            messages.append(
                f"{said}, down from {start:.0%}; longer runs will suffer, so set a minimum coverage"
            )
    return messages
