"""Estimators: pure functions of a `Log`, usable under jit and vmap."""
