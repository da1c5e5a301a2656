"""Setting up a process before its first array: the back end and the other hosts."""

import collections

import jax

from jaxprice.core.errors import InputError, require_known
from jaxprice.core.xla_flags import add_xla_flag
from jaxprice.execution import hosts

DEVICES = ("auto", "cpu", "gpu")


def set_up(device: str = "auto", *, across_hosts: bool = True) -> None:
    """Join a job across hosts, and insist on `device`."""
    require_known("device", device, DEVICES)
    _skip_tiled_emitter()
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if across_hosts:
        hosts.start()
    require_back_end()
    if device == "gpu" and jax.default_backend() != "gpu":
        raise InputError(
            "--device gpu, but JAX found no GPU; it needs an NVIDIA driver and `pip install '.[cuda]'`"
        )


def require_back_end() -> None:
    """Start JAX's back end. When JAX_PLATFORMS names only absent ones, JAX raises a bare AssertionError."""
    try:
        jax.local_devices()
    except (AssertionError, RuntimeError) as error:
        if not (platforms := jax.config.jax_platforms):  # type: ignore[attr-defined]
            raise
        cause = str(error).strip().partition("\n")[0] or "it found no such device"
        raise InputError(f"JAX_PLATFORMS is {platforms!r}, but JAX cannot start that: {cause}") from None


def _skip_tiled_emitter() -> None:
    """On a CPU it takes a quarter of our compile time and gains nothing. It has no option for one program."""
    add_xla_flag("xla_backend_extra_options", "xla_cpu_disable_tiled_emitter")


def describe() -> str:
    """This process's devices, as in `4 x NVIDIA H100`."""
    kinds = collections.Counter(device.device_kind for device in jax.local_devices())
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
