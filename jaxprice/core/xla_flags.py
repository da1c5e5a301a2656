"""The flags that XLA reads from the environment. Imports no JAX."""

import os


def add_xla_flag(name: str, value: str) -> None:
    """Unless the user has set it, or XLA_FLAGS names a file of flags."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if name not in flags and (not flags or flags.startswith("--")):
        os.environ["XLA_FLAGS"] = f"{flags} --{name}={value}".strip()
