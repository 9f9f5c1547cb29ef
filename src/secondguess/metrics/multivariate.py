"""Scores of a multivariate Gaussian, for single conditions and single measurements.

Symbols:
    y: A measurement of all targets.
    μ, A, E: The predicted mean, aleatoric covariance and epistemic covariance.
    n, ȳ, S: A condition's number of repeats, their mean and their unbiased covariance.
"""

import numpy as np

from secondguess.core.arrays import Floats, Indices
from secondguess.core.joint import get_diagonal, scale_covariance

# The trapezoidal rule in log t, whose relative error is then about 1e-5.
LOG_NODE_SPACING = 0.8
LOG_NODES = LOG_NODE_SPACING * np.arange(-30, 31)


def estimate_error_covariance(
    mean_residual: Floats, repeat_covariance: Floats, repeat_count: Indices
) -> Floats:
    """Return C = (ȳ − μ)(ȳ − μ)ᵀ − S/n, an unbiased estimate of the covariance of μ's errors.

    It is the mean of (y₁ − μ)(y₂ − μ)ᵀ over all pairs of different repeats. The arguments are
    (condition, target), (condition, target, other_target) and (condition,).
    """
    products = mean_residual[:, :, None] * mean_residual[:, None, :]
    return products - repeat_covariance / repeat_count[:, None, None]


def compute_joint_pair_nll(
    error_covariance: Floats, repeat_covariance: Floats, aleatoric: Floats, epistemic: Floats
) -> Floats:
    """Return the NLL of two repeats with covariance A + E and cross-covariance E, per measurement.

    With C = `error_covariance`, its mean over all pairs of repeats is, for T targets,
    ¼[log det(A + 2E) + tr (A + 2E)⁻¹(2C + S) + log det A + tr A⁻¹S] + (T/2) log 2π. For diagonal A
    and E it is the sum of the targets' `pointwise.compute_pair_nll`. It is infinite if A is not
    positive definite. All arguments are (condition, target, other_target).
    """
    sum_term = _compute_deviance(
        2 * error_covariance + repeat_covariance, aleatoric + 2 * epistemic
    )
    difference_term = _compute_deviance(repeat_covariance, aleatoric)
    return (sum_term + difference_term) / 4 + aleatoric.shape[-1] * np.log(2 * np.pi) / 2


def compute_energy_score(residual: Floats, covariance: Floats, condition: Indices) -> Floats:
    """Return E‖Y − y‖ − ½ E‖Y − Y′‖ for independent Y, Y′ ~ N(μ, Σ). Lower is better.

    It generalises the CRPS to vectors (Gneiting and Raftery 2007). No samples are drawn.

    Args:
        residual: y − μ, as (measurement, target).
        covariance: Σ, as (condition, target, other_target).
        condition: The index of each measurement's condition.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues = eigenvalues.clip(min=0)
    rotated = np.vecmat(residual, eigenvectors[condition])
    distance = _compute_expected_norm(np.square(rotated), eigenvalues[condition])
    spread = _compute_expected_norm(np.zeros_like(eigenvalues), 2 * eigenvalues)
    return distance - spread[condition] / 2


def _compute_deviance(scatter: Floats, covariance: Floats) -> Floats:
    """Return log det Σ + tr Σ⁻¹ `scatter`, for Σ = `covariance`.

    Σ is standardised first, so that the targets' scales do not affect the rounding.
    """
    variances = get_diagonal(covariance)
    scales = np.where(variances > 0, variances, 1) ** -0.5
    eigenvalues, eigenvectors = np.linalg.eigh(scale_covariance(covariance, scales))
    rotated = get_diagonal(eigenvectors.mT @ scale_covariance(scatter, scales) @ eigenvectors)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.log(eigenvalues) + rotated / eigenvalues - 2 * np.log(scales)
    return np.where(eigenvalues[:, 0] > 0, terms.sum(axis=1), np.inf)


def _compute_expected_norm(squared_means: Floats, variances: Floats) -> Floats:
    """Return E‖X‖ for independent Gaussian components, whose moments are (row, component).

    It is ∫ (1 − E exp(−t‖X‖²)) t^(−3/2) dt ÷ 2√π over t > 0, and that expectation is known.
    """
    mean_square = (squared_means + variances).sum(axis=1)
    scale = np.where(mean_square > 0, mean_square, 1)
    squared_means, variances = (
        np.ascontiguousarray(v.T / scale) for v in (squared_means, variances)
    )
    integral = np.zeros(len(scale))
    for t in np.exp(LOG_NODES):
        growth = 2 * t * variances
        exponent = (np.log1p(growth) / 2 + t * squared_means / (1 + growth)).sum(axis=0)
        integral -= np.expm1(-exponent) / np.sqrt(t)
    return np.sqrt(mean_square / (4 * np.pi)) * LOG_NODE_SPACING * integral
