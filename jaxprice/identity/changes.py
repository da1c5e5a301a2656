"""How two identities differ, in words, and whether two runs agree. Imports no JAX."""

from typing import Any

import numpy as np

OPAQUE = "<code>"  # the key that stands for a function, or for an object whose values only a trace shows
UNKNOWN = (
    "other versions of jaxprice, Python or a library made its code's digest, so it may have been edited; "
    "--keep vouches for the stored results"
)
_OF_REGRET, _OF_REVENUE = 1e-4, 2e-6  # what rounding alone can do to regret, as shares of each


def same_regrets(regret: Any, stored: Any, revenue: Any) -> bool:
    """Whether cumulative regrets are the `stored` ones but for rounding. `revenue` is stored with them."""
    allowed = _OF_REGRET * np.abs(stored) + _OF_REVENUE * (np.abs(stored) + np.abs(revenue))
    return bool((np.abs(regret - stored) <= allowed).all())


def between(old: dict[str, Any], new: dict[str, Any], with_code: bool = True) -> list[str]:
    found = [
        f"in the {part}, {change}"
        for part in ("policy", "market")
        for change in differences(old[part], new[part], with_code)
    ]
    found += _revised(*({"the engine": one["engine"]} for one in (old, new)))
    return found + ["the times at which regret is kept"] * (old["times"] != new["times"])


def is_superseded(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether a release has revised what computed the old results, so that nothing can add to them."""
    return new["engine"] > old["engine"] or any(
        revision > old[part]["revisions"].get(name, 1)
        for part in ("policy", "market")
        if old[part]["values"].get("class") == new[part]["values"].get("class")
        for name, revision in new[part]["revisions"].items()
    )


def differences(old: dict[str, Any], new: dict[str, Any], with_code: bool = True) -> list[str]:
    """Of two fingerprints."""
    code = [name for name in old["code"] | new["code"] if old["code"].get(name) != new["code"].get(name)]
    edited = [name for name in code if name in old["code"] and name in new["code"]] or code
    found = _changed_values("", old["values"], new["values"]) + _revised(old["revisions"], new["revisions"])
    return found + edited * with_code


def _revised(old: dict[str, int], new: dict[str, int]) -> list[str]:
    pairs = {name: (old.get(name, 1), new.get(name, 1)) for name in old | new}
    return [f"{name}'s revision (was {was}, is {now})" for name, (was, now) in pairs.items() if was != now]


def _is_opaque(value: Any) -> bool:
    return isinstance(value, dict) and OPAQUE in value


def _changed_values(path: str, old: Any, new: Any) -> list[str]:
    if old == new or (_is_opaque(new) and not _is_opaque(old)):  # version 1 named functions
        return []
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [path] * any(_changed_values(path, *pair) for pair in zip(old, new, strict=True))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        brief = all(isinstance(value, str | int | float | None) for value in (old, new))
        return [f"{path} (was {old}, is {new})" if brief else path]
    if "digest" in old or "digest" in new or _is_opaque(new):
        return [f"the data in {path}"]
    paths = {key: f"{path}.{key}".removeprefix(".") for key in old | new}
    return [change for key in paths for change in _changed_values(paths[key], old.get(key), new.get(key))]
