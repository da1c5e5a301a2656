"""LPSP written again without JAX, to check the package against and to time it against.

Nothing here imports jaxprice. docs/paper-map.md lists the departures from the paper, which both follow.

market: the `smooth` market and its customers.
estimation: Algorithms 1 and 2, eq. (2) and Proposition 8, in float64 NumPy and SciPy.
narrowing: Algorithm 4, the practical rule and the exact one.
vectorised: Algorithm 3, an epoch at a time.
literal: Algorithm 3, a customer at a time, as appendix K.1 describes it.
compiled: the per-round work as a Numba loop, for speed alone.
"""
