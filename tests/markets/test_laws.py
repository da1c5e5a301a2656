"""Every noise and context law against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxprice as jp
from jaxprice import contexts, noise

EDGE = np.sqrt(2 / 3)
Z = np.concatenate([np.linspace(-3, 3, 1201), [-1e4, -30, 30, 1e4]])
tail = jax.jit(lambda law, z: law.tail(z))
_sample = jax.jit(lambda law, key: law.sample(key, 50_000))


def sample(law):
    return np.asarray(_sample(law, jax.random.key(0)), float)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (noise.Gaussian(0.4, loc=0.3), stats.norm(0.3, 0.4).sf),
        (noise.Logistic(0.25, loc=-0.2), stats.logistic(-0.2, 0.25).sf),
        (noise.Laplace(20, loc=0.1), stats.laplace(0.1, 20).sf),
        (noise.Laplace(20, loc=-9), stats.laplace(-9, 20).sf),
        (noise.Uniform(-0.2, 0.7), stats.uniform(-0.2, 0.9).sf),
        *((noise.Student(df, 0.2), stats.t(df, scale=0.2).sf) for df in (1, 2, 7.5, 300)),
        *((noise.Holder(b), stats.beta(b / 2 + 1, b / 2 + 1, loc=-0.5).sf) for b in (0, 1, 2, 6)),
        (noise.Tabulated([-1, 0, 1], [1, 0.2, 0]), lambda z: np.interp(z, [-1, 0, 1], [1, 0.2, 0])),
        (noise.Tabulated([-1, 0, 2], [0.8, 0.2, 0]), lambda z: np.interp(z, [-1, 0, 2], [0.8, 0.2, 0])),
        (
            noise.Mixture([noise.Gaussian(0.15, -0.6), noise.Uniform(0, 1)], [0.55, 0.45]),
            lambda z: 0.55 * stats.norm(-0.6, 0.15).sf(z) + 0.45 * stats.uniform.sf(z),
        ),
        (noise.Scaled(noise.Holder(2), 3, loc=0.5), stats.beta(2, 2, loc=-1, scale=3).sf),
    ],
)
def test_a_noise_law_has_scipys_tail(law, expected):
    np.testing.assert_allclose(tail(law, Z), expected(Z), atol=1e-6)
    low, high = law.support
    assert not np.isfinite(low) or (expected(low) == expected(-1e4) and expected(high) < 1e-12)


def test_holder_has_the_density_of_equation_15(float64):
    z = np.linspace(-0.4, 0.4, 9)
    density = (tail(noise.Holder(5), z - 1e-3) - tail(noise.Holder(5), z + 1e-3)) / 2e-3
    np.testing.assert_allclose(density / density[4], (1 - 4 * z**2) ** 2.5, rtol=1e-3)


@pytest.mark.parametrize("b", [1, 2, 4])
def test_holders_tail_vanishes_at_the_power_of_its_smoothness(b, float64):
    near, far = np.asarray(tail(noise.Holder(b), 0.5 - np.array([1 / 512, 1 / 256])))
    assert np.log2(far / near) == pytest.approx(noise.Holder(b).smoothness, abs=0.02)


@pytest.mark.parametrize(
    ("law", "coordinate"),
    [
        *((contexts.Bump(3, m), stats.beta(m + 2, m + 2, -EDGE, 2 * EDGE)) for m in (-1, 0, 2, 7.5)),
        (contexts.Uniform(3, 0.35, 0.65), stats.uniform(0.35, 0.3)),
        (contexts.Gaussian(3, 2, loc=-1), stats.norm(-1, 2)),
        (contexts.Sphere(3, radius=2), stats.uniform(-2, 4)),  # Archimedes
    ],
)
def test_a_context_law_has_scipys_coordinates(law, coordinate):
    rows = sample(law)
    assert min(stats.kstest(column, coordinate.cdf).pvalue for column in rows.T) > 1e-3
    np.testing.assert_allclose(np.corrcoef(rows.T), np.eye(3), atol=0.02)
    theta = np.array([1.0, -2.0, 0.5])
    low, high = law.index_range(theta)
    assert low - 1e-5 <= (rows @ theta).min() and (rows @ theta).max() <= high + 1e-5


def test_the_sphere_has_its_radius():
    np.testing.assert_allclose(np.linalg.norm(sample(contexts.Sphere(3, radius=2)), axis=1), 2, rtol=1e-5)


def test_empirical_draws_whole_rows_evenly():
    rows = np.arange(10.0).reshape(5, 2)
    found, counts = np.unique(sample(contexts.Empirical(rows)), axis=0, return_counts=True)
    np.testing.assert_array_equal(found, rows)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_affine_gives_a_mean_and_a_covariance():
    matrix = np.array([[1.0, 0.5, 1], [0, 2, 0]])
    rows = sample(contexts.Affine(contexts.Gaussian(2), matrix, [1, 2, 3]))
    np.testing.assert_allclose(rows.mean(axis=0), [1, 2, 3], atol=0.03)
    np.testing.assert_allclose(np.cov(rows.T), matrix.T @ matrix, atol=0.08)


def met(law, horizon, tail=None):
    market = jp.Market([0.1] * law.d, 1, p_max=2, contexts=law, noise=tail or noise.Uniform())
    return jp.replicate(jp.policies.get("fixed", price=1.0), market, horizon, jax.random.key(0))


@pytest.mark.slow
def test_a_law_switches_at_its_round_to_a_sequence_that_cycles():
    rows = np.arange(7.0)[:, None] + 5
    law = contexts.Switching(contexts.Uniform(1), contexts.Sequence(rows, cycle=True), at=101)
    found = np.asarray(met(law, 300).contexts)[:, 0]
    assert np.abs(found[:101]).max() <= 1 and len(set(found[:101])) == 101
    np.testing.assert_array_equal(found[101:], np.resize(rows, 199))


def test_a_sequence_that_is_too_short_is_refused():
    with pytest.raises(jp.InputError, match="the horizon is 8 but the sequence has 7 contexts"):
        met(contexts.Sequence(np.ones((7, 1))), 8)


@pytest.mark.slow
def test_your_own_laws_run():
    class Coin(contexts.Contexts):
        d = 1

        def sample(self, key, n):
            return jax.random.bernoulli(key, 0.3, (n, 1))

    class Gumbel(noise.Noise):
        def tail(self, z):
            return 1 - jnp.exp(-jnp.exp(-z / 0.2))

    run = jax.tree.map(np.asarray, met(Coin(), 20_000, Gumbel()))
    assert run.contexts.mean() == pytest.approx(0.3, abs=0.012)
    for value in (0, 1):
        expected = stats.gumbel_r(scale=0.2).sf(-0.1 * value)
        assert run.sales[run.contexts[:, 0] == value].mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: noise.Gaussian(0), "scale must be above 0"),
        (lambda: noise.Uniform(1, 1), "low must be below high"),
        (lambda: noise.Student(0.5), "df must be at least 1"),
        (lambda: noise.Tabulated([0, 1], [0, 1]), "survival must fall"),
        (lambda: noise.Tabulated([1, 0], [1, 0]), "strictly increasing"),
        (lambda: noise.Tabulated([0, 1], [2, 0]), "between 0 and 1"),
        (lambda: noise.Tabulated([0, 1, 2], [1, 0]), "same length"),
        (lambda: noise.Mixture([noise.Gaussian()] * 2, [0.5, 0.6]), "sum to 1"),
        (lambda: noise.Mixture([noise.Gaussian()], [0.5, 0.5]), "got 2 weights"),
        (lambda: noise.Mixture(noise.Gaussian(), [1]), "components must be a list"),
        (lambda: noise.Scaled("gaussian"), "noise must be a Noise"),
        (lambda: contexts.Uniform(-1), "d must be at least 0"),
        (lambda: contexts.Uniform(2, 1, 0), "low must not exceed high"),
        (lambda: contexts.Empirical([1, 2]), r"shape \(n, d\)"),
        (lambda: contexts.Empirical([[1, np.nan]]), "finite"),
        (lambda: contexts.Empirical(np.zeros((0, 2))), "at least one context"),
        (lambda: contexts.Switching(contexts.Bump(1), contexts.Bump(2), 5), "after has d = 2"),
        (lambda: contexts.Affine(contexts.Bump(1), np.eye(2)), "matrix must have shape"),
    ],
)
def test_a_bad_law_is_named(make, message):
    with pytest.raises(jp.InputError, match=message):
        make()
