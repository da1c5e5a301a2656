"""A policy driven from outside, on the simulator's own policy code."""

from jaxprice.hosted.seller.seller import Seller

__all__ = ["Seller"]
