"""A study's progress: a bar on a terminal, and in a log a line at each compile and each tenth."""

import contextlib
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from jaxprice.cli import terminal
from jaxprice.study.execution import Watcher


class Notes(Watcher):
    def note(self, message: str) -> None:
        terminal.note(message)

    def warn(self, message: str) -> None:
        terminal.note(f"warning: {message}")


class _Bar(Notes):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.task = progress.add_task("checking", total=None)
        self.total = self.done = 0

    def begin(self, rounds: int, stored: int) -> None:
        self.total = rounds
        self.progress.update(self.task, total=rounds)
        if stored:
            self.note(f"{stored:,} replications are stored already; {rounds:,} rounds are left to compute")

    def advance(self, activity: str, rounds: int) -> None:
        before, self.done = self.done, self.done + rounds
        self.progress.update(self.task, description=activity, advance=rounds)
        is_news = activity.startswith("compiling") or 10 * self.done // self.total > 10 * before // self.total
        if self.progress.disable and is_news:
            self.note(f"{self.done / self.total:4.0%} {activity}")


@contextlib.contextmanager
def watch() -> Iterator[Watcher]:
    console = Console(file=sys.stderr, soft_wrap=True)
    columns = BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    activity = TextColumn("{task.description}", markup=False)
    quiet = not console.is_interactive
    progress = Progress(
        *columns, activity, console=console, transient=True, disable=quiet, refresh_per_second=4
    )
    with contextlib.nullcontext() if quiet else progress:
        yield _Bar(progress)
