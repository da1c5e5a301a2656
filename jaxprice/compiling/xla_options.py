"""XLA's options for the simulator on a CPU. They are no stable interface, so unknown ones are left out."""

import functools
from typing import Any

import jax

from jaxprice.core import old_jaxlib

# The cores are kept busy with separate replications. Splitting each small operation across them as well
# doubles the CPU time. A schedule that saves memory also gives XLA less to hand to other threads.
_ALWAYS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
}
if old_jaxlib.is_installed():
    _ALWAYS[old_jaxlib.LIBRARY_FUSIONS] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_BRIEF: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",  # it splits each sum
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
}


def compiler_options(brief: bool = False) -> dict[str, Any]:
    """With `brief`, for a program that runs for less time than it takes to compile."""
    wanted = _ALWAYS | (_BRIEF if brief else {}) if jax.default_backend() == "cpu" else {}
    return {name: value for name, value in wanted.items() if _accepted(name, value)}


@functools.cache
def _accepted(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True
