"""A confidence interval for the epistemic fraction of the squared error.

With λ = epistemic ÷ aleatoric variance, Σ(ȳ − μ)² and Σ s²(λ + 1/n) have the same expectation. For
homoscedastic Gaussian errors their ratio has an F distribution, which is inverted for λ. Each sum's
degrees of freedom are lowered to match its variance between groups (Satterthwaite), which allows
for heteroscedasticity, heavy tails and correlation within a group. `pointwise` defines the symbols.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtr, fdtri, ndtri, stdtrit

from secondguess.core.arrays import Floats, Indices
from secondguess.core.repeats import renumber_indices
from secondguess.core.summaries import CONFIDENCE_LEVEL

UPPER_LEVEL = (1 + CONFIDENCE_LEVEL) / 2
MIN_DEGREES_OF_FREEDOM = 0.1  # keeps the F quantiles finite, and on either side of 1


class FractionInterval(NamedTuple):
    """The bounds of the epistemic fraction, both in [0, 1], and a test of its assumptions."""

    low: float
    high: float
    negative_p_value: float
    """The probability of so low a `mean_error` if λ = 0 and the repeats are independent."""


def compute_fraction_interval(
    mean_residual: Floats, repeat_variance: Floats, repeat_count: Indices, group: Indices
) -> FractionInterval:
    """Return the interval from ȳ − μ, s², n and the group index of each condition with n ≥ 2.

    Each argument has the shape (condition,). The result is NaN if the squared error is zero.
    """
    residual_sum, aleatoric_sum = np.sum(mean_residual**2), np.sum(repeat_variance)
    if not residual_sum + aleatoric_sum > 0:
        return FractionInterval(np.nan, np.nan, np.nan)
    if aleatoric_sum == 0:
        return FractionInterval(1.0, 1.0, 1.0)
    group_ids, group_indices = renumber_indices(group)
    if len(group_ids) < 2:
        return FractionInterval(0.0, 1.0, 1.0)

    null_sum = np.sum(repeat_variance / repeat_count)
    # A negative estimate is clipped to 0. Otherwise chance alone could make the upper bound 0.
    clipped_sum = max(residual_sum, null_sum)
    weights = (clipped_sum - null_sum) / aleatoric_sum + 1 / repeat_count
    numerator_degrees = _estimate_degrees_of_freedom(
        mean_residual**2, weights, np.ones_like(repeat_count), group_indices
    )
    denominator_degrees = _estimate_degrees_of_freedom(
        repeat_variance * weights, weights, repeat_count - 1, group_indices
    )
    quantiles = fdtri(numerator_degrees, denominator_degrees, [UPPER_LEVEL, 1 - UPPER_LEVEL])
    epistemic_bounds = np.maximum(clipped_sum / quantiles - null_sum, 0)
    low, high = epistemic_bounds / (epistemic_bounds + aleatoric_sum)
    p_value = fdtr(numerator_degrees, denominator_degrees, residual_sum / null_sum)
    return FractionInterval(low, high, p_value)


def _estimate_degrees_of_freedom(
    terms: Floats, weights: Floats, term_degrees: Indices, group_indices: Indices
) -> float:
    """Return 2 ÷ the relative variance of Σ `terms`, at most its value for Gaussian errors.

    For those, each term is a χ² with `term_degrees`, scaled to a mean proportional to `weights`.
    """
    expected = weights / weights.sum()
    relative_variance = 2 * np.sum(expected**2 / term_degrees)
    observed = terms / terms.sum() if terms.any() else expected
    leverage = np.bincount(group_indices, expected)
    squares = np.bincount(group_indices, observed - expected) ** 2 / (1 - leverage)
    if squares.any():
        # The clustered variance is itself uncertain where few groups dominate it.
        effective_group_count = min(2 / np.sum((squares / squares.sum()) ** 2), len(squares) - 1)
        inflation = (stdtrit(effective_group_count, UPPER_LEVEL) / ndtri(UPPER_LEVEL)) ** 2
        relative_variance = max(relative_variance, inflation * squares.sum())
    return max(2 / relative_variance, MIN_DEGREES_OF_FREEDOM)
