"""Group rows into conditions: by equal inputs, by inputs within a tolerance, or by identifier."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from secondguess.core.arrays import Floats, Indices
from secondguess.core.errors import UserError
from secondguess.core.scaling import snap_constant_inputs
from secondguess.core.schema import Column

MAX_JITTER = 0.1  # as a fraction of an input's range, among rows with one identifier
MAX_GROUPBY_COLUMNS = 32  # above which hashing whole rows is faster
ROUNDING_MARGIN = 1 + 1e-9  # so that 10.01 − 9.98 is within 0.03


def assign_conditions(
    x: Floats,
    inputs: Sequence[Column],
    tolerance: Mapping[str, float],
    groups: Indices | None,
    identifiers: pd.Series | None,
) -> tuple[Floats, Indices]:
    """Assign each row to a condition.

    Args:
        x: The inputs as logged, of shape (row, input).
        inputs: The columns of `x`.
        tolerance: By input name, the largest gap between the logged values of one set point.
        groups: Each row's group code. Rows of different groups never share a condition.
        identifiers: Each row's label. If present, it replaces `x` in defining the conditions.

    Returns:
        Each row's set points, of shape (row, input), and each row's condition. Conditions are
        numbered in order of first appearance.
    """
    x = snap_constant_inputs(x)
    groups = np.zeros(len(x), int) if groups is None else groups
    if tolerance:
        x = _snap_to_set_points(x, inputs, tolerance, groups)
    if identifiers is None:
        return x, factorise_rows(np.column_stack([x, groups]))
    conditions = factorise_rows(np.column_stack([pd.factorize(identifiers)[0], groups]))
    if inputs[0].shape:
        return _average_arrays(x, conditions, identifiers), conditions
    for values, column in zip(x.T, inputs, strict=True):
        _check_jitter(values, column, conditions, identifiers)
    return np.column_stack([_compute_set_points(values, conditions) for values in x.T]), conditions


def factorise_rows(values: Floats) -> Indices:
    """Number the distinct rows of the matrix `values` in order of first appearance."""
    if values.shape[1] > MAX_GROUPBY_COLUMNS:
        rows = [(row + 0.0).tobytes() for row in values]  # the sum converts −0 to 0
        return pd.factorize(np.array(rows, object))[0]
    table = pd.DataFrame(values)
    return table.groupby(list(table), sort=False).ngroup().to_numpy()


def split_clusters(x: Floats, max_gaps: Floats, labels: Indices) -> Indices:
    """Split clusters wherever the sorted values of a column have a gap, until none has.

    Args:
        x: The points, of shape (row, column).
        max_gaps: For each column, the largest gap that does not split a cluster.
        labels: Each row's initial cluster, numbered from 0.

    Returns:
        Each row's final cluster, numbered from 0.
    """
    previous_count = 0
    while previous_count < labels.max() + 1 < len(x):
        previous_count = int(labels.max()) + 1
        for values, max_gap in zip(x.T, max_gaps, strict=True):
            order = np.lexsort([values, labels])
            is_gap = np.diff(values[order]) > ROUNDING_MARGIN * max_gap
            is_boundary = is_gap | (np.diff(labels[order]) > 0)
            labels = np.empty_like(labels)
            labels[order] = np.append(0, is_boundary.cumsum())
    return labels


def compute_ranges(values: Floats, labels: Indices) -> Floats:
    """Return the maximum minus the minimum of `values` in each cluster of `labels`."""
    by_label = pd.Series(values).groupby(labels)
    return (by_label.max() - by_label.min()).to_numpy()


def apply_scale(values: Floats, column: Column) -> Floats:
    """Return the logarithm of `values` if `column` is log-scaled, and otherwise `values`."""
    return np.log(values) if column.log else values


def _check_jitter(
    values: Floats, column: Column, conditions: Indices, identifiers: pd.Series
) -> None:
    """Raise an error if an input varies too much among the rows with one identifier."""
    scaled = apply_scale(values, column)
    max_range = 0 if column.categories else MAX_JITTER * np.ptp(scaled)
    if (is_too_wide := compute_ranges(scaled, conditions) > max_range).any():
        is_member = conditions == is_too_wide.argmax()
        low, high = (
            column.categories[int(bound)] if column.categories else f"{bound:g}"
            for bound in (values[is_member].min(), values[is_member].max())
        )
        raise UserError(
            f"the rows with the identifier {identifiers.iloc[is_member.argmax()]!r} have "
            f"{column.name} {low} and {high}, so they are not repeats. If that is jitter, "
            "give this input a `tolerance`"
        )


def _average_arrays(x: Floats, conditions: Indices, identifiers: pd.Series) -> Floats:
    """Replace each flattened array in `x` by the mean of its condition, if they are similar."""
    means = pd.DataFrame(x).groupby(conditions).transform("mean").to_numpy()
    if (exceeds_jitter := (x - means).std(axis=1) > MAX_JITTER * np.ptp(x)).any():
        raise UserError(
            f"the rows with the identifier {identifiers.iloc[exceeds_jitter.argmax()]!r} have "
            f"arrays that differ by more than {MAX_JITTER:.0%} of the input's range, so they are "
            "not repeats"
        )
    return means


def _snap_to_set_points(
    x: Floats, inputs: Sequence[Column], tolerance: Mapping[str, float], groups: Indices
) -> Floats:
    """Replace the values of each input that has a `tolerance` by their set points."""
    indices = [index for index, column in enumerate(inputs) if column.name in tolerance]
    scaled = np.column_stack([apply_scale(x[:, index], inputs[index]) for index in indices])
    max_gaps = np.array([tolerance[inputs[index].name] for index in indices])
    exact_clusters = factorise_rows(np.column_stack([np.delete(x, indices, 1), groups]))
    conditions = split_clusters(scaled, max_gaps, exact_clusters)

    snapped = x.copy()
    for index, values, max_gap in zip(indices, scaled.T, max_gaps, strict=True):
        # Conditions share a set point if the whole column falls into well-separated clusters.
        levels = split_clusters(values[:, None], np.array([max_gap]), np.zeros(len(x), int))
        gaps = np.diff(np.sort(values))
        min_separation = min(gaps[gaps > ROUNDING_MARGIN * max_gap], default=0)
        max_range = max(2 * ROUNDING_MARGIN * max_gap, min_separation)
        clusters = levels if compute_ranges(values, levels).max() <= max_range else conditions
        if (is_too_wide := compute_ranges(values, clusters) > max_range).any():
            members = x[clusters == is_too_wide.argmax(), index]
            raise UserError(
                f"{inputs[index].name} runs from {members.min():g} to {members.max():g} with no "
                f"gap above its tolerance of {max_gap:g}, so its set points cannot be told apart; "
                "try another tolerance, or an `identifier`"
            )
        snapped[:, index] = _compute_set_points(x[:, index], clusters)
    return snapped


def _compute_set_points(values: Floats, labels: Indices) -> Floats:
    """Replace each value by the roundest number within one SD of its cluster's mean.

    For example, 9.98 and 10.01 become 10.
    """
    by_label = pd.Series(values).groupby(labels)
    mean, sd = by_label.mean().to_numpy(), by_label.std().fillna(0).to_numpy()
    set_points = by_label.first().to_numpy(copy=True)
    for decimals in range(15, -10, -1):
        rounded = mean.round(decimals) + 0.0  # turns −0.0 into 0.0
        is_near = (np.abs(rounded - mean) <= sd) & (sd > 0)
        set_points[is_near] = rounded[is_near]
    return set_points[labels]
