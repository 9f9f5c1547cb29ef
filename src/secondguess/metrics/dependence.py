"""Tests of the independence of repeats, which every decomposition of the error assumes.

They need only the table's row order. The tests along the columns `order` and `batch` run when the
table is read, and take precedence.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from secondguess.core.arrays import Floats, Indices
from secondguess.core.repeats import Repeats

MIN_PAIRS = 10
SIGNIFICANCE = 0.003  # two-sided, for each of three tests
MIN_OFFSET = 0.2
"""In standard deviations of the noise. A smaller offset adds at most 2% to the variance between
repeats, so it is not reported however significant it is."""


class DifferenceSummary(NamedTuple):
    """Statistics of the differences between second and first repeats, in the target's units."""

    mean: float
    standard_error: float
    lag_correlation: float
    violations: list[str]
    """One clause for each significant departure from independence."""


def list_independence_violations(y: Repeats) -> list[str]:
    """Return one clause for each significant departure of the repeats `y` from independence."""
    differences = compute_differences(y)
    violations = summarise_differences(differences).violations if is_testable(differences) else []
    return violations + _find_later_offset(y)


def compute_differences(y: Repeats) -> Floats:
    """Return the second measurement minus the first, for each repeated condition of `y`."""
    first_indices = y.offsets[y.count > 1]
    return y.values[first_indices + 1] - y.values[first_indices]


def is_testable(differences: Floats) -> bool:
    """Return whether there are at least `MIN_PAIRS` `differences`, and they are not all equal."""
    return len(differences) >= MIN_PAIRS and bool(np.ptp(differences))


def summarise_differences(differences: Floats) -> DifferenceSummary:
    """Test the mean and the lag-1 correlation of 1-D `differences` against zero.

    Both standard errors are robust to heteroscedasticity. The mean must also exceed `MIN_OFFSET`.
    """
    mean, centred = differences.mean(), differences - differences.mean()
    products, sum_of_squares = centred[:-1] * centred[1:], (centred**2).sum()
    correlation = products.sum() / sum_of_squares
    correlation_se = np.sqrt((products**2).sum()) / sum_of_squares
    # Autocorrelation reduces the effective sample size.
    inflation = max(1, (1 + correlation) / (1 - correlation))
    mean_se = np.sqrt(differences.var(ddof=1) * inflation / len(differences))

    critical_value = stdtrit(len(differences) - 1, 1 - SIGNIFICANCE / 2)
    violations = []
    noise_sd = differences.std(ddof=1) / np.sqrt(2)
    if abs(mean) > max(critical_value * mean_se, MIN_OFFSET * noise_sd):
        violations.append("the second measurement is offset from the first")
    if abs(correlation) > critical_value * correlation_se:
        violations.append("neighbouring conditions drift together")
    return DifferenceSummary(mean, mean_se, correlation, violations)


def _find_later_offset(y: Repeats) -> list[str]:
    """Test the rank within its condition of the third, fourth, … measurement (Bonferroni)."""
    ranks = pd.Series(y.values).groupby(y.condition).rank().to_numpy()
    centred = ranks - y.average_by_condition(ranks)[y.condition]
    repeat_indices = np.arange(len(ranks)) - y.offsets[y.condition]
    rank_sums = np.bincount(repeat_indices, centred)[2:]
    variances = np.bincount(repeat_indices, y.average_by_condition(centred**2)[y.condition])[2:]
    if not variances.any():
        return []
    z_scores = np.abs(rank_sums) / np.sqrt(np.where(variances > 0, variances, np.inf))
    z_scores[_estimate_offsets(y, repeat_indices)[2:] < MIN_OFFSET] = 0
    if z_scores.max() < -ndtri(SIGNIFICANCE / 2 / len(z_scores)):
        return []
    return [f"repeat {z_scores.argmax() + 3} is offset from the others"]


def _estimate_offsets(y: Repeats, repeat_indices: Indices) -> Floats:
    """Return each repeat's absolute mean offset from its condition's others, in pooled noise SDs.

    `repeat_indices` is each measurement's index within its condition.
    """
    count = y.count[y.condition]
    offsets = y.deviation * count / np.maximum(count - 1, 1)
    mean_offsets = np.bincount(repeat_indices, offsets) / np.bincount(repeat_indices, count > 1)
    return np.abs(mean_offsets) / np.sqrt(y.variance[y.count > 1].mean())
