"""A user's module and edits to it. As a script it prints each version's cell and regret."""

import importlib
import json
import os
import sys
from pathlib import Path

import jaxprice as jp

HORIZON = 60
HELPERS = """
RATE = 0.011

def offset():
    return 0.012

def late():
    return 0.013
"""
MODULE = '''
import argparse, collections, dataclasses, enum, functools, json, os, pathlib, types
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.stats

import edited_helpers
import jaxprice as jp

MARKUP = 0.021
CFG = types.SimpleNamespace(price=0.022)
ARGS = argparse.Namespace(extra=0.023)
SHARE = Fraction(1, 41)
RECENT = collections.deque([0.025, 0.5])
NESTED = {"prices": [0.026]}
TABLE = np.linspace(0.01, 0.02, 100)
LAW = scipy.stats.norm(0.027, 1)
NAME = "low"
Level = enum.Enum("Level", {"low": 0.028, "high": 0.058})
WIDTH = 0.2
SPREAD = 0.31
A = 1.01
TOP = 1.02
IN_JIT = 0.029
IN_BRANCH = 0.031
IN_CALLBACK = 0.032
OPTIMISER = optax.sgd(0.033)
KEY = jax.random.key(11)
EXPLORED = 20
os.environ["EDITED_PRICE"] = "0.034"
FILE = pathlib.Path("edited.json")
FILE.write_text("0.035")


@dataclasses.dataclass
class Rule:
    rate: float = 0.036


class Slotted:
    __slots__ = ("rate",)

    def __init__(self, rate):
        self.rate = rate


SLOTTED = Slotted(0.037)


def shrink(price, by=0.9):
    return price * by


def make_step(size):
    return lambda price: price + size


step = make_step(0.038)
scale = functools.partial(lambda price, by: by * price, by=0.95)


def level():
    """A number that every kind of variable adds to."""
    from edited_helpers import late

    total = MARKUP + CFG.price + ARGS.extra + float(SHARE) + RECENT[0] + NESTED["prices"][0] + TABLE[7]
    total += LAW.median() + getattr(Level, NAME).value + Rule().rate + SLOTTED.rate  # plain objects
    total += edited_helpers.offset() + late() + getattr(edited_helpers, "RA" + "TE")
    total += float(os.environ["EDITED_PRICE"]) + json.loads(FILE.read_text())
    return float(scale(step(shrink(total))))


@jax.jit
def jitted(price):
    return price + IN_JIT


def branch(price):
    return price + IN_BRANCH


def on_host(price):
    return np.float32(price + IN_CALLBACK)


class Mine(jp.Policy):
    """Explores, and then posts one price."""

    base: float = jp.constant(0.11)

    def plan(self, problem):
        return jp.Plan(ends=(EXPLORED,))

    def init(self, problem):
        return jnp.ones(())

    def quote(self, problem, state, contexts, uniforms, valid):
        price = jitted(self.base + level()) + jnp.asarray(TABLE)[(uniforms * 100).astype(int)]
        price = jax.lax.cond(valid[0], branch, branch, price) + 0.02 * jax.random.uniform(KEY)
        return jnp.tanh(price) * state, state

    def refit(self, problem, state, log):
        return state + OPTIMISER.update(state, OPTIMISER.init(state))[0]


class Calling(jp.RoundPolicy):
    def price(self, problem, state, context, uniform):
        return jax.pure_callback(on_host, uniform, uniform, vmap_method="expand_dims")


class Plain:
    FLOOR = 0.111

    def __init__(self, d, p_max, horizon, rng):
        self.rounds = 0

    def price(self, context):
        if self.rounds > 250:
            return 0.333 + LATE.price
        return self.FLOOR + level()

    def update(self, context, price, sale):
        self.rounds += 1


LATE = types.SimpleNamespace(price=0.444)


class Gumbel(jp.noise.Noise):
    def tail(self, z):
        return 1 - jnp.exp(-jnp.exp(-z / WIDTH))


class Square(jp.contexts.Contexts):
    d: int = jp.setting(1)

    def sample(self, key, n):
        return SPREAD * jax.random.uniform(key, (n, 1))


def demand(c, p):
    return jax.nn.sigmoid((A + c[0] - p) / 0.2)


def draw(key):
    return FREE.replace(intercept=TOP - 0.1 * jax.random.uniform(key))


FREE = jp.Market([0.2], 1.0, p_max=2.0, contexts=jp.contexts.Uniform(1), noise=jp.noise.Logistic(0.2))
FIXED = jp.policies.get("fixed", price=0.9)
CASES = {
    "policy": lambda: (Mine(), FREE),
    "callback": lambda: (Calling(), FREE),
    "python": lambda: (jp.PythonPolicy(Plain, processes=0), FREE),
    "laws": lambda: (FIXED, FREE.replace(noise=Gumbel(), contexts=Square())),
    "demand": lambda: (FIXED, jp.DemandMarket(demand, 2.0, jp.contexts.Uniform(1))),
    "redrawn": lambda: (FIXED, jp.RedrawnMarket(draw, menu=[0.7, 0.9])),
}
# end
'''
_OF_ANY_POLICY = {
    "a global": ("0.021", "0.041"),
    "SimpleNamespace": ("0.022", "0.042"),
    "an attribute set later": ("# end", "CFG.price = 0.052"),
    "argparse.Namespace": ("0.023", "0.043"),
    "Fraction": ("1, 41", "1, 21"),
    "deque": ("0.025", "0.045"),
    "a list in a dict": ("# end", "NESTED['prices'][0] = 0.046"),
    "an array": ("0.01, 0.02", "0.03, 0.04"),
    "an array changed in place": ("# end", "TABLE[20:] += 0.1; TABLE[7] += 0.01"),
    "a frozen SciPy law": ("0.027", "0.047"),
    "getattr's name": ('NAME = "low"', 'NAME = "high"'),
    "an Enum": ("0.028", "0.048"),
    "the environment": ("0.034", "0.054"),
    "a file": ("0.035", "0.055"),
    "a dataclass's default": ("0.036", "0.056"),
    "an object with slots": ("0.037", "0.057"),
    "a helper's operator": ("price * by", "price / by"),
    "a default argument": ("by=0.9)", "by=0.8)"),
    "a closure": ("0.038", "0.068"),
    "a partial": ("by=0.95", "by=0.85"),
    "another module's constant, by getattr": ("0.011", "0.031"),
    "another module's function": ("0.012", "0.032"),
    "a function imported late": ("0.013", "0.033"),
}
# (case, kind): (old, new)
EDITS = {(case, kind): edit for case in ("policy", "python") for kind, edit in _OF_ANY_POLICY.items()} | {
    ("policy", "a method's function"): ("jnp.tanh", "jnp.sin"),
    ("policy", "a field's default"): ("constant(0.11)", "constant(0.21)"),
    ("policy", "a global under the user's jit"): ("0.029", "0.049"),
    ("policy", "a global under lax.cond"): ("IN_BRANCH = 0.031", "IN_BRANCH = 0.051"),
    ("policy", "optax.sgd's rate"): ("sgd(0.033)", "sgd(0.133)"),
    ("policy", "a random key"): ("key(11)", "key(12)"),
    ("policy", "the plan"): ("EXPLORED = 20", "EXPLORED = 40"),
    ("callback", "a global on the host"): ("IN_CALLBACK = 0.032", "IN_CALLBACK = 0.132"),
    ("python", "a class attribute"): ("0.111", "0.211"),
    ("python", "a late branch"): ("0.333", "0.233"),
    ("python", "a value that only a late branch reads"): ("0.444", "0.344"),
    ("laws", "a noise law's global"): ("WIDTH = 0.2", "WIDTH = 0.3"),
    ("laws", "a noise law's formula"): ("-z / WIDTH", "-2 * z / WIDTH"),
    ("laws", "a context law's global"): ("0.31", "0.91"),
    ("demand", "a demand function's global"): ("A = 1.01", "A = 1.21"),
    ("demand", "a demand function's formula"): ("A + c[0]", "A - c[0]"),
    ("redrawn", "a draw's global"): ("1.02", "1.22"),
}
COSMETIC = {
    "a comment": ("# plain objects", "# something else"),
    "docstrings": ('"""A number that every kind of variable adds to."""', '"""Another\n    docstring."""'),
    "blank lines": ("import argparse", "\n\n# moved down\nimport argparse"),
    "brackets and line breaks": ("MARKUP + CFG.price", "(\n(MARKUP)+CFG.price\n)"),
    "annotations": ("price, by=0.9):", "price: float, by: float = 0.9) -> float:"),
    "an unused function": ("# end", "def unused():\n    return 1"),
}


