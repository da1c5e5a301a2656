"""Pricing policies by name. A policy of your own needs no entry here."""

import contextlib
from typing import Any

from jaxprice.core.component import build
from jaxprice.core.encoding import import_object
from jaxprice.core.errors import require_known
from jaxprice.policies.base import Policy
from jaxprice.policies.baselines import Clairvoyant, Fixed, Uniform

__all__ = ["describe", "get", "names"]

_REGISTRY: dict[str, type[Policy]] = {
    "uniform": Uniform,
    "fixed": Fixed,
    "clairvoyant": Clairvoyant,
}
for _name, _path in {
    "lpsp": "lpsp:LPSP",
    "spline-thompson": "spline_thompson:SplineThompson",
    "piloted-ucb": "piloted_ucb:PilotedUCB",
    "wang-chen": "wang_chen:WangChen",
    "fan": "fan:Fan",
    "vape": "vape:VAPE",
    "exucb": "exucb:ExUCB",
    "dip": "dip:DIP",
    "antitonic": "antitonic:Antitonic",
    "ilpr": "ilpr:ILPR",
    "rmlp": "rmlp:RMLP",
}.items():
    with contextlib.suppress(Exception):  # a policy is listed once its module imports
        _REGISTRY[_name] = import_object(f"jaxprice.policies.{_path}")


def names() -> list[str]:
    """The names that `get` knows."""
    return list(_REGISTRY)


def describe(name: str) -> str:
    """One line on a named policy."""
    require_known("policy", name, _REGISTRY)
    return (_REGISTRY[name].__doc__ or "").splitlines()[0]


def get(name: str, /, preset: str | None = None, **options: Any) -> Policy:
    """A named policy. Keywords set its fields, on top of a `preset` such as "published" if one is named."""
    require_known("policy", name, _REGISTRY)
    cls = _REGISTRY[name]
    if preset is not None:
        require_known(f"{name} preset", preset, cls.presets)
        options = cls.presets[preset] | options
    return build(cls, options, name)
