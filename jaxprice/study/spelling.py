"""Options as text and back: `name:key=value,...`, and the labels made from them."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxprice.core.component import Component
from jaxprice.core.errors import InputError
from jaxprice.core.log import Log

_WORDS = {"true": True, "false": False, "none": None}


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


def means_none(value: Any) -> bool:
    """TOML has no null, so false and "none" stand for it."""
    return value is None or value is False or (isinstance(value, str) and value.lower() == "none")
