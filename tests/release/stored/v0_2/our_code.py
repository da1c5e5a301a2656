"""A user's module, which mixed.toml names. The stored results depend on its code: do not edit it."""

import numpy as np

import jaxprice as jp


class Staircase(jp.RoundPolicy):
    target: float = jp.constant(0.8, above=0, at_most=1)

    def init(self, problem):
        return {"price": problem.p_max / 2, "rounds": 4.0}

    def price(self, problem, state, context, uniform):
        return state["price"]

    def update(self, problem, state, context, price, sale):
        step = problem.p_max * (sale - self.target) / state["rounds"]
        return {"price": price + step, "rounds": state["rounds"] + 1}


class Greedy:
    def __init__(self, d, p_max, horizon, rng, arms=10):
        self.prices, self.rng = np.linspace(0, p_max, arms), rng
        self.earned, self.tried = np.zeros(arms), np.ones(arms)

    def price(self, context):
        explores = self.rng.random() < 0.1
        return self.rng.choice(self.prices) if explores else self.prices[np.argmax(self.earned / self.tried)]

    def update(self, context, price, sale):
        arm = np.abs(self.prices - price).argmin()
        self.earned[arm] += price * sale
        self.tried[arm] += 1
