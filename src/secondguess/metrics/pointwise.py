"""Scores of single measurements and single conditions, before any averaging.

Every function is elementwise, so its arguments broadcast against each other.

Symbols:
    y: A measurement.
    μ, a, e: The predicted mean, aleatoric variance and epistemic variance.
    n, ȳ, s²: A condition's number of repeats, their mean and their unbiased variance.
"""

import numpy as np
from scipy.special import ndtr

from secondguess.core.arrays import Floats, Indices


def compute_z_score(residual: Floats, variance: Floats) -> Floats:
    """Return z = `residual` ÷ √`variance`. A residual of 0 gives z = 0 even at a variance of 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = residual / np.sqrt(variance)
    return z if np.all(variance) else np.where((residual == 0) & (variance == 0), 0.0, z)


def compute_gaussian_nll(residual: Floats, variance: Floats) -> Floats:
    """Return −log N(`residual`; 0, `variance`) in nats, with y in its units. Lower is better."""
    return (np.log(2 * np.pi * variance) + residual**2 / variance) / 2


def compute_gaussian_crps(residual: Floats, variance: Floats) -> Floats:
    """Return the continuous ranked probability score of a Gaussian, in y's units. Lower is better.

    With `residual` = y − μ and `variance` = σ², it is (y − μ)(2Φ(z) − 1) + σ(2φ(z) − 1/√π). At
    σ = 0 this form gives the absolute residual, where `scoringrules.crps_normal` gives NaN.
    """
    z = compute_z_score(residual, variance)
    return compute_crps_from_cdf(residual, np.sqrt(variance), z, ndtr(z))


def compute_crps_from_cdf(residual: Floats, sd: Floats, z: Floats, cdf: Floats) -> Floats:
    """Return `compute_gaussian_crps`, given σ = `sd`, z and `cdf` = Φ(z), which is slow."""
    return residual * (2 * cdf - 1) + sd * (np.sqrt(2 / np.pi) * np.exp(-0.5 * z**2) - np.pi**-0.5)


def compute_interval_score(y: Floats, low: Floats, high: Floats, alpha: float = 0.1) -> Floats:
    """Return the width of [`low`, `high`] plus 2/`alpha` times the distance of `y` outside it.

    The score is in y's units, and lower is better. It is proper for the central interval with
    coverage 1 − `alpha` (Gneiting and Raftery 2007).
    """
    return high - low + 2 / alpha * (np.maximum(low - y, 0) + np.maximum(y - high, 0))


def estimate_mean_error(
    mean_residual: Floats, repeat_variance: Floats, repeat_count: Indices
) -> Floats:
    """Return (ȳ − μ)² − s²/n, an unbiased estimate of the squared error of μ, in y's units squared.

    The arguments are ȳ − μ, s² and n. The estimate equals the mean of (yᵢ − μ)(yⱼ − μ) over all
    pairs of repeats, and can be negative.
    """
    return mean_residual**2 - repeat_variance / repeat_count


def flag_chebyshev_violations(residual: Floats, variance: Floats, beta: float) -> Floats:
    """Return 1 where |`residual`| ≥ √(`variance`/`beta`), and 0 elsewhere.

    With a calibrated variance, the probability of a violation is at most `beta`.
    """
    return ((beta * residual**2 >= variance) & (residual != 0)).astype(float)


def compute_pair_nll(
    mean_error: Floats, repeat_variance: Floats, aleatoric: Floats, epistemic: Floats
) -> Floats:
    """Return the NLL of two repeats with variance a + e and covariance e, in nats per measurement.

    With c = `mean_error` (see `estimate_mean_error`) and s² = `repeat_variance`, its mean over all
    pairs of repeats is ¼[log(a + 2e) + (2c + s²)/(a + 2e) + log a + s²/a] + ½ log 2π. It is proper
    for μ, a and e jointly. Lower is better.
    """
    diagonal_variance = aleatoric + 2 * epistemic  # along y₁ = y₂; across that line, it is a
    return (
        np.log(diagonal_variance)
        + (2 * mean_error + repeat_variance) / diagonal_variance
        + np.log(aleatoric)
        + repeat_variance / aleatoric
    ) / 4 + np.log(2 * np.pi) / 2
