"""The host's loop over chunks of replications: it caps memory and keeps every device and core busy."""

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxprice.engine import memory
from jaxprice.engine.kernel import Layout, run_chunk

_GROUPS = 16  # on each device, in one call
_CHUNK_ROUNDS = 1_000_000  # about a second of one core: how often progress shows and Ctrl-C is heard
_CPU_WIDTH = 64  # for per-round policies, whose steps are too small to fill a core alone
_ACCELERATOR_WIDTH = 4096
_MEMORY_SHARE = 0.5


class Workload(NamedTuple):
    """What one replication costs."""

    rounds: int
    working_bytes: int
    sequential: bool


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Runs `function(index, *arguments)` over replications, a chunk at a time."""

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
        # One CPU device runs calls from several threads at once.
        self.threads = min(usable_cores(), fitting) if on_cpu and len(spread) == 1 else 1

        widest = (_CPU_WIDTH if workload.sequential else 1) if on_cpu else _ACCELERATOR_WIDTH
        share = -(-(chunk or -(-replications // self.threads)) // len(spread))
        width = min(widest, 1 << (share - 1).bit_length(), 1 << (fitting // self.threads).bit_length() - 1)
        self.layout = Layout(spread, _GROUPS if on_cpu else 1, width)
        groups = np.clip(min(_CHUNK_ROUNDS // workload.rounds, share) // width, 1, self.layout.groups)
        self.chunk = min(chunk or int(groups) * width * len(spread), self.layout.capacity)

    def chunks(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Each chunk's indices and results, in order."""
        float64 = bool(jax.config.jax_enable_x64)  # a `with jax.enable_x64()` does not reach other threads

        def work(part: np.ndarray) -> tuple[np.ndarray, Any]:
            with jax.enable_x64(float64):
                return part, run_chunk(function, self.layout, arguments, part)

        parts = (indices[first : first + self.chunk] for first in range(0, len(indices), self.chunk))
        yield work(next(parts))  # alone, so that one thread compiles
        with ThreadPoolExecutor(self.threads) as pool:
            running: collections.deque[Future[tuple[np.ndarray, Any]]] = collections.deque()
            for part in parts:
                running.append(pool.submit(work, part))
                if len(running) > self.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
