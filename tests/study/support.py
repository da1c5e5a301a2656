"""What the tests of studies, reports, commands and devices share. One market and horizon, so few compiles."""

import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import jaxprice as jp

ROOT = Path(__file__).parents[2]
HORIZON = 200
JAXPRICE = [sys.executable, "-m", "jaxprice"]


def small_study(policies="uniform", seeds=12, **options):
    return jp.Study("kinked", policies, HORIZON, seeds, **options)


@functools.cache
def reference(seeds, horizon=HORIZON):
    """Uniform prices' regret curves, from the engine alone."""
    return jp.simulate(jp.policies.get("uniform"), jp.markets.get("kinked"), horizon, seeds).regret


def assert_complete(folder, seeds, horizon=HORIZON):
    stored = jp.load_results(folder).cell(policy="uniform")
    np.testing.assert_array_equal(stored.replication, np.arange(seeds))
    np.testing.assert_array_equal(stored.regret, reference(seeds, horizon))


def chunk_files(folder):
    return set(Path(folder).glob("cells/*/*.nc"))


def arguments(folder, seeds=12, horizon=HORIZON):
    return [
        *f"--market kinked --policy uniform --horizon {horizon} --seeds {seeds} --out".split(),
        str(folder),
    ]


def start(tmp_path, *words, **variables):
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return subprocess.Popen(list(map(str, words)), cwd=tmp_path, env=os.environ | variables, **pipes)


def finish(process):
    """Standard output and error of a process that must succeed."""
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out, err


def run_json(tmp_path, *words, **variables):
    return json.loads(finish(start(tmp_path, *JAXPRICE, *words, "--json", **variables))[0])


def wait_until(condition, seconds=600, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
