"""The versions that the speed table compares are one algorithm."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.reference import literal, vectorised
from benchmarks.reference.market import Customers, Smooth
from tests.lpsp.support import CONSTANTS, SCHEDULE

ROOT = Path(__file__).parents[2]


def test_the_reference_imports_nothing_of_the_package():
    script = "import sys, benchmarks.reference.literal; assert not {'jax', 'jaxprice'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_one_customer_at_a_time_posts_the_vectorised_prices():
    settings, market = vectorised.Settings(3, **CONSTANTS, **SCHEDULE, refine=False), Smooth()
    customers = market.draw(1200, seed=0)
    prices, regret = literal.run(settings, market, customers, points=1)
    expected_prices, expected_regret = vectorised.run(settings, market, customers)
    np.testing.assert_allclose(prices, expected_prices, atol=1e-9)
    assert regret == pytest.approx(expected_regret)


@pytest.mark.slow
def test_the_compiled_loop_posts_the_vectorised_prices():
    pytest.importorskip("numba")
    from benchmarks.reference import compiled

    settings, market = vectorised.Settings(4, **CONSTANTS, **SCHEDULE), Smooth(3)
    prices, regret, _ = compiled.run(settings, market, 5000, seed=0)
    customers = Customers(*(column.astype(float) for column in compiled.draw(market, 5000, seed=0)))
    np.testing.assert_allclose(customers.contexts.var(axis=0), 2 / 27, rtol=0.06)
    expected_prices, expected_regret = vectorised.run(settings, market, customers)
    assert np.mean(np.abs(prices - expected_prices) > 1e-3) < 0.01
    assert regret == pytest.approx(expected_regret, rel=1e-3)
