"""Sending a `PythonPolicy` to worker processes."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future

from jaxprice.execution import processes, shipping
from jaxprice.hosted import python_rounds
from jaxprice.hosted.python_rounds import Played, Player, Script
from jaxprice.identity.reach import reached

Start = Callable[[Sequence[Script]], "Future[list[Played]]"]


@contextlib.contextmanager
def playing(player: Player, count: int) -> Iterator[Start]:
    """A function that starts some replications, in one of `count` workers, or with 0 in this process."""

    def here(scripts: Sequence[Script]) -> "Future[list[Played]]":
        done: Future[list[Played]] = Future()
        done.set_result(python_rounds.play_each(lambda: player, scripts))
        return done

    with contextlib.ExitStack() as stack:
        try:
            start = (
                _in_workers(stack.enter_context(processes.workers(count)), count, player) if count else here
            )
        except Exception as error:  # an object's own pickling may raise anything
            start = here
            warnings.warn(
                f"{player.name} runs on one core, since it cannot be sent to other processes: {error}. "
                "Create that inside it, or pass processes=0",
                RuntimeWarning,
                stacklevel=2,
            )
        yield start


def _in_workers(pool: Executor, count: int, player: Player) -> Start:
    """A module that cannot be copied is imported there instead, if it then holds what it does here."""
    own = (getattr(player.make, "__module__", None) or "").partition(".")[0]
    attempts = [
        lambda _: True,
        lambda name: name.partition(".")[0] in (own, "__main__"),
        lambda name: name == "__main__",
    ]
    for number, by_value in enumerate(attempts):
        try:
            packed, expected = shipping.pack(player, by_value), reached(player) if number else None
            arrivals = [pool.submit(shipping.arrive, packed, bool(number)) for _ in range(count)]
            if any(arrival.result() != expected for arrival in arrivals):
                raise ValueError("a module that cannot be copied has changed since it was imported")
            break
        except Exception:  # an object's own pickling may raise anything
            if by_value is attempts[-1]:
                raise
    return lambda scripts: pool.submit(
        python_rounds.play_each, functools.partial(shipping.unpack, packed), scripts
    )
