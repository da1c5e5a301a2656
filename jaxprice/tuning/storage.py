"""A tuning run's record, and the file that holds it: both the checkpoint and the result."""

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax

from jaxprice import __version__
from jaxprice.core.encoding import encode
from jaxprice.core.errors import InputError
from jaxprice.core.files import finite_json, require_version, write_atomically
from jaxprice.policies.protocol import Policy
from jaxprice.policies.spline_thompson import SplineThompson
from jaxprice.stored_policy import decode_policy

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = (
    "jaxprice-policy",
    3,
)  # 2 added arrays and modules; 3, the code and the revisions that it ran
Rows = list[dict[str, Any]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The result of `tune`: the tuned `policy`, the `start`, and the tuned `parameters` by name."""

    policy: Policy
    start: Policy
    parameters: dict[str, Any]
    _settings: dict[str, Any]  # what a resumed run must share
    _steps: Rows
    _report: Rows
    _progress: dict[str, Any] | None  # None once finished

    @property
    def history(self) -> "pd.DataFrame":
        """A row a step: the `rounds` spent, the parameters tried, and their `regret`, `coverage` and `loss`.

        Arrays are left out. `regret` is relative to the start's.
        A step that was not finite has a NaN loss, and moved nothing.
        """
        return _frame(self._steps)

    @property
    def report(self) -> "pd.DataFrame":
        """A row a case, on seeds that tuning never saw.

        `start` and `tuned` are mean regrets; `difference` is tuned less start, with its paired 95%
        interval from `low` to `high`. `share` is the tuned regret over the clairvoyant's revenue. `failed`
        counts its runs that went non-finite, of which `tune` allows none. `coverage` and `start_coverage` are
        of the last epoch, if the policy keeps an interval.
        """
        return _frame(self._report)

    @property
    def _listed(self) -> dict[str, Any]:
        """`parameters` for people to read: an array or a module shows only its number of entries."""
        sizes = {
            name: sum(leaf.size for leaf in jax.tree.leaves(value) if eqx.is_array(leaf))
            for name, value in self.parameters.items()
        }
        return {name: {"entries": size} if size else self.parameters[name] for name, size in sizes.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `load_tuned` opens, and that a study may name as a policy."""
        document = {
            "format": FORMAT,
            "version": VERSION,
            "jaxprice": __version__,
            "parameters": self._listed,
            "report": finite_json(self._report),
            "policy": encode(self.policy),
            "start": encode(self.start),
            "settings": self._settings,
            "progress": self._progress,
            "history": finite_json(self._steps),
        }
        write_atomically(path, (json.dumps(document, indent=1) + "\n").encode())

    def __repr__(self) -> str:
        return f"Tuned({type(self.policy).__name__}, {self._listed})"


def _frame(rows: Rows) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        [{key: math.nan if value is None else value for key, value in row.items()} for row in rows]
    )


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not a tuned policy: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT or "policy" not in document:
        raise InputError(f"{path} is not a tuned policy")
    require_version(path, document.get("version"), VERSION)
    return document


def _policy(path: object, stored: Any) -> Policy:
    policy = decode_policy(stored)
    if not isinstance(policy, Policy):
        raise InputError(f"{path} holds no policy")
    return policy


def _tuned_policy(path: object, document: dict[str, Any]) -> Policy:
    """The file repeats the tuned numbers at its top, where an edit would otherwise be ignored."""
    policy = _policy(path, document["policy"])
    listed = document.get("parameters")
    if isinstance(listed, dict) and not document.get("progress"):
        for name, value in listed.items():
            held: Any = getattr(policy, name, None)
            held = held.item() if eqx.is_array(held) and not held.ndim else held
            if value is None or not isinstance(held, int | float):
                continue
            # A policy may hold its numbers in float32.
            if not (isinstance(value, int | float) and math.isclose(value, held, rel_tol=1e-6)):
                raise InputError(
                    f"{path} lists {name} = {value!r}, but its policy has {held!r}; undo the edit, and give "
                    f"another value as an option: {path}:{name}=VALUE"
                )
    return policy


def load_tuned(path: str | os.PathLike[str]) -> Tuned:
    """The record in a file that `tune` or `Tuned.save` wrote."""
    document = _read(path)
    keys = ("settings", "history", "report", "progress")
    if missing := [key for key in ("start", "parameters", *keys) if key not in document]:
        raise InputError(f"{path} has no {missing[0]!r}")
    policy, listed = _tuned_policy(path, document), document["parameters"]
    if document["version"] < 3:
        is_revised = document["version"] == 2 and isinstance(policy, SplineThompson)
        document["settings"] |= {"code": "", "revisions": {"SplineThompson": 2} if is_revised else {}}
    arrays = {name: getattr(policy, name, None) for name, value in listed.items() if isinstance(value, dict)}
    return Tuned(policy, _policy(path, document["start"]), listed | arrays, *(document[key] for key in keys))


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """The tuned policy in that file."""
    document = _read(path)
    if document.get("progress"):
        raise InputError(f"the tuning in {path} has not finished; run it again to resume")
    return _tuned_policy(path, document)
