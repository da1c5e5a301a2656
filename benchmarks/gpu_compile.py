"""Compile built-in policies for an H100 with no card, and count what a run would do. It times nothing.

Run: python -m benchmarks.gpu_compile [POLICY ...] [--seeds 64 4096] [--horizon 100000] [--largest 20]
It needs JAX's CUDA plugin: pip install '.[cuda]'. It fails if a policy does not compile, or if its program
calls a solver library or scatters floats.

Launches and bytes are read from XLA's optimised program, and multiplied by the trips of its loops. Those are
counted by running the same code, in the same blocks, for a few seeds on the CPU. A host sync is a test of a
loop or a branch whose outcome the compiler does not know. Bytes are each kernel's operands and results.
"""

import collections
import sys

import equinox as eqx
import jax
import numpy as np

import jaxprice as jp
from benchmarks.accelerator import h100, trips
from benchmarks.accelerator.emulation import as_on_an_accelerator
from benchmarks.accelerator.hlo import Module
from benchmarks.harness import header, parser, row
from jaxprice.compiling import fresh_copies
from jaxprice.compiling.xla_options import compiler_options
from jaxprice.core.cores import one_blas_thread
from jaxprice.engine.replication import shared_oracle
from jaxprice.engine.setting import make_lanes
from jaxprice.execution import memory, sharding
from jaxprice.simulation.simulation import Simulation
from jaxprice.study import making, spelling

FUSED = "lpsp:fused=true"


def program_of(simulation, width):
    """The function that one device runs on so many seeds, and its arguments."""
    (run,) = simulation.runner.runs
    arguments = fresh_copies(
        simulation.runner.arguments(run, shared_oracle(simulation.setting.market, run[-1]))
    )
    arrays, static = eqx.partition(arguments, eqx.is_array)
    lanes = sharding.arrange(simulation.runner.job.layout._replace(width=width), make_lanes(np.arange(width)))

    def program(arrays, grid, used):
        return sharding.on_one_device(
            simulation.runner.chunk_program, eqx.combine(arrays, static), grid, used
        )

    return program, arrays, *lanes


def count_trips(simulation, sample):
    program, *arguments = program_of(simulation, sample)
    with as_on_an_accelerator(), one_blas_thread():
        return trips.count_trips(lambda: jax.jit(program, compiler_options=compiler_options())(*arguments))


def inspect(spec, market, horizon, seeds, sample):
    """The simulation, its compiled program's memory, and the program. With no `sample`, trips count as 0."""
    policy = making.make_policy(*spelling.parse(spec), market)
    simulation = Simulation([policy], market, [horizon], seeds, devices=[h100.StandIn()])
    counts = count_trips(simulation, sample) if sample else None
    function = program_of(simulation, simulation.runner.job.layout.width)
    with trips.labelled():
        executable = h100.compile_for_h100(*function)
    return simulation, memory.program_bytes(executable), Module(executable.as_text(), counts)


def print_largest(module, rounds, count):
    by_loop = collections.defaultdict(list)
    for launch in module.launches:
        by_loop[launch.computation].append(launch)
    for name, own in by_loop.items():
        traffic = sum(launch.times * launch.bytes for launch in own) / rounds
        print(f"    {name}: {len(own)} launches, {own[0].times:,} times, {traffic:,.0f} bytes a round")
    for one, name, times, size in sorted(module.launches, key=lambda one: -one.times * one.bytes)[:count]:
        print(f"    {times * size / rounds:7,.0f} bytes a round: {one.name} {one.shape[:80]} in {name}")


def main():
    arguments = parser()
    arguments.add_argument("policies", nargs="*", default=[FUSED, *jp.policies.names()])
    arguments.add_argument("--market", default="smooth")
    arguments.add_argument("--horizon", type=int, default=100_000)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[64, 4096])
    arguments.add_argument(
        "--sample", type=int, default=8, help="seeds that count the trips; 0 only compiles"
    )
    arguments.add_argument("--largest", type=int, default=0, help="list each loop, and so many kernels")
    options = arguments.parse_args()
    jax.config.update("jax_platforms", "cpu")
    market, sound = making.make_market(*spelling.parse(options.market)), True
    print(f"`{options.market}`, T = {options.horizon:,}, compiled by jax {jax.__version__} and not run")
    header(
        "policy", "seeds", "block", "launches", "host syncs", "bytes a round", "MB a seed", "seeds in 80 GB"
    )
    for spec in options.policies:
        for seeds in options.seeds:
            simulation, needed, module = inspect(spec, market, options.horizon, seeds, options.sample)
            width = simulation.runner.job.layout.width
            traffic = sum(launch.times * launch.bytes for launch in module.launches) / (
                width * options.horizon
            )
            counted = sum(launch.times for launch in module.launches), module.syncs, traffic
            figures = [f"{value:,.0f}" if options.sample else "-" for value in counted]
            figures += [f"{needed / width / 1e6:,.2f}", f"{h100.MEMORY * width // needed:,}"]
            row(f"`{spec}`", f"{width:,}", f"{simulation.runner.shapes.block:,}", *figures)
            if options.largest:
                print_largest(module, width * options.horizon, options.largest)
            if faults := module.faults():
                print(f"error: {spec} has {', '.join(faults)}", file=sys.stderr)
                sound = False
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
