"""A sparse approximation of a posterior, which is used only if it agrees with the exact one.

It is the projected process of Section 8.3.4. A prediction's cost falls from the square of the
number of conditions to that of the number of inducing points. Noisy data need few of them, and
noise-free data need all.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.sparse import csr_array

from secondguess.core.arrays import Floats, Indices
from secondguess.gp.kernel import JITTER, MaternKernel
from secondguess.gp.posterior import Posterior

INDUCING_FRACTIONS = (0.025, 0.05, 0.1, 0.2, 0.3, 0.45)  # of the conditions
# The mean Kullback-Leibler divergence from the exact posterior, in nats. It allows the mean an
# error of 0.06 posterior standard deviations, which adds 0.4% to its squared error.
MAX_DIVERGENCE = 0.002
PROBE_COUNT = 128  # of each kind
MIN_CONDITIONS = 3 * PROBE_COUNT  # with fewer, the exact posterior is cheap
# Pivots below this fraction of the signal variance would make the factorisations inaccurate.
MIN_PIVOT = 100 * JITTER


def build_sparse_posterior(
    kernel: MaternKernel,
    x: Floats,
    y: Floats,
    noise_variance: Floats,
    group: Indices,
    indices: Indices,
) -> Posterior:
    """Return the posterior with the inducing points `x[indices]`, given all observations.

    The other arguments are the fields of `GaussianProcess`.
    """
    cross_covariance = kernel.compute_covariance(x, x[indices])
    factor = cholesky(cross_covariance[indices], lower=True)
    features = solve_triangular(factor, cross_covariance.T, lower=True).T
    whitened = _whiten_noise(np.column_stack([features, y]), kernel, noise_variance, group)
    gram = whitened.T @ whitened
    precision_factor = cholesky(gram[:-1, :-1] + np.eye(len(indices)), lower=True)
    weights = cho_solve((precision_factor, True), gram[:-1, -1])
    coefficients = solve_triangular(factor, weights, lower=True, trans="T")
    return Posterior(kernel, x[indices], coefficients, factor, precision_factor)


def select_inducing_indices(
    exact: Posterior, build_sparse: Callable[[Indices], Posterior]
) -> Indices | None:
    """Return the fewest of `exact.points` whose posterior is within `MAX_DIVERGENCE`, or None.

    The points are in the order of a pivoted Cholesky factorisation (Burt et al. 2020): each is the
    one that those before it determine least. `build_sparse` maps indices to their posterior.
    """
    kernel, x = exact.kernel, exact.points
    if len(x) < MIN_CONDITIONS:
        return None
    _, pivots, rank, _ = lapack.dpstrf(
        kernel.compute_covariance(x, x).T,
        tol=MIN_PIVOT * kernel.signal_variance,
        lower=True,
        overwrite_a=True,
    )
    probes, effect_variance = _draw_probes(x), kernel.effect_variances.sum()
    mean, variance = exact.predict(probes)
    for count in sorted({min(int(fraction * len(x)), rank) for fraction in INDUCING_FRACTIONS}):
        indices = pivots[:count].astype(np.intp) - 1
        sparse_mean, sparse_variance = build_sparse(indices).predict(probes)
        ratio = (sparse_variance + effect_variance) / (variance + effect_variance)
        squared_shift = (sparse_mean - mean) ** 2 / (variance + effect_variance)
        if np.mean(squared_shift + ratio - 1 - np.log(ratio)) / 2 < MAX_DIVERGENCE:
            return indices
    return None


def _draw_probes(x: Floats) -> Floats:
    """Return rows of `x`, and points on lines through two rows, which reach gaps and edges."""
    rng = np.random.default_rng(0)
    rows, first, second = rng.choice(x, (3, PROBE_COUNT), replace=False)
    return np.vstack([rows, first + rng.uniform(-0.3, 0.5, (PROBE_COUNT, 1)) * (second - first)])


def _whiten_noise(
    values: Floats, kernel: MaternKernel, noise_variance: Floats, group: Indices
) -> Floats:
    """Return W @ `values`, where WᵀW is the inverse covariance of the noise and random effects.

    Within a group that covariance is a diagonal plus a constant, so W is a rank-one update.
    """
    condition_variance, group_variance = kernel.effect_variances
    precision = 1 / (noise_variance + condition_variance + JITTER * kernel.signal_variance)
    _, group_index = np.unique(group, return_inverse=True)
    group_precision = np.bincount(group_index, precision)
    shrinkage = 1 - (1 + group_variance * group_precision) ** -0.5
    weights = precision * (shrinkage / group_precision)[group_index]
    shrunk_means = csr_array((weights, (group_index, np.arange(len(group))))) @ values
    return np.sqrt(precision)[:, None] * (values - shrunk_means[group_index])
