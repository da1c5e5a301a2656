"""The ways around jaxlib 0.10's deadlock and its wrong sums."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxprice.compiling.xla_options import compiler_options
from jaxprice.core import old_jaxlib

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
    monkeypatch.setattr("importlib.metadata.version", lambda name: jaxlib)
    for count in (1, 4):  # a login node, and then its job
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, count=count: range(count), raising=False)
        old_jaxlib.leave_spare_threads()
    assert os.environ.get("PJRT_NPROC") == threads


@pytest.mark.slow
def test_batched_linear_algebra_on_every_core_does_not_deadlock():
    subprocess.run([sys.executable, "-c", SOLVES_EACH_ROUND], check=True, timeout=300)


@pytest.mark.parametrize("ours", [False, True])
def test_a_sum_of_products_added_to_a_row_is_numpys(ours):
    random = np.random.default_rng(0)
    arrays = [random.random(shape, np.float32) for shape in ((1, 64), (1, 64, 3), (4000, 64, 3))]

    def added(a, b, c):
        return a + (b * c).sum(axis=2)

    compiled = jax.jit(added, compiler_options=compiler_options() if ours else None)
    np.testing.assert_allclose(compiled(*arrays), added(*arrays), rtol=1e-5)
