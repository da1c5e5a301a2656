"""The leaderboard's tables and figure, from the results of its study.

Run: python -m benchmarks.leaderboard.tables. It prints the tables of docs/results/leaderboard.md, and
writes leaderboard.csv and leaderboard.png beside it.
"""

import functools

import numpy as np
import pandas as pd

import jaxprice as jp
from benchmarks.harness import ROOT, between, ratio_of_means, with_margin
from jaxprice.core.statistics import estimate
from jaxprice.markets.named import FIRST_NINE
from jaxprice.report import style
from jaxprice.report.tables import Table, markdown, marked

OURS, DOCS = "spline-thompson", ROOT / "docs" / "results"


class Board:
    """Final regret, `final[market][policy]` (horizons, seeds), with the same customers throughout."""

    def __init__(self, results):
        self.horizons = list(dict.fromkeys(cell.horizon for cell in results.cells))
        self.informed = {cell.policy: cell.informed for cell in results.cells}
        self.seeds, self.final = results.cells[0].seeds, {}
        for cell in results.cells:
            blank = np.full((len(self.horizons), self.seeds), np.nan)
            own = self.final.setdefault(cell.market, {}).setdefault(cell.policy, blank)
            own[self.horizons.index(cell.horizon)] = results.final(cell)
        if not all(np.isfinite(own).all() for market in self.final.values() for own in market.values()):
            raise SystemExit("some replications went non-finite: see `jaxprice report`")

    def label(self, policy):
        return marked(policy, self.informed[policy])

    def on_nine(self, policy):
        """(horizons, markets, seeds), on the markets where every policy runs."""
        return np.stack([self.final[market][policy] for market in FIRST_NINE], axis=1)

    @functools.cached_property
    def ranking(self):
        """All but the clairvoyant, by the geometric mean of regret over those markets and the horizons."""
        learners = [policy for policy in self.final[FIRST_NINE[0]] if policy != "clairvoyant"]
        return sorted(learners, key=lambda policy: np.log(self.on_nine(policy).mean(axis=2)).mean())

    def best(self, market, at, informed):
        """The informed or the uninformed rival with the least regret at horizon `at`, and that regret."""
        rivals = {
            policy: own[at]
            for policy, own in self.final[market].items()
            if policy not in (OURS, "clairvoyant") and self.informed[policy] == informed
        }
        return min(rivals.items(), key=lambda item: item[1].mean(), default=None)


def spelled(value, low, high):
    places = 2 if value < 3 else 1 if value < 30 else 0
    return between(value, low, high, f".{places}f")


def ranking_table(board):
    body = []
    for policy in board.ranking:
        ratios = map(ratio_of_means, board.on_nine(policy), board.on_nine(OURS))
        body.append([board.label(policy), *("1" if policy == OURS else spelled(*one) for one in ratios)])
    return Table("", ["policy", *(f"T = {T:,}" for T in board.horizons)], body, 1, [])


def contest_table(board, at):
    def beside(market, informed):
        if (best := board.best(market, at, informed)) is None:
            return ["", ""]
        return [best[0], spelled(*ratio_of_means(board.final[market][OURS][at][None], best[1][None]))]

    def on_nine(informed):
        theirs = np.array([board.best(market, at, informed)[1] for market in FIRST_NINE])
        return ["", spelled(*ratio_of_means(board.on_nine(OURS)[at], theirs))]

    body = [
        [market, with_margin(finals[OURS][at]), *beside(market, False), *beside(market, True)]
        for market, finals in board.final.items()
    ]
    body.insert(len(FIRST_NINE), ["these nine, in geometric mean", "", *on_nine(False), *on_nine(True)])
    return Table("", ["market", OURS, "best rival", "over it", "best informed", "over it"], body, 1, [])


def cells(board):
    """A row for each cell: its mean regret and its paired excess over ours, with 95% intervals."""
    for market, finals in board.final.items():
        for policy, regrets in finals.items():
            for horizon, own, ours in zip(board.horizons, regrets, finals[OURS], strict=True):
                row = {
                    "market": market,
                    "policy": policy,
                    "informed": board.informed[policy],
                    "horizon": horizon,
                }
                row |= {"seeds": board.seeds, "p95": np.quantile(own, 0.95)}
                for name, values in (("regret", own), ("excess", own - ours)):
                    mean, _, low, high = estimate(values)
                    row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
                yield row


def draw(board):
    shown = [policy for policy in board.ranking if policy != OURS]
    figure, panels = style.panels(len(board.horizons))
    figure.set_size_inches(9.3, 5.8)
    styles = {
        "one market": {"marker": "|", "markersize": 6, "color": "0.55", "linestyle": ""},
        "geometric mean, with its 95% interval": {"marker": "o", "color": style.COLOURS[0], "linestyle": ""},
    }
    for at, axes in enumerate(panels):
        for row, policy in enumerate(shown):
            own, ours = board.on_nine(policy)[at], board.on_nine(OURS)[at]
            mean, low, high = ratio_of_means(own, ours)
            one, overall = styles.values()
            axes.plot(own.mean(axis=1) / ours.mean(axis=1), [row] * len(own), **one)
            axes.errorbar(mean, row, xerr=[[mean - low], [high - mean]], **overall)
        axes.axvline(1, color=style.COLOURS[1])
        axes.set(xscale="log", xlabel=f"mean regret over {OURS}'s", ylim=(len(shown) - 0.5, -0.5))
        axes.set_title(f"T = {board.horizons[at]:,} ({board.seeds} seeds)")
        axes.set_yticks(range(len(shown)), [board.label(policy) if at == 0 else "" for policy in shown])
        axes.xaxis.set_major_formatter("{x:g}")
    style.legend(figure, styles)
    return figure


def main():
    board = Board(jp.load_results("results/leaderboard"))
    print(markdown(ranking_table(board)))
    for at, horizon in list(enumerate(board.horizons))[1:]:
        print(f"T = {horizon:,}\n\n{markdown(contest_table(board, at))}")
    pd.DataFrame(cells(board)).to_csv(DOCS / "leaderboard.csv", index=False, float_format="%.5g")
    with style.paper_style():
        style.save_figure(draw(board), DOCS / "leaderboard", ["png"])


if __name__ == "__main__":
    main()
