"""The host's loop over chunks of replications: it caps memory and keeps every device and core busy."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxprice.core.cores import usable_cores
from jaxprice.core.errors import InputError
from jaxprice.engine import memory
from jaxprice.engine.kernel import Layout, run_chunk

T = TypeVar("T")

_CHUNK_ROUNDS = 1_000_000  # about a second of one core: how often progress shows and work is saved
_MOST_GROUPS = 256
_CPU_WIDTH = 64  # for per-round policies, whose steps are too small to fill a core alone
_ACCELERATOR_WIDTH = 2**16
_MEMORY_SHARE = 0.5
# `with jax.enable_x64():` and its like do not reach other threads.
_THREAD_SETTINGS = (
    "enable_x64",
    "numpy_dtype_promotion",
    "numpy_rank_promotion",
    "default_matmul_precision",
    "default_device",
    "debug_nans",
    "disable_jit",
)


class Workload(NamedTuple):
    """What one replication costs."""

    rounds: int
    working_bytes: int
    sequential: bool
    stages: int = 1


def map_in_threads(function: Callable[[Any], T], items: Iterable[Any], threads: int) -> Iterator[T]:
    """`map`, in order, under the caller's JAX settings. The caller's thread stays free to hear signals."""
    settings = {name: getattr(jax.config, f"jax_{name}") for name in _THREAD_SETTINGS}

    def call(item: Any) -> T:
        with contextlib.ExitStack() as stack:
            for name, value in settings.items():
                if getattr(jax.config, f"jax_{name}") != value:
                    stack.enter_context(getattr(jax, name)(value))
            return function(item)

    pool = ThreadPoolExecutor(threads)
    running: collections.deque[Future[T]] = collections.deque()
    try:
        for item in items:
            running.append(pool.submit(call, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except Exception:
        pool.shutdown(cancel_futures=True)  # a retry needs the memory of the calls in flight
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _ceil(count: int, size: int) -> int:
    return -(-count // size)


class Runner:
    """Runs `function(index, *arguments)` over replications, a chunk at a time.

    The program's shape follows from `replications` and not from the indices that `chunks` is given, so
    a resumed run repeats the arithmetic of an uninterrupted one.
    """

    def __init__(
        self,
        workload: Workload,
        replications: int,
        devices: Sequence[Any] | None = None,
        chunk: int | None = None,
    ) -> None:
        spread = tuple(devices or jax.local_devices())
        on_cpu = spread[0].platform == "cpu"
        free = min(memory.free_bytes(device) for device in spread) // (len(spread) if on_cpu else 1)
        memory.require(f"one replication of {workload.rounds:,} rounds", workload.working_bytes, free)
        fitting = max(int(_MEMORY_SHARE * free / workload.working_bytes), 1)
        self.workload = workload
        # One CPU device runs calls from several threads at once.
        self.threads = min(usable_cores(), fitting) if on_cpu and len(spread) == 1 else 1

        widest = (_CPU_WIDTH if workload.sequential else 1) if on_cpu else _ACCELERATOR_WIDTH
        share = _ceil(min(chunk, replications) if chunk else _ceil(replications, self.threads), len(spread))
        width = min(widest, 1 << (share - 1).bit_length(), 1 << (fitting // self.threads).bit_length() - 1)
        groups = int(np.clip(_CHUNK_ROUNDS // (workload.rounds * width), 1, _MOST_GROUPS)) if on_cpu else 1
        # With room for one group only, XLA runs it outside the loop, even in the empty call that compiles.
        self.layout = Layout(spread, max(groups, 2), width)
        needed = _ceil(share, width)
        even = _ceil(needed, _ceil(needed, groups))  # equal chunks, so that the threads finish together
        self.chunk = min(chunk or even * width * len(spread), groups * width * len(spread))

    @property
    def peak_bytes(self) -> int:
        """The working memory of the replications that run at once, on all devices."""
        return self.workload.working_bytes * self.layout.width * self.threads * len(self.layout.devices)

    def compile(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        """Compile the program, unless that has been done, and run no replication."""
        while True:
            with self._halving_when_out_of_memory():
                run_chunk(function, self.layout, arguments, np.zeros(0, np.int32))
                return

    def chunks(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Each chunk's indices and results, in order."""

        def work(part: np.ndarray) -> tuple[np.ndarray, Any]:
            return part, run_chunk(function, self.layout, arguments, part)

        done = 0
        while done < len(indices):
            self.compile(function, arguments)  # here, or every thread would
            parts = (indices[first : first + self.chunk] for first in range(done, len(indices), self.chunk))
            with self._halving_when_out_of_memory():
                for part, rows in map_in_threads(work, parts, self.threads):
                    done += len(part)
                    yield part, rows

    @contextlib.contextmanager
    def _halving_when_out_of_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
            if not memory.is_exhausted(error):
                raise
            if self.layout.width > 1:
                self.layout = self.layout._replace(width=self.layout.width // 2)
            elif self.threads > 1:
                self.threads //= 2
            elif self.layout.groups > 1:
                self.layout = self.layout._replace(groups=1)
            else:
                rounds = self.workload.rounds
                raise InputError(f"one replication of {rounds:,} rounds does not fit in memory") from None
            self.chunk = min(_ceil(self.chunk, 2), self.layout.capacity)
