"""What identifies a policy or market: its values, our classes' revisions, and what a user's code computes."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

import jaxprice
from jaxprice.core.component import Component, at_neutral_value
from jaxprice.core.digests import digest
from jaxprice.identity.changes import OPAQUE
from jaxprice.identity.ownership import is_ours

_LONGEST_LISTED = 32
_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy", "scipy")


def fingerprint(
    component: Any,
    dtype: str,
    code: Mapping[str, str] | None = None,
    revised: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """The `values` in a policy or market, beside the digests of its `code`.

    `revisions` has those of its built-in classes that are past the first, and any that are `revised`.
    """
    values = _Values(dtype)
    described = values.describe(component)
    return {
        "values": described,
        "code": dict(code or {}),
        "revisions": values.revisions | dict(revised or {}),
    }


@functools.cache
def toolchain() -> str:
    """A digest of all that can change the digest of a user's code while its results stay the same."""
    sources = sorted(Path(jaxprice.__file__).parent.rglob("*.py"))
    versions = [platform.python_version_tuple()[:2], *map(importlib.metadata.version, _LIBRARIES)]
    processor = np.show_config("dicts").get("SIMD Extensions")  # a table's last digit depends on it
    ours = digest(b"".join(path.read_bytes() for path in sources))
    return digest([ours, versions, platform.machine(), processor, jax.default_backend()])


class _Values:
    """Describes values as JSON, noting our revisions on the way. Traces cover what it cannot see into."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.revisions: dict[str, int] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        if isinstance(value, float):
            return int(value) if value.is_integer() else float(value) if np.isfinite(value) else str(value)
        if value is None or isinstance(value, str | int):
            return value
        if eqx.is_array(value):
            return self._array(np.asarray(value))
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return [self.describe(item) for item in sorted(value, key=repr)]
        if isinstance(value, Mapping):
            return {str(self.describe(key)): self.describe(item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            self._note_revision(type(value))
            fields = {name: self.describe(getattr(value, name, None)) for name in _telling_fields(value)}
            return {"class": type(value).__qualname__} | fields
        return {OPAQUE: [self.describe(leaf) for leaf in jax.tree.leaves(value) if eqx.is_array(leaf)]}

    def _array(self, array: np.ndarray) -> Any:
        if array.size <= _LONGEST_LISTED or array.dtype == object:
            return self.describe(array.tolist()) if array.dtype.kind in "biufOU" else str(array.tolist())
        # As the run sees it: a computed table's last float64 digit differs between machines.
        seen = array.astype(self.dtype) if array.dtype.kind == "f" else array
        return {"shape": list(array.shape), "digest": digest(seen.tobytes())}

    def _note_revision(self, cls: type) -> None:
        built_in = next((owner for owner in cls.__mro__ if is_ours(owner.__module__)), cls)
        if issubclass(built_in, Component) and built_in._revision > 1:
            self.revisions[built_in.__name__] = built_in._revision


def _telling_fields(owner: Any) -> list[str]:
    """Our private fields follow from the others."""
    names, ours = (field.name for field in dataclasses.fields(owner)), is_ours(type(owner).__module__)
    return [
        name for name in names if not (ours and name.startswith("_")) and not at_neutral_value(owner, name)
    ]
