"""The repeated measurements of several targets, and their statistics by condition."""

from functools import cached_property
from typing import Self

import numpy as np

from secondguess.core.arrays import Floats, Indices
from secondguess.core.repeats import Repeats, renumber_indices


class JointRepeats(Repeats):
    """`Repeats` whose `values` are (measurement, target), with NaN for a missing target.

    Every statistic gains that last axis, and is 0 where a condition lacks the target.
    """

    @classmethod
    def from_measurements(cls, values: Floats, condition: Indices) -> tuple[Self, Indices]:
        """Drop the rows of `values` that are all NaN; otherwise as for `Repeats`."""
        is_measured = ~np.isnan(values).all(axis=1)
        original_indices, new_indices = renumber_indices(condition[is_measured])
        order = np.argsort(new_indices, kind="stable")
        return cls(values[is_measured][order], new_indices[order]), original_indices

    @classmethod
    def from_complete_measurements(cls, values: Floats, condition: Indices) -> tuple[Self, Indices]:
        """Drop the rows of `values` that have any NaN; otherwise as `from_measurements`."""
        is_complete = ~np.isnan(values).any(axis=1)
        return cls.from_measurements(values[is_complete], condition[is_complete])

    @cached_property
    def measured_count(self) -> Floats:
        """The number of measurements of each condition and target."""
        return np.add.reduceat(~np.isnan(self.values), self.offsets, dtype=float)

    @cached_property
    def variance(self) -> Floats:
        """The unbiased variance s² of each condition and target; NaN without two measurements."""
        count = self.measured_count
        return self.scatter * count / np.where(count > 1, count - 1, np.nan)

    @cached_property
    def covariance(self) -> Floats:
        """The unbiased (condition, target, other_target) covariance of complete measurements.

        It is NaN for a single measurement.
        """
        rows = [
            np.add.reduceat(d[:, None] * self.deviation, self.offsets) for d in self.deviation.T
        ]
        degrees_of_freedom = np.where(self.count > 1, self.count - 1, np.nan)
        return np.stack(rows, axis=1) / degrees_of_freedom[:, None, None]

    def average_by_condition(self, per_measurement: Floats) -> Floats:
        """Reduce (measurement, target) values to their mean in each condition, ignoring NaN."""
        sums = np.add.reduceat(np.nan_to_num(per_measurement), self.offsets)
        return sums / np.maximum(self.measured_count, 1)
