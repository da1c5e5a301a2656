"""Made interface.json, with release 0.2 (2cd9f50): `python -m tests.release.make_interface` at its root."""

import inspect
import json
import re
from pathlib import Path

import jaxprice as jp
from tests.release.interface import flags, parameters, resolve

COMMANDS = ("run", "report", "list", "submit", "tune", "paper", "fit")
# Users are handed these and do not build them.
NOT_BUILT = {"Result", "Run", "Log", "Tuned", "Pilot", "SplineFit", "Exponent", "InputError", "FitWarning"}
NOT_BUILT |= {"Hardest"}
METHODS = {
    "Result": "summary replay",
    "Market": "demand revenue best_price best_revenue index check replace",
    "DemandMarket": "demand revenue best_price best_revenue",
    "Policy": "plan init quote explain record refit diagnostics parameters replace",
    "RoundPolicy": "price update",
    "LPSP": "plan init quote explain refit diagnostics",
    "Problem": "allowed derived",
    "Log": "of sum fold between",
    "Study": "load run",
    "Seller": "quote record offer settle save load",
    "gym.PricingEnv": "reset step",
    "noise.Noise": "tail",
    "contexts.Contexts": "sample at_rounds index_range",
    "estimators.Pilot": "from_estimate index",
    "estimators.SplineFit": "demand logit logit_se tail draw",
    "tuning.Tuned": "save",
}


def public_names():
    for name in jp.__all__:
        found = getattr(jp, name)
        yield from [f"{name}.{member}" for member in found.__all__] if inspect.ismodule(found) else [name]


if __name__ == "__main__":
    names = [*public_names(), "gym.PricingEnv"]
    called = [name for name in names if name.rpartition(".")[2] not in NOT_BUILT]
    called += [f"{owner}.{method}" for owner, methods in METHODS.items() for method in methods.split()]
    policies = {name: jp.policies.get(name) for name in jp.policies.names()}
    interface = {
        "names": names,
        "parameters": {name: parameters(resolve(name)) for name in called},
        "flags": {command: flags(command) for command in COMMANDS},
        "options": {name: list(policy.parameters()) for name, policy in policies.items()},
        "presets": {name: list(policy.presets) for name, policy in policies.items() if policy.presets},
    }
    text = re.sub(
        r"\[[^][]*\]", lambda found: json.dumps(json.loads(found[0])), json.dumps(interface, indent=1)
    )
    Path(__file__).with_name("interface.json").write_text(text + "\n")
