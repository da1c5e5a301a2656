"""LPSP's default constants for each beta."""

from typing import Any


def defaults(beta: float) -> dict[str, Any]:
    return {
        "C1": 0.1,
        "bias": 1.0,
        "radius": 2.0,
        "ridge": 0.1,
        "c0": 0.01,
        "N0": 50,
        "pilot_length": 0.5,
        "bins": 1.0,
    }
