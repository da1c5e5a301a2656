"""Compiled programs on disk, each under the digest of all that XLA is given. A fault here costs only time.

JAX's own cache would take in the rest of the user's process, is not written atomically, and never repairs
an entry.
"""

import contextlib
import ctypes
import functools
import gzip
import hashlib
import os
import pickle
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxprice.core.files import write_atomically

_MOST_BYTES = 2**30
_SUFFIX = ".program"
_PROCESSOR_FACTS = ("model name", "flags", "CPU implementer", "CPU part", "Features")


def folder() -> Path | None:
    """Where programs are kept; None if that is turned off, or if the user has set up JAX's own cache."""
    settings = jax.config.values
    is_users = settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]
    if is_users or os.environ.get("JAXPRICE_NO_CACHE", "") not in ("", "0"):
        return None
    with contextlib.suppress(RuntimeError):  # no home
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxprice"
    return None


def load_or_compile(traced: Any, options: dict[str, Any], placement: Sequence[Any]) -> Any:
    """The executable of what `jax.jit(...).trace` gave, for arguments with those shardings."""
    lowered, place = traced.lower(), folder()
    # The text names a host callback only by its number.
    if place is None or "_callback" in (text := lowered.as_text()):
        return lowered.compile(options)
    key = _key(text, traced.jaxpr, options, placement)
    path = place / f"{key}{_SUFFIX}"
    with contextlib.suppress(Exception):  # absent, or damaged in any way
        return _load(path, key, lowered)
    executable = lowered.compile(options)
    with contextlib.suppress(AttributeError, OSError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)  # or storing would add to the memory that the compiler has freed
    with contextlib.suppress(Exception):  # a read-only or full disk, or a back end that cannot serialise
        _store(path, key, executable)
    return executable


def _key(text: str, jaxpr: Any, options: dict[str, Any], placement: Sequence[Any]) -> str:
    devices = [(str(one), one.device_kind, one.client.platform_version) for one in jax.local_devices()]
    compiler = jax.__version__, jaxlib.__version__, os.environ.get("XLA_FLAGS"), jax.config.values, options
    types = jaxpr.in_avals, jaxpr.out_avals  # the text shows a key as its bits
    found = hashlib.sha256(repr((compiler, _processor(), devices, placement, types)).encode() + text.encode())
    for part in _left_out_of_text(jaxpr, set()):
        is_key = isinstance(part, jax.Array) and jax.dtypes.issubdtype(part.dtype, jax.dtypes.prng_key)
        found.update(np.asarray(jax.random.key_data(part) if is_key else part).tobytes())
    return found.hexdigest()


def _left_out_of_text(value: Any, seen: set[int]) -> Iterator[Any]:
    """A mesh's devices, and constant arrays, which newer releases of JAX keep beside the program."""
    if isinstance(value, ClosedJaxpr | Jaxpr) and id(value) not in seen:
        seen.add(id(value))
        jaxpr = getattr(value, "jaxpr", value)
        atoms = [*jaxpr.outvars, *(atom for step in jaxpr.eqns for atom in step.invars)]
        yield from getattr(value, "consts", ())
        yield from (atom.val for atom in atoms if isinstance(atom, Literal) and np.ndim(atom.val))
        yield from _left_out_of_text([option for step in jaxpr.eqns for option in step.params.values()], seen)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _left_out_of_text(item, seen)
    elif isinstance(value, jax.sharding.Mesh) and not value.empty:
        yield value.device_ids


@functools.cache
def _processor() -> list[str]:
    """Programs hold its own instructions, and a cluster's nodes may share one home."""
    with contextlib.suppress(OSError):
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        if facts := [line for line in first.splitlines() if line.startswith(_PROCESSOR_FACTS)]:
            return facts
    return [platform.node(), platform.machine(), platform.processor()]


def _load(path: Path, key: str, lowered: Any) -> Any:
    stored_key, numbers, content = pickle.loads(gzip.decompress(path.read_bytes()))  # gzip checks its sum
    if stored_key != key:
        raise ValueError("another program's entry")
    devices = [{device.id: device for device in jax.local_devices()}[number] for number in numbers]
    with contextlib.suppress(OSError):
        path.touch()
    return serialize_executable.deserialize_and_load(
        content, lowered.in_tree, lowered.out_tree, devices[0].client, devices
    )


def _store(path: Path, key: str, executable: Any) -> None:
    devices = executable.runtime_executable().local_devices()
    if not set(devices) <= set(jax.local_devices()):  # a CPU beside a GPU has the same numbers
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # whoever can write here can run code
    entry = key, [device.id for device in devices], serialize_executable.serialize(executable)[0]
    write_atomically(path, gzip.compress(pickle.dumps(entry), compresslevel=1))
    _drop_least_recent(path.parent)


def _drop_least_recent(place: Path) -> None:
    entries = []
    for path in (*place.glob(f"*{_SUFFIX}"), *place.glob(".*.partial")):
        with contextlib.suppress(FileNotFoundError):  # another process was first
            entries.append((path.stat(), path))
    limit = jax.config.values["jax_compilation_cache_max_size"]
    left = _MOST_BYTES if limit < 0 else limit
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (left := left - status.st_size) < 0:
            path.unlink(missing_ok=True)
