"""One job across hosts. Each host runs its own replications on its own devices, and only rows travel."""

import io
import os
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxprice.core.errors import InputError
from jaxprice.execution import memory

_WAIT_FOR_SLOWEST_HOST = 14 * 24 * 3600  # seconds; a host that dies is noticed by its missing heartbeat
_MEMORY_SETTINGS = (
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
)
_FIRST_PORT, _PORTS = 61440, 4096


def start() -> None:
    """Join the other processes of this job, if there are any. Call it before the first array exists.

    They are the tasks of an `srun` step, or those that JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and
    JAX_PROCESS_ID describe.
    """
    if jax.distributed.is_initialized():
        return
    options: dict[str, Any]
    address = os.environ.get("JAX_COORDINATOR_ADDRESS", "")
    if "JAX_NUM_PROCESSES" in os.environ:
        count, index = os.environ["JAX_NUM_PROCESSES"], os.environ.get("JAX_PROCESS_ID", "")
        if not (":" in address and count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise InputError(
                "JAX_NUM_PROCESSES=N needs JAX_COORDINATOR_ADDRESS=HOST:PORT and a JAX_PROCESS_ID below N"
            )
        options = dict(num_processes=int(count), process_id=int(index), cluster_detection_method="deactivate")
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        mine, sharers = gpus_of_task(os.environ)
        address = address or slurm_coordinator(os.environ)
        options = dict(coordinator_address=address, local_device_ids=mine, cluster_detection_method="slurm")
        if sharers > 1 and os.environ.keys().isdisjoint(_MEMORY_SETTINGS):  # each would take three quarters
            os.environ[_MEMORY_SETTINGS[0]] = f"{0.75 / sharers:.3f}"
    else:
        return
    # JAX would listen on every interface.
    options["coordinator_bind_address"] = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address)
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    if platforms and "cpu" not in platforms.split(","):  # rows travel through CPUs
        jax.config.update("jax_platforms", f"{platforms},cpu")
    jax.distributed.initialize(shutdown_timeout_seconds=_WAIT_FOR_SLOWEST_HOST, **options)
    _exchange(np.zeros(1, np.int32))  # connecting has a short time limit, so do it while hosts are in step


def slurm_coordinator(environment: Mapping[str, str]) -> str:
    """The step's first node, from a list such as node[07-09],other, and a port of the step's own."""
    first = re.match(r"(?:[^,\[]|\[[^\]]*\])*", environment["SLURM_STEP_NODELIST"])
    node = re.sub(r"\[(\w+)[^\]]*\]", r"\1", first[0] if first else "")
    number = int(environment["SLURM_JOB_ID"]) * 61 + int(environment.get("SLURM_STEP_ID", 0))
    return f"{node}:{environment.get('JAX_COORDINATOR_PORT', _FIRST_PORT + number % _PORTS)}"


def gpus_of_task(environment: Mapping[str, str]) -> tuple[list[int] | None, int]:
    """Which of the visible GPUs a Slurm task takes, and how many tasks may share each.

    [] is all of them, and None leaves it to JAX, which takes GPU number SLURM_LOCALID. A task under
    `--gpus-per-task=1` cannot see that one, unless `--gpu-bind=none` shows it its neighbours' too.
    """
    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return None, 1
    neighbours, place = memory.tasks_on_node(environment), int(environment["SLURM_LOCALID"])
    asked = (
        environment.get("SLURM_GPUS_PER_TASK")
        or environment.get("SLURM_TRES_PER_TASK", "").partition("gpu")[2]
    )
    own = re.search(r"(\d+)$", asked.partition(",")[0])  # as in 2, h100:2 or gres/gpu:h100=2
    visible = len([name for name in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if name])
    if neighbours == 1 or (own and visible <= int(own[1])):
        return [], 1
    if not visible:
        return None, 1
    return list(range(place % visible, visible, neighbours)), -(-neighbours // visible)


def finish() -> None:
    """Wait until every host has come this far, then leave the job."""
    if jax.distributed.is_initialized():
        jax.distributed.shutdown()


def host_share(indices: np.ndarray) -> np.ndarray:
    """This host's part of `indices`, cut so that `gather_rows` restores their order. It may be empty."""
    return np.array_split(indices, jax.process_count())[jax.process_index()]


def gather_rows(rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every host's columns, each joined along its first axis in host order, on every host.

    Hosts may differ in their number of rows, and one that has none gives no columns. Only numbers travel.
    """
    if jax.process_count() == 1:
        return dict(rows)
    content = io.BytesIO()
    np.savez(content, **rows)  # type: ignore[arg-type]
    packed = np.frombuffer(content.getvalue(), np.uint8)
    sizes = _exchange(np.array([len(packed)], np.int32))[:, 0]
    room = 1 << int(sizes.max() - 1).bit_length()  # few distinct sizes, so few compiles
    received = zip(_exchange(np.pad(packed, (0, room - len(packed)))), sizes, strict=True)
    parts = [dict(np.load(io.BytesIO(row[:size].tobytes()), allow_pickle=False)) for row, size in received]
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name] for part in parts if part]) for name in names}


def _unchanged(table: jax.Array) -> jax.Array:
    return table


def _exchange(row: np.ndarray) -> np.ndarray:
    """(hosts, n) from each host's (n,). It goes through CPUs: GPUs bound to tasks may not see each other."""
    one_each = {device.process_index: device for device in jax.devices("cpu")}
    mesh = Mesh(np.array([one_each[host] for host in sorted(one_each)]), ("hosts",), (AxisType.Auto,))
    table = jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("hosts")), row[None])
    everywhere = jax.jit(_unchanged, out_shardings=NamedSharding(mesh, PartitionSpec()))(table)
    return np.asarray(everywhere.addressable_data(0))
