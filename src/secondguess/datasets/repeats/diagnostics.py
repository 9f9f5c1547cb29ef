"""Explain why a table has fewer repeats than it seems to, and name the option that finds them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Indices
from secondguess.core.observations import get_repeats, get_schema
from secondguess.core.repeats import MIN_REPEATS
from secondguess.core.schema import Column
from secondguess.datasets.repeats.grouping import (
    apply_scale,
    compute_ranges,
    factorise_rows,
    split_clusters,
)

MAX_SEARCHED_CONDITIONS = 50_000
MAX_SEARCHED_INPUTS = 50  # the search is quadratic in their number
MIN_UNREPEATED_FRACTION = 0.2  # of the conditions, below which there is no search
MAX_REMAINING_FRACTION = 0.75  # of the conditions, once the suspected cause is removed
RELATIVE_GAPS = 0.1 / 2.5 ** np.arange(11)  # trial tolerances, as fractions of an input's range
MIN_LEVEL_RATIO = 1.25  # between successive values of an input, above which none is jitter
RUN_NUMBER_NAME = re.compile(
    r"(?i)((run|rep|repeat|replicate|repetition|trial|shot|sample|specimen|test|row|index|id|order)"
    r"[\W_]*(no|nr|num|number|id|index)?|no|nr|#)\W*"
)


def diagnose_repeats(observations: xr.Dataset) -> list[str]:
    """Return warnings about repeats in `observations` that are identical or went unrecognised."""
    return [*_diagnose_identical_repeats(observations), *_diagnose_missing_repeats(observations)]


def _diagnose_identical_repeats(observations: xr.Dataset) -> Iterator[str]:
    for target in observations.indexes["target"]:
        y, _ = get_repeats(observations, target)
        is_identical = (y.values == y.values[y.offsets][y.condition]).all()
        if is_identical and np.sum(y.count > 1) >= MIN_REPEATS and np.ptp(y.values):
            yield (
                f"The repeats of {target} are all identical, so it will seem to have no noise. If "
                "it was measured once and copied down, keep one value and empty the other cells."
            )


def _diagnose_missing_repeats(observations: xr.Dataset) -> Iterator[str]:
    schema, x = get_schema(observations), observations["x"].values
    counts = np.bincount(observations["condition_of"])
    if np.mean(counts == 1) < MIN_UNREPEATED_FRACTION:
        return
    has_repeats = (counts > 1).any()
    is_searched = 2 * MIN_REPEATS <= len(x) <= MAX_SEARCHED_CONDITIONS
    distinct_count = factorise_rows(x).max() + 1 if is_searched else len(x)
    summary = f"{np.sum(counts > 1)} of {len(x)} conditions have repeats."
    if distinct_count == len(x) and not has_repeats:
        summary = "No two rows have equal inputs, so there are no repeats."

    has_few_inputs = not schema.input_shape and x.shape[1] <= MAX_SEARCHED_INPUTS
    causes = list(_diagnose_inputs(x, schema.inputs)) if is_searched and has_few_inputs else []
    if distinct_count <= MAX_REMAINING_FRACTION * len(x) and np.sum(counts - 1) < MIN_REPEATS:
        causes.append("Rows with equal inputs are not repeats where their `group` differs.")
    if causes:
        yield " ".join([summary, *causes])
    stems = {re.sub(r"\d+", "", target.name) for target in schema.targets}
    if len(stems) == 1 < len(schema.targets) and not has_repeats:
        columns = shlex.quote("y=" + ",".join(target.name for target in schema.targets))
        yield f"{summary} If the targets are repeats side by side: --targets y --repeats {columns}"


def _diagnose_inputs(x: Floats, inputs: Sequence[Column]) -> Iterator[str]:
    """Yield sentences on the inputs that separate repeats: run numbers and jittered set points."""
    is_run_number = list(map(_is_run_number, x.T, inputs))
    indices = [index for index in range(len(inputs)) if not is_run_number[index]]
    if not indices:
        return
    scaled = np.column_stack([apply_scale(x[:, index], inputs[index]) for index in indices])
    tolerance, condition_count = _estimate_tolerance(
        np.unique(scaled, axis=0), [inputs[index] for index in indices]
    )
    if not 1 < condition_count <= MAX_REMAINING_FRACTION * len(np.unique(x, axis=0)):
        return
    if any(is_run_number):
        names = " and ".join(repr(column.name) for column in compress(inputs, is_run_number))
        yield f"{names} looks like a run number; leave it out of the inputs, or make it `--order`."
    if tolerance:
        names = " and ".join(map(repr, tolerance))
        options = shlex.join(f"{name}={value:g}" for name, value in tolerance.items())
        yield (
            f"{names} may hold set points logged with jitter; group the rows with "
            f"`--tolerance {options}`, or with `--identifier` and a column that names each "
            "condition."
        )
    yield f"There would then be {condition_count} conditions."


def _is_run_number(values: Floats, column: Column) -> bool:
    """Return whether `column` has such a name, or unique integers that are dense or increasing.

    The codes of labels that never recur are dense.
    """
    if RUN_NUMBER_NAME.fullmatch(column.name):
        return True
    if len(np.unique(values)) < len(values) or (values % 1).any():
        return False
    return bool(np.ptp(values) < 2 * len(values) or (np.diff(values) > 0).all())


def _estimate_tolerance(x: Floats, inputs: Sequence[Column]) -> tuple[dict[str, float], int]:
    """Return a tolerance for each input with jitter, and the resulting number of conditions.

    Each numeric input is tried alone, and then all of them together.
    """
    numeric_indices = [
        index
        for index, column in enumerate(inputs)
        if not column.categories
        and np.ptp(x[:, index])
        and (column.log or not _is_geometric_series(x[:, index]))
    ]
    subsets = [[index] for index in numeric_indices]
    if len(numeric_indices) > 1:
        subsets.append(numeric_indices)
    for indices in subsets:
        labels = factorise_rows(np.column_stack([np.delete(x, indices, 1), np.zeros(len(x))]))
        if (clusters := _find_stable_clusters(x[:, indices], labels)) is not None:
            tolerance = {
                inputs[index].name: _round_up_to_one_digit(max_range)
                for index in indices
                if (max_range := compute_ranges(x[:, index], clusters).max())
            }
            return tolerance, int(clusters.max()) + 1
    return {}, len(x)


def _is_geometric_series(values: Floats) -> bool:
    """Return whether `values` are levels such as 0, 0.1, 1, 10, whose lowest resemble jitter."""
    levels = np.unique(values[values != 0])
    return bool(levels[0] > 0 and (levels[1:] >= MIN_LEVEL_RATIO * levels[:-1]).all())


def _find_stable_clusters(x: Floats, labels: Indices) -> Indices | None:
    """Split `labels` into clusters that are narrow, and the same at two successive tolerances."""
    input_ranges, previous_clusters = np.ptp(x, axis=0), labels
    for relative_gap in RELATIVE_GAPS:
        clusters = split_clusters(x, relative_gap * input_ranges, labels)
        if clusters.max() + 1 > MAX_REMAINING_FRACTION * len(x):
            break
        max_ranges = [compute_ranges(values, clusters).max() for values in x.T]
        is_narrow = (max_ranges <= 2 * relative_gap * input_ranges).all()
        is_stable = relative_gap < RELATIVE_GAPS[0] and clusters.max() == previous_clusters.max()
        if is_narrow and is_stable:
            return clusters
        previous_clusters = clusters
    return None


def _round_up_to_one_digit(value: float) -> float:
    unit = 10 ** np.floor(np.log10(value))
    return float(np.ceil(value / unit - 1e-9) * unit)
