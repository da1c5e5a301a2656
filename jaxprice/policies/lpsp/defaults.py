"""LPSP's default constants, one set for all markets. C1 and bias come from benchmarks/lpsp_defaults.py."""

from typing import Any

import numpy as np

_BETAS = (1, 2, 4, 6)
_TUNED = {
    "C1": (0.03, 0.05, 0.05, 0.05),
    "bias": (32, 6, 6, 90),
    "c0": (0.05, 0.05, 0.01, 0.002),
    "pilot_length": (0.7, 1.0, 0.7, 0.8),
    "bins": (1, 1.5, 1, 1.5),
}
_SHARED = {"radius": 2.5, "ridge": 0.1, "N0": 100}


def defaults(beta: float) -> dict[str, Any]:
    """Between the tuned values of beta a constant is interpolated geometrically; past them it is held."""
    between = {name: np.exp(np.interp(beta, _BETAS, np.log(values))) for name, values in _TUNED.items()}
    return {name: float(f"{value:.3g}") for name, value in between.items()} | _SHARED
