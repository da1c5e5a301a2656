"""`tune`: spend a budget of simulated rounds on a search, then judge the result on seeds it never saw."""

import dataclasses
import hashlib
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax

from jaxprice.core import checks
from jaxprice.core.digests import digest
from jaxprice.core.encoding import encode
from jaxprice.core.errors import InputError
from jaxprice.core.numerics import in_float64
from jaxprice.engine.behaviour import identify
from jaxprice.engine.replication import check_arguments
from jaxprice.identity.editions import one_edition
from jaxprice.identity.reach import reached
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import check_seed
from jaxprice.tuning.families import with_family_prior
from jaxprice.tuning.judging import judge, lost_coverage
from jaxprice.tuning.objective import FIRST_TUNING_INDEX, Case, Objective
from jaxprice.tuning.planning import plan
from jaxprice.tuning.space import Space
from jaxprice.tuning.storage import Tuned, load_tuned

_FALLBACKS = 6


@one_edition()
def tune(
    policy: Policy,
    market: Any,
    horizon: Any = None,
    *,
    parameters: Sequence[str] | Mapping[str, Any] | None = None,
    method: str = "auto",
    optimiser: optax.GradientTransformation | None = None,
    budget: float | None = None,
    seeds: int | None = None,
    seed: int = 0,
    tail: float = 1.0,
    min_coverage: float | None = None,
    points: int = 5,
    holdout: int = 128,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], Any] | None = None,
) -> Tuned:
    """Tune some parameters of `policy` for less regret.

    market, horizon: one or a list of each, tuned over in every combination; or `market` lists `Case`s.
        Each case's regret is divided by its start's.
    parameters: names, or a mapping from each to None, bounds `(low, high)` or a list of values. By
        default the differentiable ones. Each is a number, an array or an Equinox module.
    method: "gradient", "evolution" or "grid"; "auto" takes the gradient where it is pathwise, or where
        the budget buys under 10 steps of evolution.
    optimiser: any optax optimiser with no line search; Adam by default. It acts on the logarithms of
        positive numbers, and on arrays as they are.
    budget: simulated rounds for the search; by default enough for 30 steps, or for the whole grid.
        A gradient counts as one evaluation. A last step that has to leave a plateau can overrun it.
    seeds: replications in one evaluation, fresh each time: 8, or 32 for the gradient in arrays. A grid
        with a budget spends it all.
    tail: minimise the mean of this share of the seeds, those with most regret.
    min_coverage: a floor on mean last-epoch coverage, held by a penalty.
    points: a grid's number of values between each pair of bounds.
    holdout: replications for the report; they are `simulate`'s first ones for `seed`.
    out: a JSON file, written after every step. Calling again resumes from it.
    progress: called with the steps done and the steps in all.
    """
    cases = _cases(policy, market, horizon, min_coverage)
    seed = check_seed(seed)
    holdout = checks.whole("holdout", holdout, at_least=2, at_most=FIRST_TUNING_INDEX // 2)
    objective = Objective(cases, checks.fixed_number("tail", tail, above=0, at_most=1), seed)
    record = load_tuned(out) if out and Path(out).exists() else None
    if record and method == "auto":  # what "auto" picks may have changed since the file was begun
        method = record._settings.get("method", method)
    space = Space(with_family_prior(policy, cases, seed), parameters)
    searcher, steps = plan(space, objective, method, optimiser, budget, seeds, points)

    settings = {"method": searcher.name, "steps": steps, "seeds": objective.seeds, "seed": seed}
    settings |= {"tail": objective.tail, "holdout": holdout, "float64": in_float64()}
    settings |= {"updates": searcher.evaluations} if space.has_weights else {}
    if out:
        settings |= _digests(policy, space, cases) | _code(space.first, cases, optimiser)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    if record is None:
        begun = {
            "point": space.start.tolist(),
            "state": [],
            "scales": objective.starting_regrets(space.first),
        }
        record = Tuned(policy, policy, space.values(space.start), settings, [], [], begun)
    elif differing := [name for name, value in settings.items() if record._settings.get(name) != value]:
        if differing[0] in ("code", "revisions"):
            raise InputError(
                f"the code of the policy, a market or the optimiser has changed since {out} was begun, "
                "by an edit or an upgrade; choose another file"
            )
        raise InputError(f"{out} holds a tuning with other {', '.join(differing)}; choose another file")
    if record._progress is None:
        return record
    point, state, objective.scales = (record._progress[key] for key in ("point", "state", "scales"))
    sound = record._progress.get("sound", [])  # the best points at which no run failed, with their losses

    def keep(record: Tuned, **changes: Any) -> Tuned:
        record = dataclasses.replace(record, **changes)
        if out and jax.process_index() == 0:
            record.save(out)
        if progress:
            progress(len(record._steps) if record._progress else steps, steps)
        return record

    record = keep(record)
    batch_rounds = objective.seeds * objective.rounds_per_seed
    rounds = record._steps[-1]["rounds"] if record._steps else batch_rounds
    while rounds // batch_rounds <= 1 + (steps - 1) * searcher.evaluations:
        number = len(record._steps)
        point, state, tried, found, evaluations = searcher.step(number, np.asarray(point), state)
        rounds += evaluations * batch_rounds
        row = {"step": number, "rounds": rounds, **space.numbers(tried)}
        row |= {"regret": found.regret, "coverage": found.coverage, "loss": found.loss}
        if not found.failed and np.isfinite(found.loss):
            sound = sorted([*sound, [found.loss, tried.tolist()]])[:_FALLBACKS]
        record = keep(
            record,
            policy=space.at(point),
            parameters=space.values(point),
            _steps=[*record._steps, row],
            _progress={"point": point.tolist(), "state": state, "scales": objective.scales, "sound": sound},
        )
    retreats = [space.start + share * (np.asarray(point) - space.start) for share in (0.75, 0.5, 0)]
    for chosen in map(np.asarray, [point, *(one for _, one in sound), *retreats]):
        report = judge(objective, policy, space.at(chosen), holdout)
        if not any(row["failed"] for row in report):
            break
    else:
        raise InputError(
            "some runs ask for a price that is not finite, at the start and at every point found"
        )
    record = keep(
        record, policy=space.at(chosen), parameters=space.values(chosen), _report=report, _progress=None
    )
    for message in lost_coverage(record._report):
        warnings.warn(message, RuntimeWarning, stacklevel=3)  # past the decorator
    return record


def _cases(policy: Policy, market: Any, horizon: Any, min_coverage: float | None) -> list[Case]:
    markets = list(market) if isinstance(market, list | tuple) and not isinstance(market, Case) else [market]
    horizons = checks.array("horizon", horizon, 1).tolist() if isinstance(horizon, range) else horizon
    horizons = list(horizons) if np.ndim(horizons) else [horizons]
    if not markets or not horizons:
        raise InputError("tuning needs at least one market and one horizon")
    cases = []
    for item in markets:
        for case in [item] if isinstance(item, Case) else [Case(item, rounds) for rounds in horizons]:
            floor = min_coverage if case.min_coverage is None else case.min_coverage
            floor = None if floor is None else checks.fixed_number("min_coverage", floor, above=0, at_most=1)
            cases.append(Case(case.market, check_arguments(policy, case.market, case.horizon), floor))
    return cases


def _digests(policy: Policy, space: Space, cases: list[Case]) -> dict[str, str]:
    """What tells this problem from another, when a file is resumed."""
    axes = [dataclasses.astuple(axis) for axis in space.axes]
    problem = {
        "policy": encode(policy, exact=False),
        "markets": list(map(_describe, cases)),
        "parameters": encode(axes),
    }
    return {
        name: hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16] for name, value in problem.items()
    }


def _code(policy: Policy, cases: list[Case], optimiser: Any) -> dict[str, Any]:
    """The digests of the user's code, and the revisions of ours."""
    found = [part for case in cases for part in identify(policy, *case[:2], "float32")[:2]]
    code = [part["code"] for part in found if part["code"]] + ([reached(optimiser)] if optimiser else [])
    revisions = {name: number for part in found for name, number in part["revisions"].items()}
    return {"code": digest(code) if code else "", "revisions": revisions}


def _describe(case: Case) -> Any:
    try:
        return encode(case, exact=False)
    except (
        InputError
    ):  # it holds a method or the like, as RedrawnMarket(model.market) does: one draw stands in
        drawn = jax.tree.leaves(eqx.filter(case.market.for_replication(jax.random.key(0)), eqx.is_array))
        return [[f"{np.abs(leaf).sum():.4g}" for leaf in drawn], *case[1:]]
