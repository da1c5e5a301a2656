"""Real runs on several devices and several processes."""

import json
import socket
import sys

import numpy as np
import pytest

import jaxprice as jp
from tests.study.support import JAXPRICE, arguments, chunk_files, finish, reference, start

pytestmark = pytest.mark.slow

GATHER = """
import numpy as np
from jaxprice.execution import hosts

hosts.start()
for count in (5, 1):
    mine = hosts.host_share(np.arange(count))
    rows = hosts.gather_rows({"index": mine, "fine": 1 + 1e-12 * mine[:, None]} if len(mine) else {})
    assert rows["index"].tolist() == list(range(count))
    assert (rows["fine"] == 1 + 1e-12 * np.arange(count)[:, None]).all()
print("share", hosts.host_share(np.arange(5)))
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def on_two_hosts(tmp_path, *words, **variables):
    variables |= {"JAX_COORDINATOR_ADDRESS": free_address(), "JAX_NUM_PROCESSES": "2"}
    with (
        start(tmp_path, *words, JAX_PROCESS_ID="0", **variables) as first,
        start(tmp_path, *words, JAX_PROCESS_ID="1", **variables) as second,
    ):
        try:
            return finish(first), finish(second)
        finally:
            second.kill()


def assert_same_customers(folder, seeds):
    np.testing.assert_allclose(jp.load_results(folder).cell().regret, reference(seeds), rtol=1e-4, atol=1e-5)


class OneAtATime(jp.RoundPolicy):
    def price(self, problem, state, context, uniform):
        return uniform * problem.p_max


def test_customers_are_the_same_under_vmap_and_for_another_policy():
    market = jp.markets.get("kinked")
    together = jp.simulate(jp.policies.get("uniform"), market, 200, 23)
    for chunk in (1, 8):
        in_turn = jp.simulate(OneAtATime(), market, 200, [22, 3, 7, 11, 0], chunk=chunk)
        np.testing.assert_allclose(in_turn.final, together.final[in_turn.replications], rtol=1e-4)
        np.testing.assert_allclose(in_turn.revenue, together.revenue[in_turn.replications], rtol=1e-4)


def test_four_devices(tmp_path):
    _, err = finish(
        start(tmp_path, *JAXPRICE, "run", *arguments("out", 23), "--chunk", 10, JAX_NUM_CPU_DEVICES="4")
    )
    assert "devices: 4 x cpu" in err
    assert_same_customers(tmp_path / "out", 23)


def test_each_device_computes_its_own_part(tmp_path):
    script = """
import jax, numpy as np
from jaxprice.execution.job import Job, Workload
from jaxprice.execution.sharding import Call, Program
where = Program(lambda lane, scratch: (jax.lax.axis_index("replications"), scratch))
((_, devices, _),) = Job(Workload(2**15, 2**15, 1, 2, True, 1, 1), 8).chunks(Call(where, ()), np.arange(8), 1)
print(devices)
"""
    assert (
        finish(start(tmp_path, sys.executable, "-c", script, JAX_NUM_CPU_DEVICES="4"))[0]
        == "[0 0 1 1 2 2 3 3]\n"
    )


def test_two_hosts_with_two_devices_each_run_one_study(tmp_path):
    command = *JAXPRICE, "run", *arguments("out", 23), "--json"
    first, second = on_two_hosts(tmp_path, *command, JAX_NUM_CPU_DEVICES="2")
    assert "host 0 of 2" in first[1] and "host 1 of 2" in second[1]
    assert (json.loads(first[0])["cells"][0]["seeds"], second[0]) == (23, "")
    assert len(chunk_files(tmp_path / "out")) == 2
    assert_same_customers(tmp_path / "out", 23)


def test_two_hosts_gather_uneven_rows(tmp_path):
    first, second = on_two_hosts(tmp_path, sys.executable, "-c", GATHER)
    assert "share [0 1 2]" in first[0] and "share [3 4]" in second[0]


def test_a_platform_that_is_absent_is_one_line(tmp_path):
    with start(tmp_path, *JAXPRICE, "run", JAX_PLATFORMS="cuda", CUDA_VISIBLE_DEVICES="") as process:
        error = process.communicate()[1]
    assert process.returncode == 2
    assert error.splitlines()[-1].startswith("error: JAX_PLATFORMS is 'cuda'")
