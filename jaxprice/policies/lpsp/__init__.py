"""LPSP, the paper's Algorithm 3."""

from jaxprice.policies.lpsp.policy import LPSP

__all__ = ["LPSP"]
