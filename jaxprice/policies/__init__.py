"""Pricing policies by name. A policy of your own needs no entry here."""

from typing import Any

from jaxprice.core.component import build
from jaxprice.core.errors import require_known
from jaxprice.policies.antitonic import Antitonic
from jaxprice.policies.base import Policy
from jaxprice.policies.baselines import Clairvoyant, Fixed, Uniform
from jaxprice.policies.dip import DIP
from jaxprice.policies.exucb import ExUCB
from jaxprice.policies.fan import Fan
from jaxprice.policies.ilpr import ILPR
from jaxprice.policies.lpsp import LPSP
from jaxprice.policies.piloted_ucb import PilotedUCB
from jaxprice.policies.rmlp import RMLP
from jaxprice.policies.spline_thompson import SplineThompson
from jaxprice.policies.vape import VAPE
from jaxprice.policies.wang_chen import WangChen

__all__ = ["describe", "get", "names"]

_REGISTRY: dict[str, type[Policy]] = {
    "spline-thompson": SplineThompson,
    "lpsp": LPSP,
    "piloted-ucb": PilotedUCB,
    "wang-chen": WangChen,
    "fan": Fan,
    "vape": VAPE,
    "exucb": ExUCB,
    "dip": DIP,
    "antitonic": Antitonic,
    "ilpr": ILPR,
    "rmlp": RMLP,
    "uniform": Uniform,
    "fixed": Fixed,
    "clairvoyant": Clairvoyant,
}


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
