"""Policies and markets from text: `name:key=value,...`, an import path, or a saved file."""

import functools
import importlib
import inspect
import math
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxprice import markets, policies
from jaxprice.core import checks
from jaxprice.core.component import Component, build, parameter_names
from jaxprice.core.encoding import import_object
from jaxprice.core.errors import InputError, require_known
from jaxprice.core.log import Log
from jaxprice.core.term_checks import NO_TERMS
from jaxprice.markets import contexts, noise
from jaxprice.markets.base import BaseMarket
from jaxprice.policies.protocol import Policy
from jaxprice.policies.python import PythonPolicy, has_python_methods

_WORDS = {"true": True, "false": False, "none": None}
_LAWS = {"noise": (noise, noise.Noise), "contexts": (contexts, contexts.Contexts)}


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """The name and the options of `name:key=value,...`. The name may be an import path or a file."""
    found = re.search(r":\s*\w+\s*=", text)
    if not found:
        return text.strip(), {}
    options: dict[str, Any] = {}
    for piece in _split_at_commas(text[found.start() + 1 :]):
        key, _, value = (part.strip() for part in piece.partition("="))
        if not (key.isidentifier() and value):
            raise InputError(f"expected key=value, got {piece!r} in {text!r}")
        if key in options:
            raise InputError(f"{key} is given twice in {text!r}")
        options[key] = parse_value(value)
    return text[: found.start()].strip(), options


def _split_at_commas(text: str) -> list[str]:
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "[{") - (character in "]}")
        if character == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += character
    return [piece for piece in pieces if piece.strip()]


def parse_value(text: str) -> Any:
    """A number, true, false, none, a TOML list or table, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(piece.strip()) for piece in _split_at_commas(text[1:-1])]
    for convert in (int, float, lambda text: tomllib.loads(f"value = {text}")["value"]):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def spell(value: Any) -> str:
    """An option's value as it stands in a label; 2 and 2.0 read alike."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]" if len(value) <= 8 else f"[{len(value)} values]"
    if isinstance(value, Log):
        return f"[{int(value.count)} rows]"
    if isinstance(value, Component):
        value = {"name": type(value).__name__} | value.parameters()
    if isinstance(value, Mapping):
        inside = ",".join(f"{key}={spell(item)}" for key, item in value.items() if key != "name")
        return f"{value.get('name', '')}({inside})"
    return str(getattr(value, "__name__", value))


def make_market(source: Any, options: Mapping[str, Any], base: Path = Path()) -> BaseMarket:
    """The market that `source` is or names. Files and modules are looked for in `base` first."""
    options = {key: _law(key, value, base) for key, value in options.items()}
    terms = {key: options.pop(key) for key in NO_TERMS if key in options and not owns(source, key, base)}
    market = _make("market", markets, source, options, base)
    checks.instance(f"the market {source!r}", market, BaseMarket, "a jp.Market")
    return market.with_terms(**{key: None if means_none(value) else value for key, value in terms.items()})


def means_none(value: Any) -> bool:
    """TOML has no null, so false and "none" stand for it."""
    return value is None or value is False or (isinstance(value, str) and value.lower() == "none")


def owns(source: Any, option: str, base: Path) -> bool:
    """Whether a user's class or function has a parameter by this name, which then gets the option."""
    if isinstance(source, str):
        if (
            ":" not in source
            or locate(source, base)
            or source.partition(":")[0] in (*markets.names(), *policies.names())
        ):
            return False
        source = _import(source, base)
    if isinstance(source, BaseMarket) and option in NO_TERMS:
        return False
    if isinstance(source, type | Component):
        return option in parameter_names(source if isinstance(source, type) else type(source))
    return callable(source) and option in inspect.signature(source).parameters


def make_policy(
    source: Any, options: Mapping[str, Any], market: BaseMarket | None = None, base: Path = Path()
) -> Policy:
    """The policy that `source` is or names. An option such as "market.noise" is read from `market`."""
    options = {key: _law(key, _from_market(key, value, market), base) for key, value in options.items()}
    if source == "pwp" and "link" in options:  # a user's own `link` may be any text
        options["link"] = _law("noise", options["link"], base)
    policy = _make("policy", policies, source, options, base)
    return checks.instance(f"the policy {source!r}", policy, Policy, "a subclass of jp.RoundPolicy")


def _make(kind: str, registry: Any, source: Any, options: dict[str, Any], base: Path) -> Any:
    if not isinstance(source, str):
        return _with_options(source, options)
    if source in registry.names():
        return registry.get(source, **options)
    if (head := source.partition(":")[0]) in registry.names() and not locate(f"{head}.py", base):
        raise InputError(f"expected {head}:key=value,..., got {source!r}")
    if path := locate(source, base):
        return _with_options(_read(kind, path), options)
    if ":" in source:
        return _with_options(_import(source, base), options)
    if "/" in source or Path(source).suffix:
        raise InputError(f"there is no {kind} file {source!r}")
    return registry.get(source)  # refuses, with the nearest name


