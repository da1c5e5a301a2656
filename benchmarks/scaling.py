"""How runs scale: throughput with cores, start-up with the compilation cache, and memory with seeds.

    python -m benchmarks.scaling [cores] [cache] [memory]

Each measurement is a fresh process. `cores` needs Linux and an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

README_STUDY = (
    "--market smooth --policy lpsp:beta=2 --policy lpsp:beta=4 --policy uniform --horizon 10000 --seeds 256"
)

THROUGHPUT = """
import os, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jaxprice as jp

def seconds(seeds):
    started = time.perf_counter()
    jp.simulate(jp.LPSP(beta=2), jp.markets.get("smooth"), 10_000, seeds)
    return time.perf_counter() - started

seconds(2)
print(512 * 10_000 / min(seconds(512) for _ in range(3)))
"""
COMMAND = """
import atexit, json, resource, time, jax, jaxprice.cli
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))
atexit.register(lambda: print(json.dumps({
    "compiled": events.count("cache_misses"),
    "loaded": events.count("cache_hits"),
    "cpu": time.process_time(),
    "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
})))
jaxprice.cli.main()
"""


def measure(script, *arguments, cache):
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def run(options, scratch, cache="cache"):
    return measure(
        COMMAND, "run", *options.split(), "--out", tempfile.mkdtemp(dir=scratch), cache=scratch / cache
    )


def cores(scratch):
    print("LPSP, beta = 2, on smooth, T = 10,000, 512 seeds; the best of three after compiling")
    rates = {}
    for count in sorted({1, 2, len(os.sched_getaffinity(0))}):
        rates[count] = measure(THROUGHPUT, str(count), cache=scratch / "cache")
        print(
            f"  cores: {count:3}  {rates[count] / 1e6:6.2f} M rounds/s  {rates[count] / rates[1]:5.2f} times"
        )


def cache(scratch):
    print("The README's study, each time into a new folder")
    for name in ("first", "second"):
        found = run(README_STUDY, scratch, "empty cache")
        print(f"  {name:6} process: {found['compiled']} programs compiled, ", end="")
        print(f"{found['loaded']} loaded, {found['cpu']:.1f} CPU-seconds")


def memory(scratch):
    print("Peak memory of `jaxprice run`, LPSP with beta = 2 on smooth, T = 1,000")
    run("--horizon 1000 --seeds 2", scratch)  # the compiler's own memory would hide any growth
    before = None
    for seeds in (400, 4000, 40_000):
        peak = run(f"--horizon 1000 --seeds {seeds}", scratch)["megabytes"]
        print(f"  {seeds:7,} seeds: {peak:5.0f} MB" + (f"  {peak / before:.2f} times" if before else ""))
        before = peak


def main():
    parts = {part.__name__: part for part in (cores, cache, memory)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
