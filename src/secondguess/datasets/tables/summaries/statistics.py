"""Test whether rows hold a statistic of blocks of other rows, to their written precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import betaln, ndtri, stdtrit

from secondguess.core.arrays import Floats, Indices, Mask

ORDER_STATISTICS = ("median", "minimum", "maximum")  # these equal a measurement anyway
MIN_MATCHED_FRACTION = 0.8
MIN_MATCH_PROBABILITY = 0.02  # of one row; a transform can hide a coarser resolution
RELATIVE_ERROR = 1e-12
SAMPLE_SIZE = 200  # values from which a column's precision is inferred
MAX_RECORDED_DIGITS = 8  # more digits come from a calculation, and do not show a resolution


class Precision(NamedTuple):
    """The unit of the finest decimal place, and the most significant digits, among some values."""

    unit: float
    digit_count: int

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        """Infer the precision from a sample of the vector `values`."""
        sample = values[:: 1 + len(values) // SAMPLE_SIZE]
        decimals = [Decimal(f"{value:.15g}").as_tuple() for value in sample[np.isfinite(sample)]]
        exponent = min((int(decimal.exponent) for decimal in decimals), default=0)
        return cls(10.0**exponent, max((len(decimal.digits) for decimal in decimals), default=1))

    def compute_rounding_error(self, values: Floats) -> Floats:
        """Bound the error of rounding `values` to decimal places or to significant digits."""
        magnitude = np.floor(np.log10(np.abs(values) + self.unit))
        unit = np.maximum(self.unit, 10 ** (magnitude - self.digit_count + 1))
        return unit / 2 + RELATIVE_ERROR * np.abs(values)

    def is_exceeded_by(self, values: Floats) -> Mask:
        """Return whether each of `values` has digits beyond the finest decimal place."""
        return np.abs(values / self.unit - np.round(values / self.unit)) > 1e-4


@dataclass(frozen=True)
class Blocks:
    """Measurements of shape (row, column), whose rows are divided into blocks numbered from 0."""

    values: Floats
    block_indices: Indices

    @cached_property
    def sizes(self) -> Indices:
        """The number of rows in each block."""
        return np.bincount(self.block_indices)

    @cached_property
    def statistics(self) -> dict[str, Floats]:
        """Each statistic by name, of shape (block, column)."""
        grouped = pd.DataFrame(self.values).groupby(self.block_indices)
        count, mean, sd, median, minimum, maximum = (
            grouped.agg(name).to_numpy(float)
            for name in ("count", "mean", "std", "median", "min", "max")
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            standard_error = sd / np.sqrt(count)
            counts, count_indices = np.unique(count, return_inverse=True)
            return {
                "mean": mean,
                "sum": mean * count,
                "count": count,
                "standard deviation": sd,
                "population standard deviation": sd * np.sqrt(1 - 1 / count),
                "variance": sd**2,
                "standard error": standard_error,
                "coefficient of variation": sd / mean,
                "coefficient of variation in percent": 100 * sd / mean,
                "95% margin of error": standard_error * stdtrit(counts - 1, 0.975)[count_indices],
                "normal 95% margin of error": standard_error * ndtri(0.975),
                "range": maximum - minimum,
                "median": median,
                "minimum": minimum,
                "maximum": maximum,
            }


class Match(NamedTuple):
    """A statistic, and the rows that hold it."""

    statistic: str
    is_matched: Mask
    log_p_value: float
    """The log probability of so many matches, if the rows were measurements like their blocks'."""


def match_statistics(
    values: Floats, block_indices: Indices, blocks: Blocks, is_labelled: bool
) -> Iterator[Match]:
    """Yield each statistic that most candidate rows hold.

    The probability of a match is the fraction of the block, the row included, that would match too.
    If only the row does, it can be as low as the tolerance over the block's range. That needs a
    label or three measurements, because any reading midway between two others is their exact mean.

    Args:
        values: The candidate rows, of shape (row, column).
        block_indices: The block that each candidate would summarise.
        blocks: The measurements.
        is_labelled: Whether a label distinguishes the candidates from the measurements.
    """
    candidate_error = compute_tolerance(values, values)
    # A spreadsheet computes from unrounded values, and saves only the digits that it shows.
    measurement_error = compute_tolerance(values, blocks.values) * 0.99
    sizes, ranges = blocks.sizes[block_indices], blocks.statistics["range"][block_indices]
    for name, by_block in blocks.statistics.items():
        error_factor = np.sqrt(sizes)[:, None] if name == "sum" else name != "count"
        for tolerance in (candidate_error, candidate_error + measurement_error * error_factor):
            is_matched = _is_close(values, by_block[block_indices], tolerance) & (sizes > 1)
            if is_matched.mean() < MIN_MATCHED_FRACTION:
                continue
            tolerance_by_block = np.zeros_like(by_block)
            tolerance_by_block[block_indices] = np.nan_to_num(tolerance, nan=np.inf)
            coincidence_counts = _count_coincidences(blocks, by_block, tolerance_by_block)
            coincidence_counts = coincidence_counts[block_indices]

            probabilities = (coincidence_counts + 1) / (sizes + 1)
            with np.errstate(divide="ignore"):
                resolution = np.fmin.reduce(4 * tolerance / ranges, axis=1)
            resolution = resolution.clip(MIN_MATCH_PROBABILITY)
            is_resolved = (coincidence_counts == 0) & (is_labelled | (sizes > 2))
            probabilities = np.where(is_resolved, np.fmin(probabilities, resolution), probabilities)
            log_binomial_coefficient = -np.log(len(values) + 1) - betaln(
                is_matched.sum() + 1, (~is_matched).sum() + 1
            )
            log_p_value = np.log(probabilities[is_matched]).sum() + log_binomial_coefficient
            yield Match(name, is_matched, log_p_value)


def compute_tolerance(values: Floats, reference: Floats) -> Floats:
    """Return the rounding error of `values` at the precision of `reference`, both (row, column)."""
    return np.column_stack(
        [
            Precision.from_values(reference_column).compute_rounding_error(column)
            for column, reference_column in zip(values.T, reference.T, strict=True)
        ]
    )


def find_extra_decimals(values: Floats, measurements: Floats) -> Mask:
    """Mark the `values` with more decimals than any of `measurements`, both (row, column)."""
    has_extra_decimals = np.zeros(values.shape, bool)
    for index, column in enumerate(measurements.T):
        precision = Precision.from_values(column)
        is_recorded = precision.digit_count <= MAX_RECORDED_DIGITS
        if is_recorded and not precision.is_exceeded_by(column).any():
            has_extra_decimals[:, index] = precision.is_exceeded_by(values[:, index])
    return has_extra_decimals


def _count_coincidences(blocks: Blocks, statistic: Floats, tolerance: Floats) -> Floats:
    """Count each block's measurements that also match `statistic`, of shape (block, column)."""
    indices = blocks.block_indices
    is_match = _is_close(blocks.values, statistic[indices], tolerance[indices])
    return np.bincount(indices, is_match).astype(float)


def _is_close(values: Floats, expected: Floats, tolerance: Floats) -> Mask:
    """Compare whole rows. An empty cell of `values` matches anything."""
    is_close: Mask = (np.isnan(values) | (np.abs(values - expected) <= tolerance)).all(axis=1)
    return is_close
