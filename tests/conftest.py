"""Every test runs under JAX's strict promotion rules."""

import os

os.environ.setdefault("JAX_NUMPY_DTYPE_PROMOTION", "strict")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("MPLBACKEND", "agg")

import jax
import pytest


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
