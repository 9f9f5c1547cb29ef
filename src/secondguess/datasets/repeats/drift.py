"""Test the repeats for offsets between batches and for drift along the run order.

Only differences within a condition are used, so the inputs' effect cannot be mistaken for either.
Independent repeats are exchangeable, so permuting them gives exact tests. Every test uses all
the measurements, in time and memory that are linear in their number.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from scipy import sparse

from secondguess.core.arrays import Floats, Indices
from secondguess.core.errors import UserError
from secondguess.core.repeats import Repeats
from secondguess.datasets.notices import add_notices

SIGNIFICANCE_LEVEL = 0.005  # for each of up to three tests
MIN_PERMUTATIONS, MAX_PERMUTATIONS = 199, 999  # fewer cannot reach SIGNIFICANCE_LEVEL
MAX_PERMUTED_VALUES = 20_000_000  # for one test, unless MIN_PERMUTATIONS needs more
MAX_BATCHES = 1000


class _TestResult(NamedTuple):
    is_dependent: bool
    message: str


def annotate_drift(observations: xr.Dataset, order: str | None, batch: str | None) -> xr.Dataset:
    """Test each target for drift and offsets, and record the results as attributes.

    Args:
        observations: The measurements, with the variables `order` and `batch` to test.
        order: The name of the column that gives the run order, or None to skip its tests.
        batch: The name of the column that gives the batches, or None to skip their test.

    Returns:
        The observations with `drift`, a sentence on each target, and `dependent_targets`. The
        sentences on those targets are also added to `notices`.
    """
    if not (order or batch):
        return observations
    if batch and len(observations["batch"].attrs["names"]) > MAX_BATCHES:
        raise UserError(f"{batch!r} names more than {MAX_BATCHES:,} batches; is it the `order`?")
    sentences, dependent_targets, warnings = [], [], []
    for target in observations.indexes["target"]:
        results = _run_tests(_RepeatData.from_observations(observations, target), order, batch)
        sentence = f"For {target}, {'; '.join(result.message for result in results)}."
        if any(result.is_dependent for result in results):
            sentence += (
                " So the repeats are not independent, and the decomposition is only a guide."
            )
            dependent_targets.append(target)
            warnings.append(sentence)
        sentences.append(sentence)
    observations = observations.assign_attrs(drift=sentences, dependent_targets=dependent_targets)
    return add_notices(observations, warnings)


@dataclass(frozen=True)
class _RepeatData:
    """The measurements of repeated conditions, sorted by condition.

    A `deviation` has one value for each measurement, and sums to 0 within each condition.
    """

    y: Repeats
    measurement_indices: Indices
    """The position of each in the observations, which is the order of the table."""
    order: Floats
    batch: Indices
    batch_names: list[str]

    @classmethod
    def from_observations(cls, observations: xr.Dataset, target: str) -> Self:
        """Select the measurements of `target`. A missing order or batch becomes a constant."""
        values = observations["y"].sel(target=target).values
        condition = observations["condition_of"].values
        indices = np.flatnonzero(~np.isnan(values))
        indices = indices[np.bincount(condition[indices])[condition[indices]] > 1]
        indices = indices[np.argsort(condition[indices], kind="stable")]
        y, _ = Repeats.from_measurements(values[indices], condition[indices])
        constant = xr.DataArray(np.zeros(len(values), int), attrs={"names": [""]})
        order, batch = (observations.get(name, constant) for name in ("order", "batch"))
        return cls(y, indices, order.values[indices], batch.values[indices], batch.attrs["names"])

    def is_significant(self, statistic: Callable[[Floats], float]) -> bool:
        """Test whether `statistic` is larger than permutations within conditions make it.

        The test stops once its p-value can no longer reach SIGNIFICANCE_LEVEL.
        """
        budgeted_count = MAX_PERMUTED_VALUES // len(self.measurement_indices)
        permutation_count = min(max(budgeted_count, MIN_PERMUTATIONS), MAX_PERMUTATIONS)
        observed = statistic(self.y.deviation)
        rng, permuted, rank = np.random.default_rng(0), np.empty(len(self.measurement_indices)), 1
        for _ in range(permutation_count):
            for indices, deviations in self._blocks:
                permuted[indices] = rng.permuted(deviations, axis=1)
            rank += statistic(permuted) >= observed - 1e-9 * abs(observed)
            if rank / (permutation_count + 1) > SIGNIFICANCE_LEVEL:
                return False
        return True

    @cached_property
    def _blocks(self) -> list[tuple[Indices, Floats]]:
        """For each number of repeats: the indices and the deviations, as (condition, repeat)."""
        y = self.y
        blocks = (
            y.offsets[y.count == count, None] + np.arange(count) for count in np.unique(y.count)
        )
        return [(indices, y.deviation[indices]) for indices in blocks]

    def centre_by_condition(self, values: Floats) -> Floats:
        """Subtract from `values`, one for each measurement, their condition's mean."""
        return values - self.y.average_by_condition(values)[self.y.condition]

    @cached_property
    def batch_overlap(self) -> Floats:
        """The weighted count of conditions that two different batches share, as (batch, batch)."""
        shape = len(self.y.count), len(self.batch_names)
        weights = self.y.count[self.y.condition] ** -0.5
        incidence = sparse.csr_array((weights, (self.y.condition, self.batch)), shape)
        overlap = (incidence.T @ incidence).toarray()
        np.fill_diagonal(overlap, 0)
        return overlap

    @cached_property
    def _inverse_normal_matrix(self) -> Floats:
        """The pseudoinverse of the offsets' normal matrix, the Laplacian of `batch_overlap`."""
        laplacian = np.diag(self.batch_overlap.sum(axis=1)) - self.batch_overlap
        return np.linalg.pinv(laplacian, rcond=1e-12, hermitian=True)

    def fit_offsets(self, deviation: Floats) -> tuple[Floats, float]:
        """Return each batch's least-squares offset, and the sum of squares that they explain."""
        totals = np.bincount(self.batch, deviation, len(self.batch_names))
        offsets = self._inverse_normal_matrix @ totals
        return offsets, float(offsets @ totals)

    def remove_offsets(self, deviation: Floats) -> Floats:
        """Return the residuals of `deviation` after fitting the batch offsets."""
        if len(self.batch_names) == 1:
            return deviation
        offsets, _ = self.fit_offsets(deviation)
        return deviation - self.centre_by_condition(offsets[self.batch])

    @cached_property
    def neighbours(self) -> tuple[Indices, Indices]:
        """The indices of successive measurements within a batch whose conditions differ."""
        series = self.batch
        if len(self.batch_names) == 1 and len(np.unique(self.order)) < len(self.order):
            # Run numbers recur, as when each sweep starts again from 1.
            table_order = self.measurement_indices.argsort()
            series = np.empty_like(series)
            series[table_order] = np.append(0, np.cumsum(np.diff(self.order[table_order]) < 0))
        sequence = np.lexsort([self.measurement_indices, self.order, series])
        is_pair = (np.diff(series[sequence]) == 0) & (np.diff(self.y.condition[sequence]) != 0)
        return sequence[:-1][is_pair], sequence[1:][is_pair]

    def compute_lag_correlation(self, deviation: Floats) -> float:
        """Return the correlation of `deviation` between `neighbours`, without batch offsets."""
        residual = self.remove_offsets(deviation)
        before, after = (residual[indices] for indices in self.neighbours)
        norm = np.linalg.norm(before) * np.linalg.norm(after)
        return float(before @ after / norm) if norm > 0 else 0.0


