"""`jaxprice tune`."""

import contextlib
import itertools
import math
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from jaxprice.cli import options, terminal
from jaxprice.cli.options import option
from jaxprice.core.errors import InputError, require_known

if TYPE_CHECKING:
    from jaxprice.tuning import Tuned

_OPTIMISERS = ("adam", "adamw", "adabelief", "adagrad", "lion", "nadam", "rmsprop", "sgd", "sign_sgd", "yogi")


def command(
    policy: Annotated[str, option("--policy", "NAME[:KEY=VALUE,...]", "The start. Default: lpsp.")] = "lpsp",
    market: options.Markets = None,
    horizon: options.Horizons = None,
    parameter: Annotated[
        list[str] | None,
        option("--parameter", "NAME[=LOW:HIGH|=A,B,C]", "Repeat for more. Default: the differentiable ones."),
    ] = None,
    method: Annotated[str, option("--method", "auto|gradient|evolution|grid", "Default: auto.")] = "auto",
    optimiser: Annotated[
        str | None, option("--optimiser", "NAME:KEY=VALUE,...", "From optax, as in sgd:learning_rate=0.5.")
    ] = None,
    budget: Annotated[str | None, option("--budget", "ROUNDS", "Default: enough for 30 steps.")] = None,
    seeds: Annotated[
        str | None, option("--seeds", "N", "Replications in one evaluation. Default: 8, or 32 for arrays.")
    ] = None,
    seed: options.Seed = None,
    tail: Annotated[str, option("--tail", "SHARE", "Minimise the mean of the worst SHARE of seeds.")] = "1",
    min_coverage: Annotated[str | None, option("--min-coverage", "SHARE", "A floor on coverage.")] = None,
    points: Annotated[str, option("--points", "N", "A grid's values between bounds. Default: 5.")] = "5",
    holdout: Annotated[str, option("--holdout", "N", "Seeds for the report. Default: 128.")] = "128",
    out: Annotated[Path, option("--out", "FILE", "Default: results/tuned.json.")] = Path(
        "results/tuned.json"
    ),
    device: options.Device = "auto",
    float64: options.Float64 = False,
    as_json: options.Json = False,
) -> None:
    """Tune a policy's parameters, and save it as a file that --policy and studies can name.

    The file is written after every step, and the same command resumes.
    """
    import jax

    from jaxprice.cli import progress
    from jaxprice.core.numerics import in_float64
    from jaxprice.execution import hosts
    from jaxprice.study.spelling import parse_value
    from jaxprice.tuning import tune

    names = market or ["smooth"]
    markets = [options.parse_market(name) for name in names]
    start = options.parse_policy(policy, markets[0])
    horizons = [options.whole("horizon", text) for text in horizon or ["10000"]]
    texts = dict(budget=budget, seeds=seeds, seed=seed, tail=tail, min_coverage=min_coverage)
    texts |= dict(points=points, holdout=holdout)
    numbers = {name: parse_value(text) for name, text in texts.items() if text is not None}
    parameters = dict(map(_parse_parameter, parameter)) if parameter else None
    chosen = _parse_optimiser(optimiser) if optimiser else None

    speaks = terminal.start(device)
    with (
        terminal.stopping_on_signals(f"stopped; the same command resumes from {out}"),
        jax.enable_x64(float64 or in_float64()),
        contextlib.redirect_stdout(sys.stderr),
        progress.watch() as watcher,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "the tuned policy keeps"
        )  # it is said below, for a finished file too
        shown = 0

        def show(done: int, steps: int) -> None:
            nonlocal shown
            if not shown:
                watcher.begin(steps, 0)
            watcher.advance("judging on held-out seeds" if done == steps else "tuning", done - shown)
            shown = done

        arguments: dict[str, Any] = dict(
            parameters=parameters, method=method, optimiser=chosen, out=out, progress=show
        )
        tuned = tune(start, markets, horizons, **arguments, **numbers)
    hosts.finish()
    if speaks:
        _show_result(tuned, [name for name, _ in itertools.product(names, horizons)], out, as_json)


def _parse_parameter(text: str) -> tuple[str, Any]:
    from jaxprice.study.spelling import parse_value

    name, _, allowed = (part.strip() for part in text.partition("="))
    if ":" in allowed:
        return name, tuple(parse_value(end.strip()) for end in allowed.split(":"))
    return name, parse_value(f"[{allowed}]") if allowed else None


def _parse_optimiser(text: str) -> Any:
    import inspect

    import optax

    from jaxprice.core import checks
    from jaxprice.study.spelling import parse

    name, arguments = parse(text)
    require_known("optimiser", name, _OPTIMISERS)
    make = getattr(optax, name)
    for key, value in arguments.items():
        require_known(f"{name} option", key, inspect.signature(make).parameters)
        if not isinstance(value, bool):
            checks.number(key, value, at_least=0)
    if "learning_rate" not in arguments:
        raise InputError(f"--optimiser needs a learning rate, as in {name}:learning_rate=0.2")
    return make(**arguments)


def _show_result(tuned: "Tuned", markets: list[str], out: Path, as_json: bool) -> None:
    from jaxprice.report.history import plot_history
    from jaxprice.report.style import save_figure
    from jaxprice.report.tables import Table
    from jaxprice.tuning.judging import lost_coverage

    drawn = [name for name in tuned.parameters if name in tuned.history]
    (plot,) = save_figure(plot_history(tuned.history, drawn), out.with_suffix(""), ["png"])
    report = tuned.report.assign(market=markets)
    if failed := report["failed"].sum():
        terminal.note(f"warning: {failed:,} held-out replications failed, and earned nothing from then on")
    if skipped := tuned.history["loss"].isna().sum():
        terminal.note(f"warning: {skipped:,} steps were not finite and moved nothing")
    for message in lost_coverage(tuned._report):
        terminal.note(f"warning: {message}")
    if as_json:
        document = {"parameters": tuned._listed, "cases": report.to_dict("records"), "policy": out}
        return terminal.print_json(document | {"plot": plot})
    body = [_line(row) for row in report.to_dict("records")]
    header = ["market", "T", "seeds", "start", "tuned", "share", "difference", "95% interval", "coverage"]
    values = [_spell(name, value) for name, value in tuned._listed.items()]
    notes = [", ".join(values), "share: the tuned regret, of the clairvoyant's revenue."]
    terminal.print_table(Table("Mean regret on held-out seeds", header, body, 1, notes))
    print(f"plot: {plot}\npolicy: {out}")


def _line(row: dict[str, Any]) -> list[str]:
    from jaxprice.report.tables import percentage

    places = 1 + sum(abs(row["tuned"]) < 10.0**-power for power in range(-1, 6))  # money has any unit
    start, tuned, difference, low, high = (
        f"{row[key]:z,.{places}f}" for key in ("start", "tuned", "difference", "low", "high")
    )
    share, coverage = percentage(row.get("share", math.nan)), f"{row['coverage']:.1%}".replace("nan%", "-")
    sizes = f"{row['horizon']:,}", f"{row['seeds']:,}"
    return [row["market"], *sizes, start, tuned, share, difference, f"{low} to {high}", coverage]


def _spell(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return f"{name}: {value['entries']:,} numbers"
    return f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
