"""`eqx.filter_jit` with the compiler options that suit the simulator on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxprice.core.checks import is_traced

# The cores are kept busy with separate replications. Splitting each small operation across them as well
# doubles the CPU time.
_CPU_OPTIONS: dict[str, str | bool | int] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}


def _accepted(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True


@functools.cache
def _options() -> dict[str, Any]:
    """Those that this jaxlib knows: XLA's options are no stable interface."""
    on_cpu = jax.default_backend() == "cpu"
    return {name: value for name, value in _CPU_OPTIONS.items() if on_cpu and _accepted(name, value)}


def fresh_copies(tree: Any) -> Any:
    """`tree` with its NumPy float arrays copied, in the current precision.

    jax 0.10 remembers an array object's conversion whatever the precision, so a market that was closed
    over in float32 would fail in float64.
    """

    def copy(leaf: Any) -> Any:
        is_float = isinstance(leaf, np.ndarray) and leaf.dtype == np.float64
        return leaf.astype(jax.dtypes.canonicalize_dtype(float)) if is_float else leaf

    return jax.tree.map(copy, tree)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function`. Inside a caller's own jit or vmap it gets the caller's options, as JAX requires."""
    nested = eqx.filter_jit(function)
    alone = functools.cache(lambda: eqx.filter_jit(function, compiler_options=_options()))

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        # Under a jit whose arguments are all closed over, only a new array shows that it is tracing.
        return (nested if is_traced(arguments, jnp.negative(0.0)) else alone())(*fresh_copies(arguments))

    call.lower = nested.lower  # type: ignore[attr-defined]
    return call
