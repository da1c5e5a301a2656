"""The joint spline estimator of theta and the demand curve."""

from jaxprice.estimators.spline.fit import SplineFit, fit_spline

__all__ = ["SplineFit", "fit_spline"]
