"""Whose code is it: ours, an installed library's, or the user's? Imports no JAX."""

import functools
import sys
import sysconfig
from pathlib import Path

_FIXED_FOLDERS = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "jaxprice"


@functools.cache
def is_users_file(name: str) -> bool:
    path = Path(name)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (installed or name.startswith("<frozen") or any(map(path.is_relative_to, _FIXED_FOLDERS)))


def is_users_module(name: str | None) -> bool:
    """A script, a notebook, or Python source that is neither installed nor ours."""
    if name in (None, "__main__") or name not in sys.modules:
        return True
    module = getattr(sys.modules[name], "__dict__", {})
    if file := module.get("__file__"):
        return file.endswith(".py") and is_users_file(file)
    if folders := list(module.get("__path__", ())):
        return is_users_file(folders[0])
    package = name.partition(".")[0]
    return package not in sys.stdlib_module_names and (package == name or is_users_module(package))
