"""The two ways in which an accelerator narrows, against the CPU's, on fits of real draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.accelerator.emulation import as_on_an_accelerator
from benchmarks.accelerator.narrowing import CELLS, share_that_differs, stored_epochs
from jaxprice.policies.lpsp.fused import by_kernel
from jaxprice.policies.lpsp.narrowing import narrow_all


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "d"), [(2, 2), (1, 1), (3, 0), (6, 20)])
def test_the_kernel_and_plain_xla_agree_with_the_cpu(beta, d):
    arguments = *stored_epochs(beta, d), (1, jnp.int32(4)), jnp.float32(2), CELLS
    expected = jax.jit(lambda: narrow_all(*arguments))()
    assert np.mean(expected[1] - expected[0]) < 1.2, "the intervals barely narrowed, so little is compared"
    assert share_that_differs(jax.jit(lambda: by_kernel(*arguments, interpret=True))(), expected) < 0.01
    with as_on_an_accelerator(clear_caches=False):
        assert share_that_differs(jax.jit(lambda: narrow_all(*arguments))(), expected) < 0.01


@pytest.mark.slow
def test_the_comparison_can_fail():
    arguments = stored_epochs(2, 2)
    three, two = (
        jax.jit(narrow_all, static_argnums=4)(*arguments, (1, stage), 2.0, CELLS) for stage in (4, 3)
    )
    assert share_that_differs(two, three) > 0.5


@pytest.mark.slow
def test_the_option_changes_nothing_on_a_cpu():
    plain, fused = (
        jp.simulate(jp.LPSP(fused=on), jp.markets.get("smooth"), 900, 2).final for on in (False, True)
    )
    np.testing.assert_array_equal(fused, plain)
