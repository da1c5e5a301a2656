"""Running many policies as one batch, with or without derivatives, on every device and host."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxprice.compiling import signature
from jaxprice.core.leaves import Leaf
from jaxprice.engine.rounds import Rounds
from jaxprice.engine.setting import make_lanes
from jaxprice.execution import hosts
from jaxprice.markets.base import BaseMarket
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import MAX_INDEX
from jaxprice.simulation.simulation import Simulation
from jaxprice.tuning import pathwise

_REVERSE_COPIES = 8  # of a replication's memory, for its checkpoints


class Measured(NamedTuple):
    """Final regret, last-stage coverage (NaN if the policy keeps no interval), and realised revenue."""

    regret: Float[np.ndarray, " seeds"]
    coverage: Float[np.ndarray, " seeds"]
    revenue: Any = None  # or else the derivatives:
    d_regret: Any = None  # (seeds, entries)
    d_coverage: Any = None
    failed: Any = None  # (seeds,) 1 or 0, where there are no derivatives


@dataclasses.dataclass(frozen=True)
class _Differentiating:
    """Stands in for `play`."""

    leaves: tuple[Leaf, ...]

    def __call__(self, policy: Policy, market: BaseMarket, *arguments: Any) -> tuple[Measured, Rounds]:
        oracle, timetable, key, rounds, _ = arguments
        found, slopes = pathwise.slopes(
            (policy, market), self.leaves, oracle, timetable, key[None], covers=True
        )
        if len(found) == 1:
            return Measured(found[0], jnp.full_like(found[0], jnp.nan), None, slopes[0]), rounds  # type: ignore[arg-type]
        return Measured(*found, None, *slopes), rounds  # type: ignore[call-arg]


def measure(
    policies: Sequence[Policy],
    market: BaseMarket,
    horizon: int,
    indices: np.ndarray,
    seed: int,
    slots: int = 1,
) -> list[Measured]:
    """Each policy on its row of `indices` (policies, seeds), or all on one row. Every host gets every row.

    Policies that differ only in arrays run as one batch, `slots` at a time. A short batch is padded, and
    the padding never runs, so one program serves a whole search.
    """
    indices = np.broadcast_to(indices, (len(policies), np.shape(indices)[-1]))
    alike: dict[Hashable, list[int]] = {}
    for number, policy in enumerate(policies):
        alike.setdefault(signature(policy), []).append(number)
    found: dict[int, Measured] = {}
    for numbers in alike.values():
        for batch in (numbers[first : first + slots] for first in range(0, len(numbers), slots)):
            padded = [policies[number] for number in (batch + batch[-1:] * slots)[:slots]]
            lanes = np.concatenate([make_lanes(indices[number], slot) for slot, number in enumerate(batch)])
            columns = _run(padded, market, horizon, lanes, seed)
            parts = [[None] * len(batch) if one is None else np.split(one, len(batch)) for one in columns]
            found |= {number: Measured(*row) for number, *row in zip(batch, *parts, strict=True)}
    return [found[number] for number in range(len(policies))]


def measure_pathwise(
    policy: Policy, market: BaseMarket, horizon: int, indices: np.ndarray, seed: int, leaves: Sequence[Leaf]
) -> Measured:
    """Those replications, each with its derivatives in the entries of `leaves`."""
    how = {"player": _Differentiating(tuple(leaves)), "copies": _REVERSE_COPIES}
    return _run([policy], market, horizon, make_lanes(indices), seed, **how)


def _run(
    policies: Sequence[Policy], market: BaseMarket, horizon: int, lanes: np.ndarray, seed: int, **how: Any
) -> Measured:
    mine, parts = hosts.host_share(lanes), []
    if len(mine):
        each = -(-len(mine) // len(policies))
        # A search runs its program again and again.
        simulation = Simulation(policies, market, [horizon], each, seed=seed, in_all=MAX_INDEX, **how)
        for finished in simulation.runner.chunks((horizon,), mine):
            if how:
                parts.append(finished.rows)
                continue
            rows = simulation.rows(finished, (horizon,), horizon)
            coverage = rows.diagnostics.get("coverage", np.full((len(rows.final), 1), np.nan))
            parts.append(Measured(rows.final, coverage[:, -1], rows.revenue[:, -1], failed=rows.failed))
    names = [name for name in Measured._fields if parts and getattr(parts[0], name) is not None]
    joined = {name: np.concatenate([getattr(part, name) for part in parts], dtype=float) for name in names}
    return Measured(**hosts.gather_rows(joined))
