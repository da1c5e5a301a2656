"""Which findings and which drawing make each of the paper's figures, and writing them to a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from jaxprice.paper import drawing, findings
from jaxprice.paper.findings import Finding
from jaxprice.report import style, tables
from jaxprice.study import Results


class Recipe(NamedTuple):
    subject: str
    find: tuple[Callable[[list[Results]], Finding], ...]
    draw: Callable[[drawing.Rows], Figure]


FIGURES = {
    1: Recipe("the exponent of each regret bound", (), drawing.exponents),
    3: Recipe(
        "square-root against linear rounding",
        (findings.regret, findings.rounded_regret, findings.linear_minus_square_root),
        drawing.rounding,
    ),
    4: Recipe("the effect of beta", (findings.regret, findings.decay), drawing.smoothness),
    5: Recipe("the effect of d", (findings.regret, findings.growth_in_d), drawing.dimension),
    6: Recipe("LPSP against Fan et al.", (findings.regret, findings.rivals_minus_lpsp), drawing.against_fan),
}


def write(number: int, parts: list[Results], folder: Path) -> tuple[list[Finding], list[Path]]:
    """Write figure `number` and its tables from the results of its studies. Returns both."""
    recipe, stem = FIGURES[number], f"figure{number}"
    found = [find(parts) for find in recipe.find]
    with style.paper_style():
        figure = recipe.draw({finding.name: finding.rows for finding in found})
    files = style.save_figure(figure, folder / stem)
    for finding in found:
        files += tables.save(folder / f"{stem}-{finding.name}", finding.rows, finding.table)
    return found, files
