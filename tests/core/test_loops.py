import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxprice.core.loops import for_loop, scan_rows, while_loop


@pytest.mark.parametrize("most", [7, 2000])
def test_a_loop_of_traced_length_has_both_derivatives(most):
    def power(x, n):
        return for_loop(0, n, lambda _, total: total * x, 1.0, most=most)

    counts = np.array([0, 3, 7], np.int32)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(power), (None, 0)))(1.5, counts)
    np.testing.assert_allclose(values, 1.5**counts, rtol=1e-6)
    np.testing.assert_allclose(slopes, counts * 1.5 ** (counts - 1), rtol=1e-6)
    assert jax.jacfwd(jax.jit(power))(1.5, 3) == pytest.approx(3 * 1.5**2)


def test_without_a_derivative_it_is_one_plain_while():
    def halve(x):
        return while_loop(lambda x: x > 1, lambda x: x / 2, x, most=2000)

    assert halve(jnp.float32(12)) == 0.75
    text = jax.jit(halve).lower(12.0).as_text()
    assert text.count("stablehlo.while") == 1 and "stablehlo.case" not in text


@pytest.mark.slow
@pytest.mark.parametrize(("length", "burst"), [(8, 1), (8, 2), (2048, 1)])
def test_a_scan_over_some_rows_has_the_derivative_of_the_plain_one(length, burst):
    def total(x, count, scan=scan_rows):
        last, outputs = scan(
            lambda s, row: (s * x + row[0], s * row), 1.0, x * jnp.arange(length * 1.0), count
        )
        return last + outputs.sum()

    def plain(body, carry, rows, count):
        return jax.lax.scan(body, carry, rows[:count, None])

    for count in (0, 5):
        expected = jax.value_and_grad(total)(0.5, count, plain)
        found = jax.value_and_grad(total)(0.5, jnp.int32(count))
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        in_bursts = total(0.5, jnp.int32(count), functools.partial(scan_rows, burst=burst))
        assert in_bursts == pytest.approx(expected[0])
