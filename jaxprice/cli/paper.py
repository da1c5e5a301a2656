"""`jaxprice paper`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxprice.cli import options, terminal
from jaxprice.core.errors import InputError


def command(
    figure: Annotated[
        list[str] | None, options.option("--figure", "N", "1, 3, 4, 5 or 6; repeat for more. Default: all.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Add horizons up to T = 1,000,000.")] = False,
    seeds: Annotated[
        str | None,
        options.option("--seeds", "N", "Replications of each cell. Default: 128, and 32 beyond T = 1,000."),
    ] = None,
    seed: options.Seed = None,
    out: Annotated[
        Path, options.option("--out", "DIR", "For figures, tables and results. Default: results/paper.")
    ] = Path("results/paper"),
    device: options.Device = "auto",
    redo: options.Redo = False,
    as_json: options.Json = False,
) -> None:
    """Reproduce the figures of Han et al. (2026), with confidence bands.

    Finished work is kept: the same command resumes, and more seeds or --full compute only what is new.
    """
    from jaxprice.cli import progress
    from jaxprice.paper import figures, settings

    numbers = sorted({options.whole("--figure", text) for text in figure or ()} or figures.FIGURES)
    if unknown := [number for number in numbers if number not in figures.FIGURES]:
        raise InputError(f"--figure must be one of {', '.join(map(str, figures.FIGURES))}, got {unknown[0]}")
    scales = [settings.SHORT, settings.LONG] if full else [settings.SHORT]
    if seeds is not None:
        scales = [scale._replace(seeds=options.whole("seeds", seeds)) for scale in scales]
    root_seed = 0 if seed is None else options.whole("seed", seed, at_least=0)
    planned = {number: settings.studies(number, scales, root_seed) for number in numbers}

    terminal.start(device, across_hosts=False)
    document: dict[str, Any] = {}
    stopped = f"stopped; what had finished is in {out}, and the same command resumes"
    with terminal.stopping_on_signals(stopped):
        for number, studies in planned.items():
            terminal.note(f"Figure {number}: {figures.FIGURES[number].subject}")
            parts = []
            for study in studies:
                with progress.watch() as watcher:
                    parts.append(study.run(out / study.name, redo=redo, watcher=watcher))
            found, files = figures.write(number, parts, out)
            document[str(number)] = {finding.name: finding.rows for finding in found} | {"files": files}
            if not as_json:
                for finding in found[1:]:  # the first, of every cell's regret, is long and is in the files
                    terminal.print_table(finding.table)
                print(f"figure {number}: {files[0]}", flush=True)
    if as_json:
        terminal.print_json({"figures": document, "folder": out})
