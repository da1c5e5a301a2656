"""Gradients of expected regret, and tuning a policy with or without them."""

from jaxprice.tuning.gradient_check import check_gradient
from jaxprice.tuning.objective import Case
from jaxprice.tuning.regret import expected_regret
from jaxprice.tuning.storage import Tuned, load_policy, load_tuned
from jaxprice.tuning.tuner import tune

__all__ = ["Case", "Tuned", "check_gradient", "expected_regret", "load_policy", "load_tuned", "tune"]
