"""The user's own policies, laws and markets."""

import math

import jax
import jax.numpy as jnp
import numpy as np

import jaxprice as jp

# One horizon and seed count throughout, so that few programs are compiled.
HORIZON, SEEDS = 300, 4


class GridUCB(jp.RoundPolicy):
    """The horizon sets a shape, and goes through `math`."""

    bonus: float = jp.constant(0.1, at_least=0, at_most=5)
    spacing: str = jp.setting("even", kind=("even", "squared"))

    def grid(self, problem):
        steps = jnp.linspace(0.2, 0.8, math.ceil(problem.horizon ** (1 / 3)))
        return problem.p_max * (steps if self.spacing == "even" else steps**2)

    def init(self, problem):
        assert isinstance(problem.horizon, int) and isinstance(problem.d, int)
        return {"tries": jnp.ones_like(self.grid(problem)), "sales": jnp.ones_like(self.grid(problem))}

    def price(self, problem, state, context, uniform):
        width = self.bonus * jnp.sqrt(math.log(problem.horizon) / state["tries"])
        grid = self.grid(problem)
        return grid[jnp.argmax(grid * (state["sales"] / state["tries"] + width))]

    def update(self, problem, state, context, price, sale):
        arm = jnp.argmin(jnp.abs(self.grid(problem) - price))
        return {"tries": state["tries"].at[arm].add(1), "sales": state["sales"].at[arm].add(sale)}

    def diagnostics(self, problem, state):
        return {"tries": state["tries"]}


class Commit(jp.Policy):
    """Every method of a block policy, and every member of its log. Its state has a row for each round."""

    share: float = jp.constant(0.8, above=0)
    stages: int = jp.setting(3, kind=int)
    differentiable = ("share",)
    presets = {"timid": {"share": 0.6}}  # noqa: RUF012

    def plan(self, problem):
        length = 10 * math.ceil(math.log(problem.horizon + 1))
        ends = [length * stage for stage in range(1, self.stages)]
        return jp.Plan(ends=ends, sequential=False, memory=True)

    def init(self, problem):
        fit = {"fitted": False, "intercept": 0.0, "theta": jnp.zeros(problem.d), "seen": jnp.zeros(6)}
        return fit | {"round": jnp.int32(0), "takings": jnp.zeros(problem.horizon)}

    def quote(self, problem, state, contexts, uniforms, valid):
        quote, state = self.explain(problem, state, contexts, uniforms, valid)
        return quote.prices, state

    def explain(self, problem, state, contexts, uniforms, valid):
        greedy = jnp.clip(self.share * (state["intercept"] + contexts @ state["theta"]), 0, problem.p_max)
        prices = jnp.where(state["fitted"], greedy, uniforms * problem.p_max)
        reach = 1 / math.log(problem.horizon + 1)
        exploring = jnp.broadcast_to(~state["fitted"], valid.shape)
        return jp.Quote(prices, (prices - reach, prices + reach), {"exploring": exploring}), state

    def record(self, problem, state, contexts, prices, sales, valid):
        rounds = state["round"] + jnp.arange(len(valid), dtype=jnp.int32)
        takings = state["takings"].at[rounds].add(jnp.where(valid, prices * sales, 0), mode="drop")
        return state | {"round": state["round"] + valid.sum(dtype=jnp.int32), "takings": takings}

    def refit(self, problem, state, log):
        def sold(contexts, prices, sales, valid):
            return jnp.where(valid, sales, 0).sum()

        def highest(carry, contexts, prices, sales, valid):
            return jnp.maximum(carry, jnp.where(valid, prices, 0).max())

        pilot = jp.estimators.fit_pilot(log.between(0, self.plan(problem).ends[0]), problem.p_max)
        seen = [log.sum(sold), log.history.sum(sold), log.fold(highest, jnp.zeros(()))]
        seen += [log.count, log.stage, jax.random.uniform(log.key)]
        seen = jnp.stack([jnp.asarray(number, float) for number in seen])
        return state | {"fitted": True, "intercept": pilot.intercept, "theta": pilot.theta, "seen": seen}

    def diagnostics(self, problem, state):
        return {"seen": state["seen"], "takings": state["takings"].sum()}


class Discounted(jp.LPSP):
    """A built-in's subclass, whose own method reads the horizon."""

    discount: float = jp.constant(0.1, at_least=0)

    def quote(self, problem, state, contexts, uniforms, valid):
        quote, state = jp.LPSP.explain(self, problem, state, contexts, uniforms, valid)
        return quote.prices * (1 - self.discount / math.log(problem.horizon)), state


