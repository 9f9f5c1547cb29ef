"""Find measurements that were pasted, as opposed to repeats that tie because they are rounded.

A tie alone proves nothing, since a transform can hide the resolution of a reading. The evidence is
a block of measurements that recurs in order, and is too long for the table's rate of ties.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.datasets.repeats.grouping import factorise_rows
from secondguess.datasets.repeats.recurrences import Recurrence, find_recurrences
from secondguess.datasets.tables.parsing import coerce_numbers, convert_to_text

MAX_FALSE_POSITIVE_RATE = 1e-6  # per table
MIN_TIE_RATE = 0.02
NEIGHBOUR_COUNT = 12  # pairs on each side of a recurrence that estimate its local tie rate
CONTRAST_TOLERANCE = 1e-6  # relative
# Where no tie rate can be estimated, whole rows must recur and hold at least:
MIN_CHANGES_IN_FILE = 10
MIN_DISTINCT_IN_UNREPEATED_TABLE = 15
MIN_DISTINCT_IN_MULTIPLIED_TABLE = 50


class Duplicates(NamedTuple):
    """Two disjoint masks over the measurements."""

    is_duplicate: Mask
    """The measurement should be dropped. A first occurrence is never a duplicate."""
    is_relabelled: Mask
    """The values recur beyond chance, but another column says that these are different runs."""


def find_duplicates(
    observations: xr.Dataset, other_cells: pd.DataFrame, row_indices: Indices
) -> Duplicates:
    """Find the measurements that duplicate earlier ones.

    Args:
        observations: The measurements, in the order of the table.
        other_cells: The table's columns that are neither inputs nor targets.
        row_indices: Each measurement's row in `other_cells`.
    """
    y, conditions = observations["y"].values, observations["condition_of"].values
    is_duplicate, is_relabelled = np.zeros((2, len(y)), bool)
    if len(y) == observations.sizes["condition"]:
        return Duplicates(is_duplicate, is_relabelled)
    values = factorise_rows(np.nan_to_num(y, nan=np.inf))
    keys = pd.factorize(conditions * len(y) + values)[0]
    if keys.max() + 1 == len(keys):
        return Duplicates(is_duplicate, is_relabelled)

    sequence = _Sequence(keys, conditions, values, np.nansum(y, axis=1))
    other_columns = _OtherColumns(other_cells, row_indices)
    recurrences = find_recurrences(keys)
    for recurrence in _select_significant_recurrences(sequence, recurrences):
        is_equal = other_columns.has_equal_cells(
            recurrence.duplicate, recurrence.original, ignore_counters=True
        )
        if is_equal.mean() > 0.5:  # a chance tie can extend a recurrence at either end
            is_duplicate[recurrence.duplicate] |= is_equal
        else:
            is_relabelled[recurrence.duplicate] = True
    source_indices = observations["source_index"].values
    is_duplicate |= _find_duplicate_files(sequence, other_columns, source_indices)
    is_duplicate |= _find_pastes_in_unrepeated_table(sequence, other_columns, recurrences)
    if not is_duplicate.any():
        is_duplicate = _find_multiplied_rows(sequence, other_columns)
    if (np.diff(row_indices) == 0).any():
        is_duplicate |= _find_duplicate_columns(sequence, row_indices, ~is_duplicate)
    return Duplicates(is_duplicate, is_relabelled & ~is_duplicate)


@dataclass(frozen=True)
class _Sequence:
    """Measurements as integer codes. A key encodes a condition and a value together."""

    keys: Indices
    conditions: Indices
    values: Indices
    y: Floats
    """The sum over the targets."""

    def take(self, indices: Indices) -> Self:
        """Return the measurements at `indices`, with their codes unchanged."""
        return type(self)(
            self.keys[indices], self.conditions[indices], self.values[indices], self.y[indices]
        )

    @cached_property
    def repeat_counts(self) -> Indices:
        """The number of measurements of each condition."""
        return np.bincount(self.conditions)

    @cached_property
    def is_varied(self) -> Mask:
        """Whether the measurement's condition has repeats that differ, and so shows noise."""
        condition_by_key = np.zeros(self.keys.max() + 1, int)
        condition_by_key[self.keys] = self.conditions + 1
        return np.bincount(condition_by_key)[self.conditions + 1] > 1

    @cached_property
    def is_change(self) -> Mask:
        """Whether the value differs from the previous one. A plateau is a single coincidence."""
        return np.diff(self.values, prepend=-1) != 0


