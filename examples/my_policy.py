"""A policy of your own: name it as `my_policy:GridUCB` in a study beside this file."""

import jax.numpy as jnp

import jaxprice as jp


class GridUCB(jp.RoundPolicy):
    """Upper confidence bounds over a grid of prices. It ignores the contexts."""

    arms: int = jp.setting(12, at_least=1)  # fixes a shape, so a new value compiles again
    bonus: float = jp.constant(0.3, at_least=0)  # an array, so a grid over it shares one program

    def init(self, problem):
        return {"tries": jnp.zeros(self.arms), "sales": jnp.zeros(self.arms)}

    def prices(self, problem):
        return problem.p_max * (jnp.arange(self.arms, dtype=float) + 0.5) / self.arms

    def price(self, problem, state, context, uniform):
        tries = state["tries"] + 1
        demand = (state["sales"] + 1) / tries + self.bonus / jnp.sqrt(tries)
        return self.prices(problem)[jnp.argmax(self.prices(problem) * demand)]

    def update(self, problem, state, context, price, sale):
        arm = jnp.argmin(jnp.abs(self.prices(problem) - price))
        return {"tries": state["tries"].at[arm].add(1), "sales": state["sales"].at[arm].add(sale)}
