"""The repeated measurements of one target, and their statistics by condition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from secondguess.core.arrays import Floats, Indices

MIN_REPEATS = 5


@dataclass(frozen=True)
class Repeats:
    """Measurements in long form, sorted by condition. Every condition has at least one."""

    values: Floats
    """The measured values, of shape (measurement,)."""
    condition: Indices
    """The index of each measurement's condition."""

    @classmethod
    def from_measurements(cls, values: Floats, condition: Indices) -> tuple[Self, Indices]:
        """Drop the NaN in `values`, and sort and renumber the remaining `condition` indices.

        Returns:
            The repeats, and the original index of each of their conditions.
        """
        is_measured = ~np.isnan(values)
        values, condition = values[is_measured], condition[is_measured]
        if (condition[1:] < condition[:-1]).any():
            order = np.argsort(condition, kind="stable")
            values, condition = values[order], condition[order]
        original_indices, new_indices = renumber_indices(condition)
        return cls(values, new_indices), original_indices

    @cached_property
    def count(self) -> Indices:
        """The number of measurements of each condition."""
        return np.bincount(self.condition)

    @property
    def has_enough_repeats(self) -> bool:
        """Whether there are `MIN_REPEATS` degrees of freedom to estimate aleatoric variance."""
        return len(self.values) - len(self.count) >= MIN_REPEATS

    @cached_property
    def offsets(self) -> Indices:
        """The index in `values` of each condition's first measurement."""
        return np.cumsum(self.count) - self.count

    @cached_property
    def mean(self) -> Floats:
        """The sample mean of each condition."""
        return self.average_by_condition(self.values)

    @cached_property
    def deviation(self) -> Floats:
        """Each measurement minus its condition's mean."""
        return self.values - self.mean[self.condition]

    @cached_property
    def scatter(self) -> Floats:
        """Each condition's mean squared deviation, which is zero for a single measurement."""
        return self.average_by_condition(self.deviation**2)

    @cached_property
    def variance(self) -> Floats:
        """Each condition's unbiased variance s², which is NaN for a single measurement."""
        return self.scatter * self.count / np.where(self.count > 1, self.count - 1, np.nan)

    def average_by_condition(self, per_measurement: Floats) -> Floats:
        """Reduce `per_measurement`, of shape (measurement,), to its mean in each condition."""
        return np.bincount(self.condition, per_measurement) / self.count


def renumber_indices(indices: Indices) -> tuple[Indices, Indices]:
    """Return `np.unique(indices, return_inverse=True)`, in linear time for small `indices` ≥ 0."""
    is_present = np.bincount(indices) > 0
    new_indices = indices if is_present.all() else (np.cumsum(is_present) - 1)[indices]
    return np.flatnonzero(is_present), new_indices
