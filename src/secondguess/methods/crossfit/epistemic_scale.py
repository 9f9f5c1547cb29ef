"""A Bayesian estimate of the epistemic scale: the epistemic variance averaged over conditions.

There are two sources of evidence:

- The shift-residual covariance: how far the mean shifts when a measurement joins the training data,
  times that measurement's out-of-fold residual. It is the pair model's covariance, taken between
  ensemble members. It is precise at any noise level, but omits error that the learners cannot fit.
- The squared out-of-fold residuals, minus their aleatoric part. They include every kind of error,
  but are imprecise if the aleatoric variance is large.

The covariance therefore centres the prior, and the squared residuals give the likelihood.
"""

import numpy as np
from scipy.special import softmax

from secondguess.core.arrays import Floats, Indices
from secondguess.core.problem import MIN_VARIANCE
from secondguess.core.repeats import Repeats

# The prior of log(epistemic scale / covariance) is mostly near 0, with a wider mode above it.
LOG_RATIO_GRID = np.linspace(-20, 30, 5001)
PRIOR_COMPONENTS = ((0.7, -0.1, 0.3), (0.3, 0.9, 1.0))  # weight, mean and standard deviation
OVERDISPERSION = 2  # the variance of a squared error, relative to that of a Gaussian error


def compute_shift_residual_covariance(in_sample_shift: Floats, residuals: Repeats) -> float:
    """Return the average product of each condition's shift and mean residual, kept positive."""
    return max(float(np.mean(in_sample_shift * residuals.mean)), MIN_VARIANCE)


def estimate_squared_errors(residuals: Repeats, aleatoric: Floats) -> Floats:
    """Return each condition's unbiased estimate of the mean's squared error, (ȳ − μ)² − s²/n.

    The predicted `aleatoric` variance replaces s² where there are no repeats, or where it is zero.
    """
    variance = np.where((residuals.count > 1) & (aleatoric > 0), residuals.variance, aleatoric)
    return residuals.mean**2 - variance / residuals.count


def compute_noise_offset(repeat_count: Indices, aleatoric: Floats) -> Floats:
    """Return the offset c for which `estimate_squared_errors` has variance ≈ 2 (epistemic + c)²."""
    return aleatoric / np.sqrt(np.maximum(repeat_count * (repeat_count - 1), 1))


def estimate_epistemic_scale(
    shift_residual_covariance: float, residuals: Repeats, aleatoric: Floats, group: Indices
) -> float:
    """Return the posterior geometric mean of the epistemic scale.

    The average of `estimate_squared_errors` has a Gaussian likelihood, separately for the
    conditions with repeats and for those without.

    Args:
        shift_residual_covariance: The centre of the prior.
        residuals: Out-of-fold residuals of every measurement.
        aleatoric: (condition,) predicted aleatoric variance.
        group: (condition,) group labels.
    """
    scales = shift_residual_covariance * np.exp(LOG_RATIO_GRID)
    log_posterior = np.logaddexp.reduce(
        [
            np.log(weight) + _compute_log_density(LOG_RATIO_GRID - mean, sd**2)
            for weight, mean, sd in PRIOR_COMPONENTS
        ]
    )
    squared_errors, count = estimate_squared_errors(residuals, aleatoric), residuals.count
    for mask in (count > 1, count == 1):
        if not mask.any():
            continue
        variance = _compute_sampling_variance(scales, count[mask], aleatoric[mask], group[mask])
        if count[mask][0] == 1:
            # The same estimate of the aleatoric variance is subtracted from all these conditions.
            degrees_of_freedom = max(int((count - 1).sum()), 1)
            variance += 2 * aleatoric[mask].mean() ** 2 / degrees_of_freedom
        log_posterior += _compute_log_density(squared_errors[mask].mean() - scales, variance)
    return shift_residual_covariance * np.exp(LOG_RATIO_GRID @ softmax(log_posterior))


def _compute_log_density(deviation: Floats, variance: Floats | float) -> Floats:
    """Return the Gaussian log density, up to a constant. scipy.stats is slow to import."""
    return -(np.log(variance) + deviation**2 / variance) / 2


def _compute_sampling_variance(
    scales: Floats, repeat_count: Indices, aleatoric: Floats, group: Indices
) -> Floats:
    """Return the variance of the average squared error, for each of the candidate `scales`.

    The conditions of a group may have the same error, but their noise is independent.
    """
    condition_count = len(group)
    _, group_sizes = np.unique(group, return_counts=True)
    error_term = 2 * OVERDISPERSION * scales**2 * (group_sizes @ group_sizes) / condition_count
    cross_term = 4 * scales * np.mean(aleatoric / repeat_count)
    noise_term = 2 * np.mean(compute_noise_offset(repeat_count, aleatoric) ** 2)
    return (error_term + cross_term + noise_term) / condition_count
