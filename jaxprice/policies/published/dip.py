"""Distribution-free pricing: Luo, Sun and Liu (2024)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax

from jaxprice.core.component import Constant, constant, setting
from jaxprice.core.log import Log
from jaxprice.estimators.likelihood import fit_logit
from jaxprice.estimators.whitening import fit_whitening
from jaxprice.policies.parts.cell_ucb import CellState, CellUCB
from jaxprice.policies.parts.episodes import Episodes, after_opening
from jaxprice.policies.parts.index import Index
from jaxprice.policies.protocol import Plan, Problem

_RIDGE = 1e-3


class DIP(CellUCB):
    """A UCB over cells of the residual, with theta from a logistic regression (Luo and others, 2024).

    After `first` uniform prices, episodes double from `first`, and each runs `CellUCB`'s rule from empty
    counts. Theta is -(coefficients of c) / (coefficient of p) in a logistic regression of the last
    episode's sales on (1, c, p), projected on an l1 ball.

    It assumes a Lipschitz g and revenue that is curved at its peak. Its regret is T^(2/3) plus the cost of
    the error in theta, which need not vanish when the noise is not logistic. It is told nothing.

    Departures: the bound reads prices in shares of p_max; the cells cover the residuals that the last
    episode's contexts allow, not a known range; the ball, of `radius` * p_max, holds the coefficients of
    whitened contexts; and a fit in which sales do not fall with the price leaves theta as it was.
    """

    cells: Constant = constant(8.9, above=0)
    bonus: Constant = constant(2.2e-4, at_least=0)
    first: int = setting(64)
    radius: Constant = constant(1.0, above=0)

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "published": {"first": 128, "cells": 20, "bonus": 1 / 40, "ridge": 0.1, "max_cells": 256}
    }

    @property
    def regret_exponent(self) -> float:
        return 2 / 3

    def from_horizon(self, problem: Problem) -> Episodes:
        return after_opening(problem.horizon, self.first)

    def plan(self, problem: Problem) -> Plan:
        return Plan(self.from_horizon(problem).ends, sequential=True)

    def refit(self, problem: Problem, state: CellState, log: Log) -> CellState:
        index = state.index
        if problem.d:
            whitening = fit_whitening(log)
            fitted, _ = fit_logit(log, whitening, lambda prices: 0.5 - prices / problem.p_max, 0.0, _RIDGE)
            falls = fitted[1] > 0
            slopes = fitted[2:] / jnp.where(falls, fitted[1], 1)
            with jax.numpy_dtype_promotion("standard"):  # optax divides floats by integers
                slopes = optax.projections.projection_l1_ball(slopes, self.radius)
            # The cells absorb the level, so it is not fitted.
            theta = jnp.where(falls, whitening.theta(slopes), index.theta)
            index = Index.over(log, whitening.mean, theta, index.level)
        length = problem.derived(self).next_length(log)
        return self.restart(jnp.array(False), index, length)
