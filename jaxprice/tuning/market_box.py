"""A box of a market's parameters, named by paths such as noise.components[0].scale, as a unit cube."""

import re
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np

from jaxprice.core import checks
from jaxprice.core.component import Component
from jaxprice.core.errors import InputError, require_known
from jaxprice.core.term_checks import NO_TERMS
from jaxprice.markets.base import BaseMarket
from jaxprice.tuning.space import Range

_MOST_ENTRIES = 64  # each costs two runs a step
Path = tuple[str | int, ...]


class Box:
    def __init__(self, market: BaseMarket, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError('parameters must map names to bounds, as in {"intercept": (0.5, 1.5)}')
        self.market, self.names = market, tuple(parameters)
        self.axes: dict[Path, Range] = {}
        for name, allowed in parameters.items():
            bounds, value = checks.array(f"the bounds of {name}", allowed, 1), _read(market, _parse(name))
            if len(bounds) != 2 or bounds[0] >= bounds[1]:
                raise InputError(
                    f"the bounds of {name} must be (low, high) with low below high, got {allowed}"
                )
            if not (eqx.is_inexact_array(value) or isinstance(value, float)):
                raise InputError(f"the market's {name!r} is not a real number or an array of them")
            for at in np.ndindex(np.shape(value)):
                label = name + "".join(f"[{place}]" for place in at)
                self.axes[_parse(label)] = Range(label, bounds[0], bounds[1], 1.0)
        self.size = len(self.axes)
        if not 1 <= self.size <= _MOST_ENTRIES:
            raise InputError(f"the box must have from 1 to {_MOST_ENTRIES} sides, got {self.size:,}")

    def at(self, point: np.ndarray) -> BaseMarket:
        """Constructors run, so they check the values and make any table again."""
        sides = zip(self.axes.items(), point, strict=True)
        return _written(
            self.market, {path: axis.value(np.interp(x, (0, 1), axis.ends)) for (path, axis), x in sides}
        )

    def entries_of(self, market: BaseMarket) -> dict[str, float]:
        return {axis.name: float(_read(market, path)) for path, axis in self.axes.items()}

    def values_of(self, market: BaseMarket) -> dict[str, Any]:
        return {name: np.asarray(_read(market, _parse(name))).tolist() for name in self.names}


def _parse(name: Any) -> Path:
    if not (isinstance(name, str) and re.fullmatch(r"\w+(\.\w+|\[\d+\])*", name)):
        raise InputError(f"{name!r} is not a path such as noise.scale or theta[0]")
    return tuple(int(part) if part.isdecimal() else part for part in re.findall(r"\w+", name))


def _read(owner: Any, path: Path) -> Any:
    for step in path:
        if isinstance(step, str):
            known = list(owner.parameters()) if isinstance(owner, Component) else []
            known += NO_TERMS if isinstance(owner, BaseMarket) else []
            require_known(f"{type(owner).__name__} parameter", step, dict.fromkeys(known))
            owner = getattr(owner, step)
        elif (isinstance(owner, list | tuple) or np.ndim(owner)) and step < len(owner):
            owner = owner[step]
        else:
            raise InputError(
                f"the market's {'.'.join(map(str, path))} does not exist: there is no entry {step}"
            )
    return owner


def _written(owner: Any, values: dict[Path, float]) -> Any:
    """A copy with all the values at once, since a constructor may check one against another."""
    if () in values:
        return values[()]
    changes: dict[Any, Any] = {}
    for step in dict.fromkeys(path[0] for path in values):
        inner = {path[1:]: value for path, value in values.items() if path[0] == step}
        changes[step] = _written(_read(owner, (step,)), inner)
    if isinstance(owner, Component):
        return owner.replace(**changes)
    return [changes.get(place, item) for place, item in enumerate(owner)]
