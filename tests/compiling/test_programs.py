import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from jaxprice import compiling


def memory_maps():
    return len(Path("/proc/self/maps").read_text().splitlines())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the limit on memory maps is Linux's")
def test_forgetting_programs_gives_back_their_memory_maps():
    program = compiling.compiled(lambda x: jnp.sort(jnp.sin(x)).cumsum())
    program(np.ones(1))
    before = memory_maps()
    for size in range(2, 22):
        program(np.ones(size))
    crowded = memory_maps()
    compiling.forget_programs_if_crowded(share=0)
    assert memory_maps() < (before + crowded) / 2 < crowded
    assert program(np.ones(3))[-1] == pytest.approx(3 * np.sin(1))


def test_functions_that_differ_only_in_unused_arguments_keep_their_own_programs():
    x = np.ones(2, np.float32)
    one, two = (
        compiling.compiled(lambda a: a + 1).frozen(x),
        compiling.compiled(lambda a, b: a + 1).frozen(x, x),
    )
    assert one(x)[0].tolist() == two(x, x)[0].tolist() == [2, 2]
