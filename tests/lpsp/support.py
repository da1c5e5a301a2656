"""One market structure and one set of constants, so that the tests share their compiled programs."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxprice as jp
from benchmarks.reference import vectorised
from benchmarks.reference.market import Smooth
from jaxprice.compiling import fresh_copies
from jaxprice.randomness import Stream, draw_uniforms, stream_key

HORIZON = 4000
CONSTANTS = {"C1": 0.1, "bias": 1.0, "radius": 2.0, "ridge": 0.1, "c0": 0.01}
SCHEDULE = {"N0": 50, "pilot_length": 1.0, "bins": 1.0, "cells": 16}
SWITCHES = {"refine": True, "rounding": True, "rounding_period": None, "all_data": False, "short_power": 0.0}


class Inspected(jp.LPSP):
    """LPSP that also reports the theta of each bin of each stage."""

    def diagnostics(self, problem, state):
        pilot, fitted = state.pilot, state.fitted
        moved = fitted.shifts * fitted.bins.width[:, None, None] / 2
        if not self.degree:
            moved = jnp.zeros((*moved.shape[:2], problem.d))
        thetas = jax.vmap(pilot.whitening.theta)(pilot.slopes[None, None] + moved)
        return super().diagnostics(problem, state) | {"thetas": thetas}


class Scripted(jp.Market):
    """A market where the customer whose features sum to `marked` buys with probability `forced`."""

    marked: float = jp.constant()
    forced: float = jp.constant()

    def __init__(self, theta, intercept, *, p_max, contexts, noise, marked=1e9, forced=0.0):
        super().__init__(theta, intercept, p_max=p_max, contexts=contexts, noise=noise)
        self.marked, self.forced = marked, forced

    def demand(self, contexts, prices):
        chosen = jnp.abs(jnp.sum(jnp.asarray(contexts, float), axis=1) - self.marked) < 1e-6
        return jnp.where(chosen, self.forced, super().demand(contexts, prices))


def make_policy(beta=2, **changes):
    return Inspected(beta=beta, **CONSTANTS | SCHEDULE | SWITCHES | {"solver_steps": 8} | changes)


def make_rows(seed=0, d=2, horizon=HORIZON):
    return Smooth(d).draw(horizon, seed).contexts


def make_market(rows, theta=None, intercept=1.0, money=1.0, **script):
    """`smooth`, with its customers given in order."""
    theta = Smooth(rows.shape[1]).theta if theta is None else np.asarray(theta)
    laws = {"contexts": jp.contexts.Sequence(rows), "noise": jp.noise.Scaled(jp.noise.Holder(6), money)}
    return Scripted(theta * money, intercept * money, p_max=2 * money, **laws, **script)


# The classes above count as a user's code, which would otherwise be traced again at each call.
_replicate = eqx.filter_jit(jp.replicate)


def play(policy, market, seed=0):
    run = _replicate(*fresh_copies((policy, market)), len(market.contexts.rows), jax.random.key(seed))
    return jax.tree.map(np.asarray, run)


_draw_uniforms = jax.jit(draw_uniforms, static_argnums=2)


def draws(seed, horizon):
    """The policy's uniforms in `play`, and those that decide the sales."""
    pair = _draw_uniforms(stream_key(jax.random.key(seed), Stream.UNIFORMS), np.int32(0), horizon)
    return np.asarray(pair, float)


def settings_of(policy):
    names = [field.name for field in dataclasses.fields(vectorised.Settings)]
    return vectorised.Settings(**{name: np.asarray(getattr(policy, name)).item() for name in names})
