"""jaxprice: a JAX simulator for contextual dynamic pricing.

The public names are those of `__init__.pyi`. They load on first use, so that the command line starts
without importing JAX.
"""

import lazy_loader as _lazy_loader

from jaxprice.core import old_jaxlib as _old_jaxlib

__version__ = "0.3.0"

_old_jaxlib.leave_spare_threads()
_old_jaxlib.avoid_wrong_sums()

__getattr__, _, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "gym"]  # it needs an extra


def __dir__() -> list[str]:
    return __all__