def load(folder, old="", new=""):
    """The module with that edit, imported from files of its own."""
    assert not old or (MODULE + HELPERS).count(old) == 1, old
    folder.mkdir(parents=True)
    for name, text in (("edited_helpers", HELPERS), ("edited", MODULE)):
        (folder / f"{name}.py").write_text(text.replace(old, new) if old else text)
        sys.modules.pop(name, None)
    sys.path.insert(0, os.fspath(folder))
    try:
        return importlib.import_module("edited")
    finally:
        sys.path.remove(os.fspath(folder))


def horizon_of(case):
    return 300 if case == "python" else HORIZON


def cell_id(module, case):
    policy, market = module.CASES[case]()
    return jp.Study(market, policy, horizon_of(case)).cells[0].id


def regret(module, case):
    return float(jp.simulate(*module.CASES[case](), horizon_of(case), seeds=1).final[0])


# Each edit of a JAX policy compiles. Those that only change a number reach its program in one way.
SIMULATED = {
    (case, kind): edit
    for number, ((case, kind), edit) in enumerate(EDITS.items())
    if case != "policy" or kind not in _OF_ANY_POLICY or number % 8 == 0
}

if __name__ == "__main__":
    versions = {(case, ""): ("", "") for case, _ in SIMULATED} | SIMULATED
    for number, ((case, kind), edit) in enumerate(versions.items()):
        module = load(Path(f"version{number}").absolute(), *edit)
        print(json.dumps([case, kind, cell_id(module, case), regret(module, case)]), flush=True)
