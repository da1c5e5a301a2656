"""The CPU cores that this process may use. Imports no JAX."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # one for each call in progress


def usable_cores() -> int:
    import joblib  # slow to import

    cores = joblib.cpu_count()  # it knows of affinity, and of a container's quota
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread until the last such block has ended, whichever threads they run in.

    The cores are busy with replications, and between small calls BLAS's idle threads spin.
    """
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
        _let_any_thread_set_limits()
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
                _let_any_thread_set_limits()


def _let_any_thread_set_limits() -> None:
    """From threadpoolctl 3.8 on, the thread that set OpenBLAS's limit is the only one that can undo it."""
    for library in _blas().lib_controllers:
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # JAX calls this copy of LAPACK, which must be loaded to be found
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")
