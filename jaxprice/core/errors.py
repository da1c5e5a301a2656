"""The error that bad input raises, and its suggestions. Imports no JAX."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """Bad input. The message is one line that names the cause."""


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Begin the message of any InputError with `subject`, unless that is None."""
    try:
        yield
    except InputError as error:
        named = InputError(str(error) if subject is None else f"{subject}: {error}")
        for note in getattr(error, "__notes__", ()):
            named.add_note(note)
        raise named from None


def require_known(kind: str, name: object, known: Iterable[str]) -> None:
    """Refuse a `name` that is not among `known`, suggesting the nearest."""
    names = list(known)
    if name in names:
        return
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean {by_lower_case[nearest[0]]!r}?"
    else:
        hint = f"choose from {', '.join(names)}" if names else "there is none to choose from"
    raise InputError(f"unknown {kind} {name!r}; {hint}")


class FitWarning(UserWarning):
    """Rows were left out, or a price log cannot identify something. `Model.warnings` has the same texts."""
