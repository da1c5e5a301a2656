"""The size of XLA's thread pool."""

import os
import subprocess
import sys

import pytest

from jaxprice.core import cores

SOLVES_EACH_ROUND = """
import jaxprice as jp
import jax.numpy as jnp

class Solver(jp.RoundPolicy):
    def init(self, problem):
        return jnp.eye(problem.d)

    def price(self, problem, gram, context, uniform):
        return jnp.tanh(jnp.linalg.eigvalsh(gram)[0] * context @ jnp.linalg.solve(gram, context))

    def update(self, problem, gram, context, price, sale):
        return gram + jnp.outer(context, context)

assert not jp.simulate(Solver(), jp.markets.get("wide"), 300, 256).failed.any()
"""


@pytest.mark.parametrize(
    ("jaxlib", "users", "threads"), [("0.10.2", None, "9"), ("0.10.2", "3", "3"), ("0.11.2", None, None)]
)
def test_a_child_sizes_the_pool_for_its_own_cores_unless_the_user_has(monkeypatch, jaxlib, users, threads):
    monkeypatch.setattr(os, "environ", {} if users is None else {"PJRT_NPROC": users})
    monkeypatch.setattr(cores, "_jaxlib_version", lambda: jaxlib)
    for count in (1, 4):  # a login node, and then its job
        monkeypatch.setattr(cores, "usable_cores", lambda count=count: count)
        cores.leave_spare_threads()
    assert os.environ.get("PJRT_NPROC") == threads


@pytest.mark.slow
def test_batched_linear_algebra_on_every_core_does_not_deadlock():
    subprocess.run([sys.executable, "-c", SOLVES_EACH_ROUND], check=True, timeout=300)
