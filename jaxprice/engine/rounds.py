"""The rounds that a replication stores, for its refits and for a replay."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core.log import Log, row_major
from jaxprice.core.numerics import write_rows
from jaxprice.engine.timetable import Shapes


class Rounds(NamedTuple):
    """Columns with the shapes of `Shapes.columns`. Replications take turns in them: clearing is slow.

    The rows of a history come first, and then the rounds.
    """

    contexts: Float[Array, "rows d"]
    prices: Float[Array, " rows"]  # margins, as the policy sees them
    sales: Float[Array, " rows"]
    regret: Float[Array, " kept"]  # cumulative
    posted: Float[Array, " kept"]  # the prices that customers saw

    @classmethod
    def empty(cls, shapes: Shapes) -> Self:
        return cls(*map(jnp.zeros, shapes.columns))

    def after(self, history: Any, cost: Array) -> "Rounds":
        """With the contexts, prices and sales of a `history`, if there is one, as the first rows."""
        if history is None:
            return self
        contexts, prices, sales = (jnp.asarray(column, float) for column in history)
        return self.write(jnp.int32(0), Rounds(contexts, prices - cost, sales, prices[:0], prices[:0]))

    def write(self, first: Array, block: "Rounds") -> "Rounds":
        """Store a block from row `first` on. What falls past the room lands in the spare rows."""

        def written(column: Array, rows: Array) -> Array:
            if not (column.size and rows.size):
                return column
            return write_rows(column, rows, first, 0)

        return Rounds(*map(written, self, block._replace(contexts=row_major(block.contexts))))

    def cleared(self, first: Array, shapes: Shapes) -> "Rounds":
        """Zeros wherever a refit's last fold may overrun round `first`: what is there may be NaN."""
        zeros = (jnp.zeros((shapes.fold, *column.shape[1:])) for column in self[:3])
        blank = Rounds(*zeros, *[jnp.zeros(0)] * 2)
        return self.write(shapes.history_rows + first, blank) if shapes.logged else self

    def log(self, shapes: Shapes, bounds: Any, stage: Array) -> Log:
        """The log of that stage. The first begins with the history."""
        columns = self[:3]
        if not shapes.logged:  # reading a log that was not kept must not pass for data
            unknown = jnp.full(shapes.fold, jnp.nan, float)
            columns = jnp.zeros((shapes.fold, shapes.d)), unknown, unknown
        start = jnp.where(stage > 0, shapes.history_rows + bounds[stage], 0)
        return Log(*columns, start, shapes.history_rows + bounds[stage + 1], shapes.fold, stage)
