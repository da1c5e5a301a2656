"""Ways around two faults of jaxlib 0.10, the last for Python 3.11. Imports no JAX."""

import importlib.metadata
import os

from jaxprice.core.xla_flags import add_xla_flag

_OURS = "JAXPRICE_PJRT_NPROC"
LIBRARY_FUSIONS = "xla_cpu_experimental_ynn_fusion_type"


def is_installed() -> bool:
    try:
        return importlib.metadata.version("jaxlib").startswith("0.10.")
    except importlib.metadata.PackageNotFoundError:
        return False


def avoid_wrong_sums() -> None:
    """Keep XLA from handing reductions to YNNPACK, which gets `a + (b * c).sum(axis)` wrong on large arrays.

    This reaches programs under the user's own `jit`. Ours also get it as an option.
    """
    if is_installed():
        add_xla_flag(LIBRARY_FUSIONS, "-reduce")


def leave_spare_threads() -> None:
    """Enlarge XLA's CPU thread pool, unless the user has sized it.

    There a batched LAPACK call waits, on a thread of that pool, for other threads of it. With a program on
    every core that deadlocks, unless the pool has threads to spare. They slow short runs down.
    """
    # A parent process, such as the one that submitted this job, chose for its own cores.
    inherited = os.environ.pop(_OURS, None)
    if inherited is not None and os.environ.get("PJRT_NPROC") == inherited:
        del os.environ["PJRT_NPROC"]
    if os.environ.keys().isdisjoint({"NPROC", "PJRT_NPROC"}) and is_installed():
        # At least `usable_cores`, whose import would slow every start.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        os.environ["PJRT_NPROC"] = os.environ[_OURS] = str(2 * cores + 1 if cores > 1 else 1)