def _read(kind: str, path: Path) -> Any:
    """Each reader is slow to import, so only the one that is needed is."""
    if kind == "market":
        from jaxprice.logs import load_market

        return load_market(path)
    from jaxprice.tuning.storage import load_policy

    return load_policy(path)


def locate(name: str, base: Path) -> Path | None:
    return next((path for path in (base / name, Path(name)) if path.is_file()), None)


def _import(source: str, base: Path) -> Any:
    """The object at `module:name` or `folder/file.py:name`."""
    module, _, name = source.rpartition(":")
    if module.endswith(".py"):
        path = locate(module, base)
        if path is None:
            raise InputError(f"there is no file {module!r}")
        base, module = path.parent, path.stem
    if str(base.resolve()) not in sys.path:
        sys.path.append(str(base.resolve()))
    importlib.invalidate_caches()
    try:
        found = import_object(f"{module}:{name}")
    except SyntaxError as error:
        raise InputError(f"cannot import {source!r}: {error}") from None
    own, loaded = base / f"{module}.py", getattr(sys.modules[module], "__file__", None)
    if own.is_file() and not (loaded and Path(loaded).resolve() == own.resolve()):
        raise InputError(f"{own} is hidden by another module named {module!r}; rename it")
    return found


def _with_options(found: Any, options: dict[str, Any]) -> Any:
    """An instance, from a class, a function that makes one, or an instance to copy."""
    if _is_python_maker(found):
        return PythonPolicy(found, **options)
    if isinstance(found, type):
        if inspect.isabstract(found):
            lacking = ", ".join(sorted(found.__abstractmethods__))  # type: ignore[attr-defined]
            raise InputError(f"{found.__name__} must define {lacking}")
        return build(found, options, found.__name__)
    if isinstance(found, Component):
        return found.replace(**options) if options else found
    return call(found, options) if callable(found) else found


def _is_python_maker(found: Any) -> bool:
    """A plain class with `price` and `update`, or a function with the parameters of a `make`."""
    if inspect.isfunction(found):
        return list(inspect.signature(found).parameters)[:4] == ["d", "p_max", "horizon", "rng"]
    return isinstance(found, type) and has_python_methods(found)


def call(function: Any, options: dict[str, Any]) -> Any:
    """`function(**options)`, with one line for an option that it does not take."""
    try:
        inspect.signature(function).bind(**options)
    except TypeError as error:
        raise InputError(f"{spell(function)}: {error}") from None
    return function(**options)


def _law(key: str, value: Any, base: Path) -> Any:
    """A noise or context law from its name or its table; any other option stays as it is."""
    if key not in _LAWS or not isinstance(value, str | Mapping):
        return value
    options = {"name": value} if isinstance(value, str) else dict(value)
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise InputError(f'{key} needs a name, as in {key} = {{ name = "Gaussian", scale = 0.2 }}')
    for inner, item in options.items():  # the parts of a mixture, or of a law that switches
        if isinstance(item, Mapping):
            options[inner] = _law(key, item, base)
        elif isinstance(item, list) and all(isinstance(part, Mapping) for part in item):
            options[inner] = [_law(key, part, base) for part in item]
    if ":" in name:
        return _with_options(_import(name, base), options)
    module, family = _LAWS[key]
    known = {law.lower(): getattr(module, law) for law in module.__all__ if law != family.__name__}
    require_known(f"{key} law", name.lower(), known)
    return _with_options(known[name.lower()], options)


def is_from_market(value: Any) -> bool:
    path = value.get("from") if isinstance(value, Mapping) else value
    return isinstance(path, str) and path.split(".")[0] == "market"


def reveals_truth(value: Any) -> bool:
    """Whether an option gives a policy more of the market than its size and the smoothness it assumes."""
    if not is_from_market(value):
        return False
    path = value if isinstance(value, str) else value["from"]
    return path.rpartition(".")[2] not in ("d", "p_max", "smoothness", "b")


def _from_market(key: str, value: Any, market: BaseMarket | None) -> Any:
    """Read "market.noise.smoothness", or {from = that, at_most = 6}, from the market."""
    if not is_from_market(value):
        return value
    request = {"from": value} if isinstance(value, str) else value
    for name in request:
        require_known(f"key in {key}", name, ("from", "at_most"))
    path = request["from"]
    fact = functools.reduce(_attribute, path.split(".")[1:], market)
    if fact is None:
        raise InputError(f"{key} = {path!r} is not known here; give {key} a value")
    if "at_most" in request:
        if not isinstance(fact, int | float | np.ndarray) or np.ndim(fact):
            raise InputError(f"at_most needs a number, and {path} is not one")
        return min(float(fact), checks.fixed_number("at_most", request["at_most"]))
    if isinstance(fact, float) and math.isinf(fact):
        raise InputError(f'{path} is infinite here; write {key} = {{ from = "{path}", at_most = 6 }}')
    return fact


def _attribute(owner: Any, name: str) -> Any:
    if owner is None:
        return None
    require_known(f"{type(owner).__name__} attribute", name, (n for n in dir(owner) if not n.startswith("_")))
    return getattr(owner, name)
