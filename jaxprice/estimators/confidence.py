"""Proposition 8's confidence bound, with the eigenvalue gate of Algorithm 3, line 19."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core import checks
from jaxprice.core.linalg import inverse_root
from jaxprice.core.numerics import matmul
from jaxprice.estimators.bin_sums import Design
from jaxprice.estimators.local_polynomial import LocalPolynomial

_SHUT = -1e3  # the gate margin of a bin that no c0 would open
_BATCH = 1024  # samples, each of which holds a copy of its bin's matrices


class ConfidenceBound(eqx.Module):
    """Call it with contexts (n, d) and prices (n,) for CB(x), which is 1 in a gated bin.

    This is the definition. `kernels.bound` gives the same for many prices at once.
    """

    fit: LocalPolynomial
    multiplier: Float[Array, " bins"]  # of the two norms
    floor: Float[Array, ""]  # C1 times the bias term
    root: Float[Array, "bins l*d l*d"]  # (Sigma_j + zeta I)^-1 is root' root
    gate_margin: Float[Array, " bins"]  # log(lambda_min / (c0 sqrt(n_j))): the gate is open from 0 up

    @property
    def gated(self) -> Array:
        """(bins,) which bins failed the gate."""
        return self.gate_margin < 0

    def __call__(self, contexts: Float[Array, "n d"], prices: Float[Array, " n"]) -> Float[Array, " n"]:
        fits = self.fit.fits

        def bound(sample: Design) -> Array:
            j, U, X = sample
            v = X - matmul(U, fits.projection[j])
            squares = jnp.sum(matmul(self.root[j], v) ** 2), matmul(U, matmul(fits.inverse_gram[j], U))
            norms = jnp.sqrt(jnp.maximum(jnp.stack(squares), 1e-30))
            return jnp.where(self.gated[j], 1, self.multiplier[j] * norms.sum() + self.floor)

        return jax.lax.map(bound, self.fit.design(contexts, prices), batch_size=_BATCH)

    def with_demand(self, contexts: Array, prices: Array) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
        """g-hat and CB, as Algorithm 4 reads them. 0 and 1, in a gated bin, say that nothing is known."""
        gated = self.gated[self.fit.design(contexts, prices).number]
        return jnp.where(gated, 0, self.fit.demand(contexts, prices)), self(contexts, prices)


def confidence_bound(
    fit: LocalPolynomial, *, C1: Any, bias: Any, zeta: Any, c0: Any, delta: Any
) -> ConfidenceBound:
    """Eq. (3) and Algorithm 3, line 19. In bin j, if lambda_min(Lambda_j) >= c0 sqrt(n_j),

        CB(x) = C1 (Err_j(x) + bias),
        Err_j(x) = (sqrt(d log(1 / delta)) + sqrt(n_j) bias) (||v_j(x)|| + ||U_j(x)||),

    with the norms of (Sigma_j + zeta I)^-1 and Lambda_j^-1. `bias` stands for n^(-beta / (2 beta + 1)),
    and d counts as 1 when there are no features.
    """
    C1, zeta, c0 = (
        checks.number(name, value, above=0) for name, value in (("C1", C1), ("zeta", zeta), ("c0", c0))
    )
    bias, delta = checks.number("bias", bias, at_least=0), checks.number("delta", delta, above=0, at_most=1)
    fits, d = fit.fits, len(fit.pilot.slopes)
    root_count = jnp.sqrt(jnp.maximum(fits.counts, 0.5))
    multiplier = (jnp.sqrt(-max(d, 1) * jnp.log(delta)) + root_count * bias) * C1
    size = fits.covariance.shape[1]
    root = inverse_root(fits.covariance + zeta * jnp.eye(size)[None]) if size else fits.covariance
    sound = fits.solvable & jnp.isfinite(root).all(axis=(1, 2))
    margin = jnp.where(sound, jnp.log(jnp.where(sound, fits.least_eigenvalue, 1) / (root_count * c0)), _SHUT)
    return ConfidenceBound(
        fit, multiplier, jnp.asarray(C1 * bias), jnp.where(sound[:, None, None], root, 0), margin
    )
