"""`fit`: from a price log to a model of demand."""

import functools
import warnings
from typing import Any

from jaxprice.core import checks
from jaxprice.core.errors import InputError, require_known
from jaxprice.logs import local_method, spline_method
from jaxprice.logs.model import Model
from jaxprice.logs.reading import PriceLog, log_from_arrays
from jaxprice.logs.sample import Method

_FEWEST_ROWS = 20
_DEFAULT_BETA = 3.0


class FitWarning(UserWarning):
    """Rows were left out, or the log cannot identify something. `Model.warnings` has the same texts."""


def fit(
    contexts: Any, prices: Any = None, sales: Any = None, *, method: str = "spline", beta: float | None = None
) -> Model:
    """Estimate theta and the demand curve g in P(sale) = g(p - c'theta).

    contexts: an (n, d) array or a DataFrame, with `prices` (n,) and yes/no `sales` (n,); or else the
        result of `jp.read_log`, alone. Prices may depend on the features.
    method: "spline" for the joint spline estimator, or "local-polynomial" for Algorithm 2 with eq. (2).
    beta: the smoothness that "local-polynomial" assumes, above 1 and at most 8; 3 by default.
    """
    estimator = choose_method(method, beta)
    if any(
        isinstance(values, str) or (values is None) != isinstance(contexts, PriceLog)
        for values in (prices, sales)
    ):
        raise InputError("call fit(contexts, prices, sales), or fit(jp.read_log(source, price, sale))")
    log = contexts if isinstance(contexts, PriceLog) else log_from_arrays(contexts, prices, sales)
    rows, d = log.contexts.shape
    if rows < (fewest := max(_FEWEST_ROWS, 2 * (d + 2))):
        raise InputError(f"a fit with {d} features needs at least {fewest} complete rows, got {rows}")
    if log.sales.all() or not log.sales.any():
        raise InputError(
            f"{'every' if log.sales[0] else 'no'} row is a sale, so there is no demand curve to fit"
        )
    if not log.prices.any():
        raise InputError("every price is 0, so there is no demand curve to fit")
    model = Model(log, method, estimator)
    for message in model.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return model


def choose_method(name: str, beta: float | None) -> Method:
    require_known("method", name, ("spline", "local-polynomial"))
    if name == "spline":
        if beta is not None:
            raise InputError(
                "beta belongs to the method 'local-polynomial'; the spline learns its smoothness"
            )
        return spline_method.estimate
    # At beta = 1 the local fits are constants, which do not depend on theta.
    beta = checks.fixed_number("beta", _DEFAULT_BETA if beta is None else beta, above=1, at_most=8)
    return functools.partial(local_method.estimate, beta=beta)
