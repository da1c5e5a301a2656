"""The release's program still runs, and gives the release's numbers."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.release.agreement import assert_same_but_for_a_flipped_sale, assert_same_but_for_rounding
from tests.study.support import ROOT, finish, start

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
RELEASE = json.loads((HERE / "numbers.json").read_text())
CHECKS = {"values": assert_same_but_for_rounding, "by_seed": assert_same_but_for_a_flipped_sale}


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    """From a process of its own, because commands set up JAX for the whole of theirs."""
    folder = tmp_path_factory.mktemp("program")
    # The program's time is nearly all compiling. Unoptimised code takes less, and differs only by rounding.
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_backend_optimization_level=0".strip()
    words = sys.executable, "-W", "error", HERE / "program", "found.json"
    finish(start(folder, *words, PYTHONPATH=str(ROOT), XLA_FLAGS=flags))
    return json.loads((folder / "found.json").read_text())


@pytest.mark.parametrize("name", RELEASE)
def test_the_number_is_the_releases(numbers, name):
    ((kind, expected),) = RELEASE[name].items()
    CHECKS[kind](numbers[name][kind], expected)