@dataclass(frozen=True)
class _OtherColumns:
    """The columns that are neither inputs nor targets, and each measurement's row in them."""

    cells: pd.DataFrame
    row_indices: Indices

    @cached_property
    def counter_columns(self) -> list[str]:
        """The columns that number the rows, which a paste may have renumbered."""
        return [name for name in self.cells if self.cells[name].is_unique]

    def has_equal_cells(
        self, first: slice | Indices, second: slice | Indices, ignore_counters: bool = False
    ) -> Mask:
        """Return whether each pair of measurements agrees in all the other columns."""
        row_pairs = self.row_indices[first], self.row_indices[second]
        is_equal = np.ones(len(row_pairs[0]), bool)
        ignored_columns = self.counter_columns if ignore_counters else []
        for _, cells in self.cells.drop(columns=ignored_columns).items():
            left, right = (convert_to_text(cells.iloc[indices]) for indices in row_pairs)
            is_equal_number = coerce_numbers(left) == coerce_numbers(right)
            is_equal &= (left.array == right.array) | is_equal_number
        return is_equal


def _select_significant_recurrences(
    sequence: _Sequence, recurrences: list[Recurrence]
) -> list[Recurrence]:
    """Return the `recurrences` that chance does not explain.

    All start as duplicates. The ties of a rejected one raise the tie rate against which the others
    are tested, so the test is repeated until it rejects no more.
    """
    recurrences = [
        recurrence for recurrence in recurrences if not _is_part_of_sweep(sequence, recurrence)
    ]
    while recurrences:
        is_kept = ~_mark_duplicates(recurrences, len(sequence.keys))
        is_reference = is_kept & sequence.is_varied
        occurrences = np.bincount(sequence.keys[is_kept], minlength=sequence.keys.max() + 1)
        is_tied = is_reference & (occurrences[sequence.keys] > 1)
        total_counts = np.array([is_tied.sum(), is_reference.sum()])

        significant = []
        for recurrence in recurrences:
            original = recurrence.original
            inner_counts = np.array([is_tied[original].sum(), is_reference[original].sum()])
            outer_counts = total_counts - inner_counts
            tie_rate = max(
                MIN_TIE_RATE,
                (total_counts[0] + 1) / (total_counts[1] + 2),
                *(tie_count / count for tie_count, count in (inner_counts, outer_counts) if count),
                *_compute_neighbour_tie_rates(sequence, recurrence),
            )
            duplicate = recurrence.duplicate
            evidence_count = np.sum(sequence.is_varied[duplicate] & sequence.is_change[duplicate])
            if len(sequence.keys) * tie_rate**evidence_count < MAX_FALSE_POSITIVE_RATE:
                significant.append(recurrence)
        if len(significant) == len(recurrences):
            break
        recurrences = significant
    return recurrences


def _is_part_of_sweep(sequence: _Sequence, recurrence: Recurrence) -> bool:
    """Return whether the design continues beyond `recurrence`, which then added no surplus rows.

    Such a recurrence is a region in which the noise is below the resolution.
    """
    conditions = sequence.conditions[recurrence.duplicate]
    typical_count = np.median(sequence.repeat_counts[conditions])
    return any(
        (condition := sequence.conditions[index]) == sequence.conditions[index - recurrence.lag]
        and condition not in conditions
        and sequence.repeat_counts[condition] >= typical_count
        for index in (recurrence.start - 1, recurrence.stop)
        if recurrence.lag <= index < len(sequence.keys)
    )


def _compute_neighbour_tie_rates(sequence: _Sequence, recurrence: Recurrence) -> Iterator[float]:
    """Yield the tie rate at the recurrence's lag, before it and after it.

    Two sweeps that share a blank or a control tie with each other more often than with the rest.
    Between sweeps that do not, a tie in the reading shows as a recurring difference or ratio.
    """
    start, stop, lag = recurrence
    before = np.arange(max(start - NEIGHBOUR_COUNT, lag), start)
    after = np.arange(stop, min(stop + NEIGHBOUR_COUNT, len(sequence.keys)))
    for indices in (before, after):
        repeats = indices[sequence.conditions[indices] == sequence.conditions[indices - lag]]
        if len(repeats):
            yield np.mean(sequence.keys[repeats] == sequence.keys[repeats - lag])
            later, earlier = sequence.y[repeats], sequence.y[repeats - lag]
            for contrasts in (later - earlier, later / np.where(earlier == 0, np.nan, earlier)):
                is_equal = np.isclose(contrasts, contrasts[:, None], CONTRAST_TOLERANCE, atol=0)
                yield (is_equal.sum(axis=1).max() - 1) / len(repeats)


