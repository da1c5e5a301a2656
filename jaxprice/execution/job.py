"""The host's loop over chunks of replications: it caps memory and keeps every device and core busy."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.execution import chunking, memory
from jaxprice.execution.chunking import Workload
from jaxprice.execution.sharding import Call
from jaxprice.execution.threads import map_in_threads, metered


class Finished(NamedTuple):
    """One chunk: its lanes, their rows, and the CPU-seconds that they took."""

    lanes: np.ndarray
    rows: Any
    seconds: float


class Job:
    """Runs a program over replications, a chunk at a time.

    The program's shape follows from `replications` and not from the lanes that `chunks` is given, so a
    resumed run repeats the arithmetic of an uninterrupted one.
    """

    def __init__(
        self,
        workload: Workload,
        replications: int,
        devices: Sequence[Any] | None = None,
        chunk: int | None = None,
    ) -> None:
        self.workload, self._replications, self._chunk = workload, replications, chunk
        self.layout, self.threads = chunking.choose_layout(workload, replications, devices, chunk)
        in_blocks = not (self.layout.on_cpu or workload.sequential)
        width = self.layout.width if in_blocks else None
        self.block = chunking.block_size(workload.stage_rounds, workload.d, width)

    @property
    def peak_bytes(self) -> int:
        """Roughly the working memory of the replications that run at once, on all devices."""
        each = self.workload.stored_bytes + self.block * self.workload.customer_bytes
        return each * self.layout.width * self.threads * len(self.layout.devices)

    def chunk_size(self, rounds: int) -> int:
        own = self._chunk or chunking.chunk_size(self.layout, self.threads, self._replications, rounds)
        return min(own, self.layout.capacity)

    def compile(self, call: Call, lanes: np.ndarray) -> None:
        """Compile the program for lanes like these, unless that has been done, and run no replication."""
        while True:
            with self._narrowing_when_out_of_memory():
                executable = call.compile(self.layout, lanes)
                if self.layout.on_cpu or self._fits(executable):
                    return

    def chunks(self, call: Call, lanes: np.ndarray, rounds: int) -> Iterator[Finished]:
        """The chunks of these lanes, each of that many rounds, in order."""

        def work(part: np.ndarray) -> Finished:
            return Finished(part, *metered(lambda: call.run(self.layout, part)[0]))

        done = 0
        while done < len(lanes):
            self.compile(call, lanes)  # here, or every thread would
            size = self.chunk_size(rounds)
            parts = (lanes[first : first + size] for first in range(done, len(lanes), size))
            with self._narrowing_when_out_of_memory():
                for finished in map_in_threads(work, parts, self.threads):
                    done += len(finished.lanes)
                    yield finished

    def _fits(self, executable: Any) -> bool:
        """Whether the compiled program fits on an accelerator. If not, narrow it to what should."""
        layout = self.layout
        needed = memory.program_bytes(executable)
        free = chunking.ACCELERATOR_MEMORY_SHARE * min(map(memory.free_bytes, layout.devices))
        if needed <= free or layout.width == 1:
            return True
        self._narrow(int(layout.width * free / needed))
        return False

    def _narrow(self, widest: int) -> None:
        share = chunking.ceil_div(self._replications, len(self.layout.devices))
        self.layout = self.layout._replace(width=chunking.even_width(share, max(widest, 1)))

    @contextlib.contextmanager
    def _narrowing_when_out_of_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
            if not memory.is_exhausted(error):
                raise
            if self.layout.width > 1:
                self._narrow(self.layout.width // 2)
            elif self.threads > 1:
                self.threads //= 2
            elif self.layout.groups > 1:
                self.layout = self.layout._replace(groups=1)
            else:
                rounds = self.workload.longest
                raise InputError(f"one replication of {rounds:,} rounds does not fit in memory") from None
