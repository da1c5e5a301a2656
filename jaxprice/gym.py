"""A market as a Gymnasium environment. It needs the extra `gym`."""

try:
    import gymnasium
except ImportError:
    raise ImportError("jaxprice.gym needs Gymnasium: pip install '.[gym]'") from None

from jaxprice.hosted.environment import PricingEnv

__all__ = ["PricingEnv"]

gymnasium.register(
    "jaxprice/Pricing-v0",
    entry_point="jaxprice.gym:PricingEnv",
    vector_entry_point="jaxprice.hosted.environment:make_vector",
)
