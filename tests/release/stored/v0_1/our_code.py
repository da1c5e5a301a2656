"""A user's module, which mixed.toml names. The stored results depend on its code: do not edit it."""

import math

import jax
import jax.numpy as jnp

import jaxprice as jp


def shaded(valuations, share, p_max):
    return jnp.clip(share * valuations, 0, p_max)


class Commit(jp.Policy):
    share: float = jp.constant(0.8, above=0)

    def plan(self, problem):
        return jp.Plan(ends=(problem.horizon // 3,))

    def init(self, problem):
        return {"fitted": False, "intercept": 0.0, "theta": jnp.zeros(problem.d)}

    def quote(self, problem, state, contexts, uniforms, valid):
        greedy = shaded(state["intercept"] + contexts @ state["theta"], self.share, problem.p_max)
        return jnp.where(state["fitted"], greedy, uniforms * problem.p_max), state

    def refit(self, problem, state, log):
        pilot = jp.estimators.fit_pilot(log, problem.p_max)
        return {"fitted": True, "intercept": pilot.intercept, "theta": pilot.theta}


class Discounted(jp.LPSP):
    def quote(self, problem, state, contexts, uniforms, valid):
        quote, state = jp.LPSP.explain(self, problem, state, contexts, uniforms, valid)
        return quote.prices * (1 - 0.1 / math.log(problem.horizon)), state


class Staircase(jp.RoundPolicy):
    target: float = jp.constant(0.8, above=0, at_most=1)

    def init(self, problem):
        return {"price": problem.p_max / 2, "rounds": 4.0}

    def price(self, problem, state, context, uniform):
        return state["price"]

    def update(self, problem, state, context, price, sale):
        step = problem.p_max * (sale - self.target) / state["rounds"]
        return {"price": price + step, "rounds": state["rounds"] + 1}


class Gumbel(jp.noise.Noise):
    scale: float = jp.constant(0.2, above=0)

    def tail(self, z):
        return 1 - jnp.exp(-jnp.exp(-z / self.scale))


def curved(context, price):
    return jax.nn.sigmoid((1 + context[0] * context[1] - price) / 0.1)


def curved_market():
    return jp.DemandMarket(curved, p_max=2.0, contexts=jp.contexts.Uniform(d=2))
