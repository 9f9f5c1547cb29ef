"""The reduction in epistemic variance to expect from doubling the repeats, or the conditions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from secondguess.core.problem import Problem, sample_groups
from secondguess.gp.kriging import StochasticKriging
from secondguess.gp.process import MAX_CONDITIONS, GaussianProcess

HALF_SAMPLE_COUNT = 8
MIN_GROUPS = 8


class Forecast(NamedTuple):
    """Fractions of the current mean squared error of the mean at a new condition."""

    reduction_by_repeats: float = np.nan
    reduction_by_conditions: float = np.nan
    irreducible_fraction: float = np.nan
    """The part that is not a smooth function of the inputs, which neither doubling removes."""


def forecast_error_reduction(problem: Problem) -> Forecast:
    """Forecast the effect of more data on `problem`, from a process's leave-group-out variance.

    Doubling the repeats halves the noise variance of each sample mean. Doubling the conditions is
    assumed to scale the variance by the same factor as going from half of them to all.
    All fields are NaN if `problem` has too few repeats, or fewer than `MIN_GROUPS` groups.
    """
    if not problem.has_enough_repeats or len(np.unique(problem.group)) < MIN_GROUPS:
        return Forecast()
    rng = problem.rng()
    subsample = problem.sample_conditions(MAX_CONDITIONS, rng)
    process = StochasticKriging.fit(subsample, rng).mean_process
    variance = _compute_mean_variance(process)

    doubled_repeats = replace(process, noise_variance=process.noise_variance / 2)
    repeats_factor = _compute_mean_variance(doubled_repeats) / variance
    half_masks = [sample_groups(process.group, 0.5, rng) for _ in range(HALF_SAMPLE_COUNT)]
    half_variances = [_compute_mean_variance(process.select_conditions(m)) for m in half_masks]
    conditions_factor = min(variance / np.mean(half_variances), 1)

    # Extrapolate from the subsample to all conditions.
    smooth_variance = variance * conditions_factor ** np.log2(len(problem.x) / len(subsample.x))
    smooth_fraction = smooth_variance / (smooth_variance + process.kernel.effect_variances.sum())
    return Forecast(
        reduction_by_repeats=smooth_fraction * (1 - repeats_factor),
        reduction_by_conditions=smooth_fraction * (1 - conditions_factor),
        irreducible_fraction=1 - smooth_fraction,
    )


def _compute_mean_variance(process: GaussianProcess) -> float:
    """Return the leave-group-out variance of `process`, averaged over its conditions."""
    _, variance = process.predict_leave_group_out()
    return variance.mean()
