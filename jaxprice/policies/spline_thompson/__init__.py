"""Thompson sampling on the joint spline estimator."""

from jaxprice.policies.spline_thompson.policy import SplineThompson

__all__ = ["SplineThompson"]
