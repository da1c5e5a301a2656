"""Estimators: pure functions of a `Log`, usable under jit and vmap."""

from jaxprice.estimators.bins import make_bins
from jaxprice.estimators.confidence import confidence_bound
from jaxprice.estimators.constrained import constrained_least_squares
from jaxprice.estimators.local_polynomial import fit_local_polynomial
from jaxprice.estimators.pilot import Pilot, fit_pilot
from jaxprice.estimators.spline import SplineFit, fit_spline

__all__ = [
    "Pilot",
    "SplineFit",
    "confidence_bound",
    "constrained_least_squares",
    "fit_local_polynomial",
    "fit_pilot",
    "fit_spline",
    "make_bins",
]
