"""Decide which candidate rows are summaries, by the probability that they match by chance."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.arrays import Indices, Mask
from secondguess.datasets.tables.columns import drop_columns, select_columns
from secondguess.datasets.tables.parsing import coerce_numbers
from secondguess.datasets.tables.summaries.candidates import (
    MAX_FOOTER_LENGTH,
    SCREENED_ROW_COUNT,
    Candidates,
    Rows,
    propose_footers,
    propose_labelled_rows,
    propose_set_ends,
)
from secondguess.datasets.tables.summaries.statistics import (
    ORDER_STATISTICS,
    Blocks,
    compute_tolerance,
    find_extra_decimals,
    match_statistics,
)

MAX_SUMMARIES_PER_SET = 6
MIN_COVERAGE = 0.75  # the fraction of the measurements that a statistic must summarise
MIN_EXTRA_DECIMAL_FRACTION = 1 / 3  # half of the means of two readings have an extra decimal

# The largest probability of a coincidence at which rows are accepted as summaries, if they:
MAX_P_VALUE_WITHOUT_INPUTS = 0.25  # could not be read as measurements anyway
MAX_P_VALUE_IF_DISTINCT = 0.05  # are a labelled footer, or have more decimals than any measurement
MAX_P_VALUE_IF_LABELLED = 1e-3
MAX_P_VALUE = 1e-6


class _MatchedClass(NamedTuple):
    """Candidates that all hold the same statistic, and the evidence for it."""

    indices: Indices
    log_p_value: float
    max_p_value: float


class _Partition(NamedTuple):
    """One division of the measurements into the blocks that the candidates would summarise."""

    blocks: Blocks
    block_indices: Indices
    """By row of the table: a measurement's block, or the block that a candidate would summarise."""
    is_data: Mask


def find_summary_rows(
    parts: Sequence[pd.DataFrame], inputs: Sequence[str], targets: Sequence[str]
) -> Mask:
    """Mark the rows of the concatenated `parts` that summarise other rows of the same part.

    Args:
        parts: All the cells of each file or sheet.
        inputs: The columns that define a set of repeats.
        targets: The columns whose statistics a summary holds.
    """
    masks = []
    for part in parts:
        cells = select_columns(part, [*inputs, *targets])
        values = np.column_stack([coerce_numbers(cells[name]) for name in targets])
        rows = Rows(cells[list(inputs)], drop_columns(part, [*inputs, *targets]), values)
        masks.append(_find_all_summaries(rows))
    return np.concatenate(masks)


def _find_all_summaries(rows: Rows) -> Mask:
    is_summary = np.zeros(len(rows), bool)
    indices = np.flatnonzero(~np.isnan(rows.values).all(axis=1))
    rows = rows.take(indices)
    # A footer may match only once the summaries above it are removed.
    while len(rows) > 2 and (is_accepted := _find_next_summaries(rows)).any():
        is_summary[indices[is_accepted]] = True
        indices, rows = indices[~is_accepted], rows.take(np.flatnonzero(~is_accepted))
    return is_summary


def _find_next_summaries(rows: Rows) -> Mask:
    """Return the summaries among the first proposal that has any."""
    for candidates in _propose_candidates(rows):
        if (is_summary := _verify_candidates(rows, candidates)).any():
            return is_summary
    return np.zeros(len(rows), bool)


def _propose_candidates(rows: Rows) -> Iterator[Candidates]:
    """Yield the proposals to verify. In a long table, skip those that fail on its first rows."""
    for candidates in propose_labelled_rows(rows):
        if _has_early_match(rows, candidates):
            yield candidates
    yield from propose_footers(rows)
    head = rows.take(np.arange(min(len(rows), SCREENED_ROW_COUNT)))
    for count in range(MAX_SUMMARIES_PER_SET + 1):
        if head is rows or any(_match_classes(head, propose_set_ends(head, count))):
            yield propose_set_ends(rows, count)


def _has_early_match(rows: Rows, candidates: Candidates) -> bool:
    """Screen the first labelled `candidates`, since most columns of mixed types label nothing."""
    indices = np.flatnonzero(candidates.mask)
    if len(indices) <= SCREENED_ROW_COUNT:
        return True
    stop = indices[SCREENED_ROW_COUNT]
    first = Candidates(candidates.mask[:stop], True, candidates.labels[:SCREENED_ROW_COUNT])
    return any(_match_classes(rows.take(np.arange(stop)), first))


def _verify_candidates(rows: Rows, candidates: Candidates) -> Mask:
    """Mark the `candidates` that are summaries. Their classes pool their evidence."""
    is_summary = np.zeros_like(candidates.mask)
    matches = []
    for match in _match_classes(rows, candidates):
        if match:
            matches.append(match)
        elif not candidates.labels:  # then the number of candidates was guessed wrongly
            return is_summary
    log_p_value = sum(match.log_p_value for match in matches)
    if not matches or log_p_value > np.log(max(match.max_p_value for match in matches)) + 1e-9:
        return is_summary
    is_summary[np.concatenate([match.indices for match in matches])] = True

    # A candidate without inputs that is adjacent to a summary holds an unlisted statistic.
    indices = np.flatnonzero(candidates.mask)
    clusters = np.cumsum(~candidates.mask)[indices]
    is_adjacent = np.isin(clusters, clusters[is_summary[indices]])
    is_summary[indices] |= is_adjacent & rows.has_invalid_inputs(indices)
    return is_summary


