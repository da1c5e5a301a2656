"""From a function to XLA's executable: traced once, compiled once, and kept on disk."""

from jaxprice.compiling.programs import (
    array_leaves,
    briefly_compiled,
    compiled,
    forget_programs_if_crowded,
    fresh_copies,
    from_shapes,
    is_tracing,
    signature,
)

__all__ = [
    "array_leaves",
    "briefly_compiled",
    "compiled",
    "forget_programs_if_crowded",
    "fresh_copies",
    "from_shapes",
    "is_tracing",
    "signature",
]
