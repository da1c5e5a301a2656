"""The Newton loop, on problems whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxprice.estimators import newton


def examine(x):
    """sqrt(1 + x^2), for each entry. Full Newton steps diverge from beyond 1."""
    loss = jnp.sqrt(1 + x**2)
    return newton.Local(x, loss, -x * loss**2, x**2 * loss, slack=0 * x)


def solve(start, search, passes=40):
    def unfinished(progress):
        return (progress.best.gain > 1e-6).any()

    return jax.jit(lambda: newton.minimise(examine, jnp.array(start), search, unfinished, passes))()


def test_backtracking_reaches_what_full_steps_miss():
    found = solve([0.5, 3.0, -10.0], newton.backtracking(4, regain=2))
    np.testing.assert_allclose(found.best.point, 0, atol=1e-3)
    assert found.passes < 40
    full = solve([3.0], lambda best, trial, share: (share > 0, share), passes=3)
    np.testing.assert_allclose(full.best.point, [3.0**9], rtol=1e-5)


def test_each_problem_has_its_own_share_and_keeps_its_best():
    found = solve([0.5, 3.0], newton.backtracking(4), passes=2)
    np.testing.assert_allclose([found.best.point, found.size], [[-0.125, 3], [1, 0.25]], rtol=1e-6)