def _match_classes(rows: Rows, candidates: Candidates) -> Iterator[_MatchedClass | None]:
    """Yield the best match of each class of `candidates`, or None if it has no match.

    A class should hold one statistic. It is the rows with one recurring label, or else the rows at
    one offset below the measurements.
    """
    indices, data_indices = np.flatnonzero(candidates.mask), np.flatnonzero(~candidates.mask)
    if not len(indices):
        return
    previous = np.searchsorted(data_indices, indices) - 1
    class_keys = indices - data_indices[previous]
    if candidates.labels:
        labels = pd.Series(candidates.labels)
        is_recurring = labels.duplicated(keep=False) & (labels != "")
        class_keys = np.where(is_recurring, -1 - pd.factorize(labels)[0], class_keys)
    partitions = list(_partition_rows(rows, candidates))
    for key in pd.unique(class_keys)[: MAX_FOOTER_LENGTH + MAX_SUMMARIES_PER_SET]:
        members = indices[class_keys == key]
        matches = [
            match
            for partition in partitions
            for match in _match_class(rows, members, partition, candidates.is_labelled)
        ]
        best = min(
            matches, key=lambda match: (-len(match.indices), match.log_p_value), default=None
        )
        # A label that is proven to mark summaries also marks one that is out of date.
        yield best._replace(indices=members) if best and key < 0 else best


def _partition_rows(rows: Rows, candidates: Candidates) -> Iterator[_Partition]:
    """Yield each distinct division of the measurements into blocks.

    The blocks are sets of repeats, the rows between candidates, conditions, or the whole table.
    """
    is_data = ~candidates.mask
    previous = np.maximum.accumulate(np.where(is_data, np.arange(len(is_data)), 0))
    sections = np.cumsum(np.diff(is_data, prepend=False) & is_data) - 1
    sets = np.cumsum(np.diff(rows.conditions[previous], prepend=-1) != 0) + sections
    divisions = [sets, sections]
    if candidates.is_labelled:
        divisions += [rows.conditions, np.zeros_like(sets)]
    for keys in {keys.tobytes(): keys for keys in divisions}.values():
        block_indices = pd.Index(pd.unique(keys[is_data])).get_indexer(pd.Index(keys))
        blocks = Blocks(rows.values[is_data], block_indices[is_data])
        yield _Partition(blocks, block_indices, is_data)


def _match_class(
    rows: Rows, indices: Indices, partition: _Partition, is_labelled: bool
) -> Iterator[_MatchedClass]:
    """Yield a match for each statistic of `partition` that the rows at `indices` hold."""
    blocks = partition.blocks
    indices = indices[partition.block_indices[indices] >= 0]
    values, block_indices = rows.values[indices], partition.block_indices[indices]

    def has_coverage(summarised_blocks: Indices) -> bool:
        summarised_count = blocks.sizes[np.unique(summarised_blocks)].sum()
        return bool(summarised_count >= MIN_COVERAGE * len(blocks.values))

    def has_extra_decimals() -> bool:
        fractions = find_extra_decimals(values, blocks.values).mean(axis=0)
        return bool(fractions.max() >= MIN_EXTRA_DECIMAL_FRACTION)

    is_footer = len(blocks.sizes) == 1
    if not has_coverage(block_indices) or (is_footer and partition.is_data[indices[0] :].any()):
        return
    for match in match_statistics(values, block_indices, blocks, is_labelled):
        is_matched = match.is_matched & _match_inputs(rows, indices, partition, match.statistic)
        if not has_coverage(block_indices[is_matched]):
            continue
        if rows.has_invalid_inputs(indices).all():
            max_p_value = MAX_P_VALUE_WITHOUT_INPUTS
        elif (is_labelled and is_footer) or has_extra_decimals():
            max_p_value = MAX_P_VALUE_IF_DISTINCT
        else:
            max_p_value = MAX_P_VALUE_IF_LABELLED if is_labelled else MAX_P_VALUE
        is_evidence = match.statistic not in ORDER_STATISTICS or (is_labelled and not is_footer)
        log_p_value = min(match.log_p_value, 0) if is_evidence else 0
        yield _MatchedClass(indices[is_matched], log_p_value, max_p_value)


def _match_inputs(rows: Rows, indices: Indices, partition: _Partition, statistic: str) -> Mask:
    """Mark the rows whose numeric inputs equal their block's constant value or its `statistic`."""
    values, block_indices = rows.input_values[indices], partition.block_indices[indices]
    blocks = Blocks(rows.input_values[partition.is_data], partition.blocks.block_indices)
    expected, minimum, maximum = (
        blocks.statistics[name][block_indices] for name in (statistic, "minimum", "maximum")
    )
    is_statistic = np.abs(values - expected) <= compute_tolerance(values, values)
    is_constant = (values == minimum) & (values == maximum)
    is_matched: Mask = (np.isnan(values) | is_statistic | is_constant).all(axis=1)
    return is_matched
