"""Calibration and sparsification curves, which metrics reduce to a number and figures plot.

A condition's repeats share their prediction, so most curves weight conditions by their number of
measurements, instead of sorting the measurements.
"""

import numpy as np

from secondguess.core.arrays import Floats, Indices
from secondguess.metrics.run import Run, cache_in_run

QUANTILE_LEVELS = np.linspace(0, 1, 101)[1:-1].round(2)
BIN_COUNT = 10
GRID_SIZE = 4  # strong calibration uses GRID_SIZE × GRID_SIZE cells
REMOVED_FRACTIONS = np.arange(20) / 20


@cache_in_run
def compute_quantile_curve(run: Run) -> Floats:
    """Return the fraction of measurements at or below each of `run`'s `QUANTILE_LEVELS`."""
    counts = np.searchsorted(np.sort(run.pit_values), QUANTILE_LEVELS, side="right")
    return counts / len(run.pit_values)


@cache_in_run
def compute_variance_curve(run: Run) -> Floats:
    """Return the means of a + e and of (y − μ)² in `BIN_COUNT` bins of a + e; NaN if empty."""
    return _compute_reliability_curve(run.condition_variance, run.squared_residual, run.y.count)


@cache_in_run
def compute_epistemic_curve(run: Run) -> Floats:
    """Return the means of e and of μ's squared error in `BIN_COUNT` bins of e; NaN if empty."""
    predicted, observed = run.predicted_and_observed_epistemic
    return _compute_reliability_curve(predicted, observed, np.ones(len(predicted), int))


@cache_in_run
def compute_strong_calibration(run: Run) -> tuple[Floats, Floats]:
    """Return the bias and the RMSE, each divided by √(a + e), in `GRID_SIZE`² cells; NaN if empty.

    The cells are quantile bins of μ, each subdivided into quantile bins of a + e.
    """
    counts, variances = run.y.count, run.condition_variance
    mean_bins = _assign_quantile_bins(run.mean, counts, GRID_SIZE)
    cell_indices = GRID_SIZE * mean_bins
    for mean_bin in range(GRID_SIZE):
        rows = np.flatnonzero(mean_bins == mean_bin)
        cell_indices[rows] += _assign_quantile_bins(variances[rows], counts[rows], GRID_SIZE)
    variance, bias, squared_error = _average_by_bin(
        [variances, run.mean_residual, run.squared_residual], counts, cell_indices, GRID_SIZE**2
    )
    return bias / np.sqrt(variance), np.sqrt(squared_error / variance)


@cache_in_run
def compute_sparsification_curves(run: Run) -> tuple[Floats, Floats]:
    """Return the RMSE after removing each of `REMOVED_FRACTIONS`, divided by the overall RMSE.

    The first curve removes the measurements with the largest a + e, and those with equal a + e in
    proportion, so that their order has no effect. The second, the oracle curve, removes those with
    the largest residuals. Neither depends on the scale of a + e.
    """
    order = np.argsort(run.condition_variance)
    variances, counts = run.condition_variance[order], run.y.count[order]
    is_last_of_tie = np.append(variances[1:] != variances[:-1], True)
    sums = counts * run.squared_residual[order]
    sorted_squares = run.residual**2
    sorted_squares.sort()
    return (
        _compute_remaining_rmse(
            counts.cumsum(dtype=float)[is_last_of_tie], sums.cumsum()[is_last_of_tie]
        ),
        _compute_remaining_rmse(np.arange(1.0, len(sorted_squares) + 1), sorted_squares.cumsum()),
    )


def _compute_reliability_curve(predicted: Floats, observed: Floats, counts: Indices) -> Floats:
    bin_indices = _assign_quantile_bins(predicted, counts, BIN_COUNT)
    return _average_by_bin([predicted, observed], counts, bin_indices, BIN_COUNT)


def _assign_quantile_bins(values: Floats, counts: Indices, bin_count: int) -> Indices:
    """Return the bin index of each of `values`, which occur `counts` times.

    Equal values get one bin, so row order has no effect. A SIMD sort and one comparison per edge
    are several times as fast as `np.quantile` and `np.searchsorted`.
    """
    bin_indices = np.zeros(len(values), np.int8)
    if len(values):
        ascending, levels = values.repeat(counts), np.arange(1, bin_count) / bin_count
        ascending.sort()
        for edge in ascending[np.ceil(len(ascending) * levels - 1).astype(int)]:
            bin_indices += values > edge
    return bin_indices.astype(int)


def _average_by_bin(
    arrays: list[Floats], counts: Indices, bin_indices: Indices, bin_count: int
) -> Floats:
    """Return the means of `arrays`, weighted by `counts`, of shape (array, bin)."""
    sizes = np.bincount(bin_indices, counts, bin_count)
    sums = np.array([np.bincount(bin_indices, counts * values, bin_count) for values in arrays])
    return sums / np.where(sizes > 0, sizes, np.nan)


def _compute_remaining_rmse(cumulative_counts: Floats, cumulative_sums: Floats) -> Floats:
    """Return one curve, from the running totals of the measurements and their squared residuals."""
    count, total = cumulative_counts[-1], cumulative_sums[-1]
    remaining_counts = (1 - REMOVED_FRACTIONS) * count
    remaining_sums = np.where(
        remaining_counts < cumulative_counts[0],
        remaining_counts / cumulative_counts[0] * cumulative_sums[0],
        np.interp(remaining_counts, cumulative_counts, cumulative_sums),
    )
    return np.sqrt(remaining_sums / remaining_counts / (total / count))
