"""The CPU cores that this process may use. Imports no JAX."""

import importlib.metadata
import os

_OURS = "JAXPRICE_PJRT_NPROC"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def leave_spare_threads() -> None:
    """Enlarge XLA's CPU thread pool under jaxlib 0.10, unless the user has sized it.

    There a batched LAPACK call waits, on a thread of that pool, for other threads of it. With a program on
    every core that deadlocks, unless the pool has threads to spare. They slow short runs down.
    """
    # A parent process, such as the one that submitted this job, chose for its own cores.
    inherited = os.environ.pop(_OURS, None)
    if inherited is not None and os.environ.get("PJRT_NPROC") == inherited:
        del os.environ["PJRT_NPROC"]
    if os.environ.keys().isdisjoint({"NPROC", "PJRT_NPROC"}) and _jaxlib_version().startswith("0.10."):
        cores = usable_cores()
        os.environ["PJRT_NPROC"] = os.environ[_OURS] = str(2 * cores + 1 if cores > 1 else 1)


def _jaxlib_version() -> str:
    try:
        return importlib.metadata.version("jaxlib")
    except importlib.metadata.PackageNotFoundError:
        return ""
