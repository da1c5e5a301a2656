"""Every test runs under JAX's strict promotion rules, and all share one cache of compiled programs."""

import importlib.metadata
import os
from pathlib import Path

os.environ["XDG_CACHE_HOME"] = os.environ.get(
    "JAXPRICE_TEST_CACHE", str(Path(__file__).parents[1] / ".test_cache")
)
# Nearly all of the tests' time is XLA's. A process that should compile as users' do drops these.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes"
    + " --xla_cpu_use_fusion_emitters=false" * importlib.metadata.version("jaxlib").startswith("0.10."),
)

import jax
import pytest

from jaxprice.compiling import forget_programs_if_crowded


@pytest.fixture(autouse=True)
def room_for_programs():
    forget_programs_if_crowded(share=0.5)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compiles():
    """Grows by the name of each program that is handed to XLA, or read from disk."""
    seen = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