def _find_duplicate_files(
    sequence: _Sequence, other_columns: _OtherColumns, source_indices: Indices
) -> Mask:
    """Mark each file or sheet whose rows all equal those of an earlier one."""
    is_duplicate = np.zeros(len(source_indices), bool)
    files_by_keys: dict[bytes, list[Indices]] = {}
    for indices in pd.Series(source_indices).groupby(source_indices).indices.values():
        earlier_files = files_by_keys.setdefault(sequence.keys[indices].tobytes(), [])
        if sequence.is_change[indices].sum() >= MIN_CHANGES_IN_FILE:
            is_duplicate[indices] = any(
                other_columns.has_equal_cells(indices, earlier).all() for earlier in earlier_files
            )
        earlier_files.append(np.asarray(indices))
    return is_duplicate


def _find_pastes_in_unrepeated_table(
    sequence: _Sequence, other_columns: _OtherColumns, recurrences: list[Recurrence]
) -> Mask:
    """Mark long `recurrences` of whole rows, if the table has few repeats apart from them."""

    def is_long_paste(recurrence: Recurrence) -> bool:
        duplicate = recurrence.duplicate
        return bool(
            not sequence.is_varied[duplicate].any()
            and len(np.unique(sequence.values[duplicate])) >= MIN_DISTINCT_IN_UNREPEATED_TABLE
            and other_columns.has_equal_cells(duplicate, recurrence.original).all()
        )

    is_duplicate = _mark_duplicates(list(filter(is_long_paste, recurrences)), len(sequence.keys))
    other_counts = np.delete(sequence.repeat_counts, sequence.conditions[is_duplicate])
    return is_duplicate & (np.sum(other_counts > 1) <= np.sum(other_counts == 1))


def _find_multiplied_rows(sequence: _Sequence, other_columns: _OtherColumns) -> Mask:
    """Mark the surplus where every whole row occurs k times, as after a join or a sorted paste."""
    keys, counts = sequence.keys, np.bincount(sequence.keys)
    factor = np.gcd.reduce(counts)
    distinct_count = np.count_nonzero(np.bincount(sequence.values[sequence.is_varied]))
    if factor == 1 or distinct_count < MIN_DISTINCT_IN_MULTIPLIED_TABLE:
        return np.zeros(len(keys), bool)
    cells = other_columns.cells.iloc[other_columns.row_indices].reset_index(drop=True)
    whole_rows = cells.groupby([keys, *cells], dropna=False, sort=False).ngroup()
    sizes = np.bincount(whole_rows)
    occurrence = whole_rows.groupby(whole_rows).cumcount().to_numpy()
    is_surplus: Mask = occurrence >= sizes[whole_rows] // np.gcd.reduce(sizes)
    return is_surplus


def _find_duplicate_columns(sequence: _Sequence, row_indices: Indices, is_kept: Mask) -> Mask:
    """Mark the recurrences down the columns of side-by-side repeats."""
    column_indices = np.arange(len(row_indices)) - np.searchsorted(row_indices, row_indices)
    order = np.argsort(column_indices, kind="stable")
    order = order[is_kept[order]]
    by_column = sequence.take(order)
    recurrences = _select_significant_recurrences(by_column, find_recurrences(by_column.keys))
    is_duplicate = np.zeros(len(row_indices), bool)
    for recurrence in recurrences:
        duplicate, original = order[recurrence.duplicate], order[recurrence.original]
        is_duplicate[duplicate] |= row_indices[duplicate] == row_indices[original]
    return is_duplicate


def _mark_duplicates(recurrences: list[Recurrence], length: int) -> Mask:
    is_duplicate = np.zeros(length, bool)
    for recurrence in recurrences:
        is_duplicate[recurrence.duplicate] = True
    return is_duplicate
