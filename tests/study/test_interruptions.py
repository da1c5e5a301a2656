"""Real processes that are killed, interrupted, starved of disk or run side by side."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

import jaxprice as jp
from tests.study.support import (
    JAXPRICE,
    ROOT,
    arguments,
    assert_complete,
    chunk_files,
    finish,
    start,
    wait_until,
)

pytestmark = pytest.mark.slow
SEEDS = 1600


def launch(tmp_path, seeds=SEEDS):
    return start(tmp_path, *JAXPRICE, "run", *arguments(tmp_path / "out", seeds), "--chunk", 4, "--json")


def interrupt(tmp_path, number, chunks, delay=0.0):
    """Signal a run once it has added `chunks` files. Returns its exit code and standard error."""
    before = chunk_files(tmp_path / "out")
    with launch(tmp_path) as process:
        try:
            wait_until(lambda: len(chunk_files(tmp_path / "out")) >= len(before) + chunks or process.poll())
            time.sleep(delay)
        finally:
            process.send_signal(number)
        err = process.communicate()[1]
    assert chunk_files(tmp_path / "out") >= before
    return process.returncode, err


def test_kills_lose_nothing(tmp_path):
    generator = np.random.default_rng(0)
    for attempt in range(5):
        # Every fourth lands while the run starts, and the others while it computes and writes.
        chunks, delay = (1, generator.uniform(0, 0.03)) if attempt % 4 else (0, generator.uniform(0, 3))
        assert interrupt(tmp_path, signal.SIGKILL, chunks, delay)[0] == -signal.SIGKILL
    assert json.loads(finish(launch(tmp_path))[0])["cells"][0]["seeds"] == SEEDS
    assert len(chunk_files(tmp_path / "out")) == SEEDS // 4 and not list(tmp_path.rglob("*.partial"))
    assert_complete(tmp_path / "out", SEEDS)


def test_ctrl_c_and_sigterm_stop_cleanly(tmp_path):
    for number in (signal.SIGINT, signal.SIGTERM):
        code, err = interrupt(tmp_path, number, 2)
        assert code == 128 + number
        assert "the same command resumes" in err and "Traceback" not in err
    jp.Study("kinked", "uniform", 200, SEEDS).run(tmp_path / "out")
    assert_complete(tmp_path / "out", SEEDS)


def test_two_processes_share_a_folder(tmp_path):
    with launch(tmp_path, 600) as first, launch(tmp_path, 600) as second:
        reports = [json.loads(finish(process)[0])["cells"][0] for process in (first, second)]
    assert reports[0]["seeds"] == reports[1]["seeds"] == 600
    assert reports[0]["mean"] == reports[1]["mean"]
    assert_complete(tmp_path / "out", 600)


FULL_DISK = """
mount -t tmpfs -o size=4m tmpfs disk
"$@" 2>first.err & run=$!
until [ -n "$(find disk -name '*.nc')" ] || ! kill -0 $run; do sleep 0.02; done
cat /dev/zero >disk/filler
wait $run; echo $? >first.code
find disk -name '*.nc' | wc -l >first.count
rm disk/filler; "$@" && cp -r disk/out out
"""


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private_mounts, "true"], capture_output=True).returncode
    ):
        pytest.skip("a disk of its own needs a mount namespace")
    (tmp_path / "disk").mkdir()
    command = [*JAXPRICE, "run", *arguments("disk/out", 1200), "--chunk", 4]
    _, resumed = finish(start(tmp_path, *private_mounts, "sh", "-c", FULL_DISK, "sh", *command))
    assert (tmp_path / "first.code").read_text() == "1\n"
    assert "No space left on device" in (tmp_path / "first.err").read_text().splitlines()[-1]
    assert "Traceback" not in (tmp_path / "first.err").read_text()
    assert f"{4 * int((tmp_path / 'first.count').read_text()):,} replications are stored already" in resumed
    assert_complete(tmp_path / "out", 1200)


def test_a_per_round_policy_resumes_exactly_and_an_edit_is_noticed(tmp_path):
    source = tmp_path / "edited.py"
    shutil.copy(ROOT / "examples" / "my_policy.py", source)
    command = [*JAXPRICE, "run", "--policy", "edited:GridUCB", "--horizon", 200, "--seeds", 19, "--chunk", 8]
    finish(start(tmp_path, *command))
    folder = tmp_path / "results" / "smooth"
    whole = jp.load_results(folder).cell()
    max(chunk_files(folder)).unlink()
    source.write_text("# A comment changes nothing.\n" + source.read_text())
    assert "16 replications are stored already" in finish(start(tmp_path, *command))[1]
    np.testing.assert_array_equal(jp.load_results(folder).cell().regret, whole.regret)

    source.write_text(source.read_text().replace("jnp.sqrt(tries)", "tries"))
    with start(tmp_path, *command) as refused:
        assert "the code of GridUCB.price. Pass --redo" in refused.communicate()[1]
    assert refused.returncode == 2
    finish(start(tmp_path, *command, "--redo"))
    assert not np.array_equal(jp.load_results(folder).cell().final, whole.final)
