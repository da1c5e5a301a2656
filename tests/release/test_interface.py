"""The release's names, parameters and flags are all still there."""

import inspect
import json
from pathlib import Path

import pytest

import jaxprice as jp
from tests.release.interface import flags, parameters, resolve

HERE = Path(__file__).parent
RELEASE = json.loads((HERE / "interface.json").read_text())


def test_every_name_is_still_there():
    assert [name for name in RELEASE["names"] if not callable(resolve(name))] == []


@pytest.mark.parametrize(("name", "old"), RELEASE["parameters"].items(), ids=list(RELEASE["parameters"]))
def test_a_call_of_the_release_still_binds(name, old):
    signature, new = inspect.signature(resolve(name)), parameters(resolve(name))
    named = [one for one in old if not one.startswith("*")]
    positional = [one.rstrip("=") for one in old[: old.index("*") if "*" in old else None] if one in named]
    assert [one.rstrip("=") for one in new[: len(positional)]] == positional
    assert {one.rstrip("=") for one in named} <= set(signature.parameters)
    assert any(one.startswith("**") for one in new) >= any(one.startswith("**") for one in old)
    required = {one for one in new if not (one.startswith("*") or one.endswith("="))}
    assert required <= set(old)


@pytest.mark.parametrize("command", RELEASE["flags"])
def test_a_command_keeps_its_flags(command):
    assert set(RELEASE["flags"][command]) <= set(flags(command))


@pytest.mark.parametrize("name", RELEASE["options"])
def test_a_policy_keeps_its_options_and_presets(name):
    policy = jp.policies.get(name)
    assert set(RELEASE["options"][name]) <= set(policy.parameters())
    assert set(RELEASE["presets"].get(name, ())) <= set(policy.presets)
