"""What commands show: results on standard output, and everything else on standard error."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from jaxprice.core.cores import usable_cores
from jaxprice.core.files import finite_json

if TYPE_CHECKING:
    from jaxprice.report.tables import Table


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def start(device: str = "auto", *, across_hosts: bool = True) -> bool:
    """Join a job across hosts, insist on `device`, and print the devices.

    Call it before the first array exists. It returns whether this is the host that should print results.
    """
    import jax

    from jaxprice.execution import devices

    with _native_output_on_stderr():
        devices.set_up(device, across_hosts=across_hosts)
    cores = f" ({usable_cores()} core{'s' * (usable_cores() > 1)})" if jax.default_backend() == "cpu" else ""
    host = f", host {jax.process_index()} of {jax.process_count()}" if jax.process_count() > 1 else ""
    note(f"devices: {devices.describe()}{cores}{host}")
    return jax.process_index() == 0


@contextlib.contextmanager
def _native_output_on_stderr() -> Iterator[None]:
    """Gloo announces its connections on standard output, which would spoil a JSON document."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def stopping_on_signals(message: str) -> Iterator[None]:
    """On Ctrl-C or SIGTERM, say `message` and exit at once: a compiled call cannot be interrupted."""

    def stop(number: int, _: FrameType | None) -> None:
        os.write(2, (("\x1b[?25h\n" if os.isatty(2) else "") + message + "\n").encode())  # shows the cursor
        os._exit(128 + number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def print_json(document: Any) -> None:
    print(json.dumps(finite_json(document), indent=1, default=os.fspath))


def print_table(table: "Table") -> None:
    """Aligned columns that are never cut short, whatever the terminal's width."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(table.header, *table.body, strict=True)]
    print(f"\n{table.title}")
    for line in (table.header, ["-" * width for width in widths], *table.body):
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        padded = [text + gaps[at] if at < table.names else gaps[at] + text for at, text in enumerate(line)]
        print("  ".join(padded).rstrip())
    print("".join(f"{line}\n" for line in table.notes), flush=True)
