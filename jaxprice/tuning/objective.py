"""What tuning minimises: normalised regret over several cases, with a penalty for lost coverage."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.core.leaves import Leaf
from jaxprice.markets.base import BaseMarket
from jaxprice.policies.protocol import Policy
from jaxprice.tuning.measuring import Measured, measure, measure_pathwise

FIRST_TUNING_INDEX = 2**30  # replications below it are left for judging and for studies
OFFSET = 0.05  # keeps the logarithm's slope finite where regret can reach zero
PENALTY = 10.0  # a point of coverage below the floor, or of failed runs, costs as much as a tenth more regret


class Case(NamedTuple):
    """A market and a horizon to tune on, with an optional floor on mean last-epoch coverage."""

    market: BaseMarket
    horizon: int
    min_coverage: float | None = None


class Score(NamedTuple):
    """`regret` is the mean over cases of regret over its start's; `loss` adds the penalty to its log."""

    loss: float
    regret: float
    coverage: float  # the lowest over the cases with a floor, or over all if none has one
    gradient: Any  # of the loss, in each parameter's own units
    failed: float = 0.0  # the share of its runs


class Objective:
    """The loss over `cases`. Its user sets the three attributes below once they are known."""

    seeds = 1  # in one evaluation
    slots = 1  # policies in a batch
    scales: Sequence[float] = ()  # each case's starting regret

    def __init__(self, cases: Sequence[Case], tail: float, seed: int) -> None:
        self.cases, self.tail, self.seed = cases, tail, seed
        self.rounds_per_seed = sum(case.horizon for case in cases)

    def batch(self, number: Any) -> np.ndarray:
        """The replications of that batch of fresh seeds, or a row for each of several."""
        return FIRST_TUNING_INDEX + np.add.outer((number + 1) * self.seeds, np.arange(self.seeds))

    def measure(
        self, policies: Sequence[Policy], indices: np.ndarray, leaves: Sequence[Leaf] = ()
    ) -> list[tuple[Measured, ...]]:
        """For each policy, each case. With `leaves` there is one policy, and it has pathwise derivatives."""
        if leaves:
            setting: Any = np.ravel(indices), self.seed, leaves
            return [tuple(measure_pathwise(policies[0], *case[:2], *setting) for case in self.cases)]
        by_case = [measure(policies, *case[:2], indices, self.seed, self.slots) for case in self.cases]
        return list(zip(*by_case, strict=True))

    def in_tail(self, seeds: int) -> int:
        return math.ceil(self.tail * seeds)

    def _worst(self, regret: np.ndarray) -> np.ndarray:
        """The rows in the tail."""
        return np.argsort(regret)[-self.in_tail(len(regret)) :]

    def starting_regrets(self, start: Policy) -> list[float]:
        regrets = []
        for case, measured in zip(self.cases, self.measure([start], self.batch(-1))[0], strict=True):
            regrets.append(float(measured.regret[self._worst(measured.regret)].mean()))
            if not regrets[-1] > 0:
                raise InputError(f"the starting policy's regret is {regrets[-1]:g}; it must be positive")
            if case.min_coverage is not None and np.isnan(measured.coverage).any():
                raise InputError(
                    f"{type(start).__name__} keeps no price interval, so it has no coverage to keep"
                )
        return regrets

    def scores(self, policies: Sequence[Policy], batch: Any, leaves: Sequence[Leaf] = ()) -> list[Score]:
        """All on one `batch` of seeds, or each on its own."""
        return [self._score(cases) for cases in self.measure(policies, self.batch(batch), leaves)]

    def _score(self, cases: Sequence[Measured]) -> Score:
        failed = regret = penalty = d_regret = d_penalty = 0.0
        floored: list[float] = []
        others: list[float] = []
        for case, measured, scale in zip(self.cases, cases, self.scales, strict=True):
            worst, weight = self._worst(measured.regret), 1 / (scale * len(self.cases))
            coverage = float(measured.coverage.mean())
            (others if case.min_coverage is None else floored).append(coverage)
            shortfall = max((case.min_coverage or 0) - coverage, 0) if case.min_coverage else 0
            regret += weight * measured.regret[worst].mean()
            failures = 0.0 if measured.failed is None else float(measured.failed.mean())
            failed += failures / len(self.cases)
            penalty += PENALTY * (shortfall + failures)
            if measured.d_regret is not None:
                d_regret = d_regret + weight * measured.d_regret[worst].mean(axis=0)
                d_penalty = d_penalty - (PENALTY * measured.d_coverage.mean(axis=0) if shortfall else 0)
        positive = max(regret, 0) + OFFSET  # under a stock, a lucky batch beats the benchmark
        return Score(
            math.log(positive) + penalty,
            float(regret),
            min(floored or others),
            d_regret / positive + d_penalty,
            failed,
        )
