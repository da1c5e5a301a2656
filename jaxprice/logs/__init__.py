"""Price logs: reading them, fitting demand to them, and markets made from the fit."""

from jaxprice.logs.fitting import FitWarning, fit
from jaxprice.logs.market import FittedMarket, load_market
from jaxprice.logs.reading import read_log

__all__ = ["FitWarning", "FittedMarket", "fit", "load_market", "read_log"]
