"""The named policies, and the user's own of every kind."""

import numpy as np
import own
import pytest
from own import HORIZON, SEEDS

import jaxprice as jp

NAMED = ("spline-thompson", "lpsp", "piloted-ucb", "wang-chen", "fan", "vape", "exucb", "dip", "antitonic")
NAMED += ("ilpr", "rmlp", "coxcp", "pwp", "psgd", "thompson-lp", "learned", "uniform", "fixed", "clairvoyant")


def run(record):
    named_policies(record)
    own_policies(record)
    contract()


def named_policies(record):
    assert set(NAMED) <= set(jp.policies.names())
    assert all(jp.policies.describe(name) for name in NAMED)
    record.values("informed", [jp.policies.get(name).informed for name in NAMED])
    policy = jp.policies.get("lpsp", beta=3).replace(C1=0.07)
    assert isinstance(policy, jp.LPSP) and isinstance(policy, jp.Policy)
    fields = policy.parameters()
    record.values("lpsp's fields", [fields[name] for name in ("beta", "C1", "bias", "radius", "ridge", "c0")])
    published = jp.policies.get("fan", preset="published", beta=4)
    record.values("exponents", policy.regret_exponent, published.regret_exponent)
    plan = policy.plan(jp.Problem(d=2, p_max=2.0, horizon=5000))
    record.values("lpsp's plan", [end for end in plan.ends if end < 5000], plan.sequential, plan.memory)


def own_policies(record):
    def simulate(policy):
        return jp.simulate(policy, jp.markets.get("kinked"), HORIZON, SEEDS)

    result = simulate(own.Commit(**own.Commit.presets["timid"]))
    record.by_seed("block policy", result.final)
    for name in ("seen", "takings", "stage_end", "width", "coverage", "regret_exploring"):
        record.by_seed(f"block policy's {name}", result.diagnostics[name])
    record.by_seed("wrapped subclass of LPSP", simulate(own.Floored(own.Discounted(C1=0.05))).final)
    assert own.KnowsTheIndex().informed and not own.GridUCB().informed
    record.values("informed policy", simulate(own.KnowsTheIndex()).final)
    for wrong in ({"bonus": 6}, {"spacing": "odd"}):
        with pytest.raises(jp.InputError):
            own.GridUCB().replace(**wrong)


class TooDear(own.Greedy):
    def price(self, context):
        return self.prices[-1] + 1


def contract():
    policy, market = own.Linear(np.array([0.8, 0.2, 0.2])), jp.markets.get("kinked")
    jp.testing.check_policy(policy, market=market, horizon=HORIZON)
    with pytest.raises(AssertionError):
        jp.testing.check_policy(jp.PythonPolicy(TooDear, processes=0), market, HORIZON)