class Floored(jp.Policy):
    """Any policy, kept above a floor."""

    inner: jp.Policy
    floor: float = jp.constant(0.5, at_least=0)

    def plan(self, problem):
        return self.inner.plan(problem)

    def init(self, problem):
        return self.inner.init(problem)

    def quote(self, problem, state, contexts, uniforms, valid):
        prices, state = self.inner.quote(problem, state, contexts, uniforms, valid)
        return jnp.maximum(prices, self.floor), state

    def record(self, problem, state, contexts, prices, sales, valid):
        return self.inner.record(problem, state, contexts, prices, sales, valid)

    def refit(self, problem, state, log):
        return self.inner.refit(problem, state, log)


class KnowsTheIndex(jp.Policy):
    """Informed, and its prices depend on the horizon."""

    intercept: float = jp.constant(None)
    market: jp.Market | None = None
    told = ("intercept", "market")

    def quote(self, problem, state, contexts, uniforms, valid):
        share = 1 - 1 / math.log(problem.horizon)
        return share * (self.intercept + contexts @ self.market.theta), state


class Linear(jp.Policy):
    """An array to train, and one program for all horizons."""

    weights: jax.Array = jp.constant()
    differentiable = ("weights",)

    def from_horizon(self, problem):
        return {"discount": 1 - problem.horizon**-0.5}

    def quote(self, problem, state, contexts, uniforms, valid):
        prices = problem.derived(self)["discount"] * (self.weights[0] + contexts @ self.weights[1:])
        return jnp.clip(prices, 0, problem.p_max), state


class Pacer(jp.RoundPolicy):
    """Reads every term of trade, and starts from the mean price of a history."""

    uses_history = True

    def plan(self, problem):
        return jp.Plan(ends=(0,), sequential=True)

    def init(self, problem):
        return problem.p_max / 2, jnp.zeros(()), jnp.zeros(())

    def refit(self, problem, state, log):
        total = log.sum(lambda contexts, prices, sales, valid: jnp.where(valid, prices, 0).sum())
        return total / problem.history_rows, *state[1:]

    def price(self, problem, state, context, uniform):
        return state[0]

    def update(self, problem, state, context, price, sale):
        price, sold, served = state
        price += 0.05 * (sale - problem.stock.pace(sold, served))
        return jnp.clip(price, problem.p_min, problem.p_max), sold + sale, served + 1

    def diagnostics(self, problem, state):
        terms = problem.cost, problem.p_min, problem.p_max, problem.menu[-1], problem.allowed(state[0])
        terms += problem.stock.units, problem.stock.rounds, problem.history_rows
        return {"terms": jnp.stack([jnp.asarray(term, float) for term in terms])}


class Greedy:
    """Plain NumPy."""

    regret_exponent = 1.0

    def __init__(self, d, p_max, horizon, rng, terms, arms=10):
        self.prices, self.rng = np.linspace(terms.p_min, p_max, arms), rng
        self.earned, self.tried = np.zeros(arms), np.ones(arms)

    def price(self, context):
        explores = self.rng.random() < 0.1
        return self.rng.choice(self.prices) if explores else self.prices[np.argmax(self.earned / self.tried)]

    def update(self, context, price, sale):
        arm = np.abs(self.prices - price).argmin()
        self.earned[arm] += price * sale
        self.tried[arm] += 1


class Gumbel(jp.noise.Noise):
    scale: float = jp.constant(0.2, above=0)

    def tail(self, z):
        return 1 - jnp.exp(-jnp.exp(-z / self.scale))


class Coins(jp.contexts.Contexts):
    d: int = jp.setting(2)

    def sample(self, key, n):
        return jax.random.bernoulli(key, 0.3, (n, self.d))


class Seasons(Coins):
    def at_rounds(self, key, rounds):
        return jnp.sin(rounds.astype(float) / 20)[:, None] * jnp.ones((1, self.d))


def curved(context, price):
    return jax.nn.sigmoid((1 + context[0] * context[1] - price) / 0.1)


def weekly(context, price, t):
    return jax.nn.sigmoid((jnp.where(t % 7 < 2, 1.4, 1.0) + 0.3 * context[0] - price) / 0.1)


def draw(key):
    """Every kind of market in one, since each structure costs a compile."""
    calm = jp.markets.get(
        "kinked", theta=0.2 * jax.random.normal(key, (2,)), noise=Gumbel(), contexts=Coins()
    )
    gradual = jp.markets.Drifting(calm, calm.replace(intercept=1.3))
    return jp.markets.Changing([gradual, jp.DemandMarket(weekly, 2.0, Seasons())], at=[0.6])