def _run_tests(repeats: _RepeatData, order: str | None, batch: str | None) -> list[_TestResult]:
    if not repeats.y.has_enough_repeats or not repeats.y.deviation.any():
        return [_TestResult(False, "too few repeats differ to look for drift or offsets")]
    results = [_test_offsets(repeats, batch)] if batch else []
    return results + ([_test_drift(repeats, order)] if order else [])


def _test_offsets(repeats: _RepeatData, name: str) -> _TestResult:
    if not repeats.batch_overlap.any():
        reason = f"no condition was repeated under another {name}"
        return _TestResult(False, f"{reason}, so offsets cannot be seen")
    if not repeats.is_significant(lambda deviation: repeats.fit_offsets(deviation)[1]):
        return _TestResult(False, f"there is no sign of offsets by {name}")
    offsets, explained = repeats.fit_offsets(repeats.y.deviation)
    fraction = explained / np.square(repeats.y.deviation).sum()
    percentage = f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"
    gaps = np.subtract.outer(offsets, offsets) * (repeats.batch_overlap > 0)
    high, low = (
        repeats.batch_names[index] for index in np.unravel_index(gaps.argmax(), gaps.shape)
    )
    return _TestResult(
        True,
        f"offsets by {name} make up {percentage} of the scatter between repeats ({high} reads "
        f"{gaps.max():.2g} above {low})",
    )


def _test_drift(repeats: _RepeatData, name: str) -> _TestResult:
    deviation, effects = repeats.y.deviation, []
    time = repeats.remove_offsets(repeats.centre_by_condition(repeats.order - repeats.order.min()))
    is_spread = np.abs(time).max() > 1e-9 * np.ptp(repeats.order)
    if is_spread and repeats.is_significant(lambda permuted: float(abs(time @ permuted))):
        change = np.ptp(repeats.order) * (time @ deviation) / (time @ time)
        effects.append(f"by {change:+.2g} from first to last")
    if repeats.is_significant(repeats.compute_lag_correlation):
        correlation = repeats.compute_lag_correlation(deviation)
        effects.append(f"with a correlation of {correlation:.2g} between runs")
    if effects:
        return _TestResult(True, f"the measurements drift along {name}, {', '.join(effects)}")
    if not is_spread and not len(repeats.neighbours[0]):
        reason = f"the repeats are not spread along {name}"
        return _TestResult(False, f"{reason}, so drift cannot be seen")
    return _TestResult(False, f"there is no sign of drift along {name}")
