"""The CPU cores that this process may use. Imports no JAX."""

import os


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def leave_spare_threads() -> None:
    """Size XLA's CPU thread pool, unless the user has.

    jaxlib's batched LAPACK calls wait, on a thread of that pool, for other threads of it. With a program
    on every core that deadlocks, unless the pool has threads to spare.
    """
    if "NPROC" not in os.environ:
        cores = usable_cores()
        os.environ.setdefault("PJRT_NPROC", str(2 * cores + 1 if cores > 1 else 1))
