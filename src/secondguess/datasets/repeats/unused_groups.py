"""Find an unused column that groups the conditions, as a mix's name groups the ages of that mix.

Conditions of one group share a model error. If a split separates them, each is predicted from the
others, and the epistemic variance of a new group is understated.
"""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Indices
from secondguess.datasets.tables.parsing import convert_to_text, has_number, is_word

MIN_GROUP_COUNT = 5  # fewer cannot fill five folds
MIN_MEAN_GROUP_SIZE = 2  # in conditions
MIN_AGREEMENT = 0.9  # the fraction of the cases that must fit, so that a few typos do not matter
SCREENED_ROW_COUNT = 100
IDENTIFIER_NAME = re.compile(
    r"(?i)(.*[\W_])?(id|name|no|nr|#|code|label|group|batch|lot|mix|recipe|sample|specimen|subject"
    r"|series|sweep|curve|run|trial|experiment|well|plate)[\W_]*(id|no|nr|num|number)?\W*"
)


class _Grouping(NamedTuple):
    group_count: int
    constant_input_count: int
    name: str


def diagnose_unused_groups(
    observations: xr.Dataset, unused_cells: pd.DataFrame, row_indices: Indices
) -> list[str]:
    """Return one warning if a column of `unused_cells` looks like a `group`, and otherwise none.

    Args:
        observations: The measurements of a table for which no `group` is set.
        unused_cells: The table's columns that no key names.
        row_indices: Each measurement's row in `unused_cells`.
    """
    x, conditions = observations["x"].values, observations["condition_of"].values
    x = x[:, np.ptp(x, axis=0) > 0]
    groupings = [
        grouping
        for name, cells in unused_cells.items()
        if _is_identifier(cells, row_indices)
        and (grouping := _find_grouping(str(name), cells.iloc[row_indices], x, conditions))
    ]
    if not groupings:
        return []
    group_count, constant_input_count, name = max(groupings)
    return [
        f"The unused column {name!r} divides the {len(x)} conditions into {group_count} groups, "
        f"within which {constant_input_count} of the {x.shape[1]} varying inputs are constant. To "
        f"predict for new groups, set `--group {shlex.quote(name)}`; otherwise validation sees "
        "each group in training, and can understate the epistemic variance."
    ]


def _is_identifier(cells: pd.Series, row_indices: Indices) -> bool:
    """Return whether the column has an identifier's name, or labels rather than numbers."""
    if IDENTIFIER_NAME.fullmatch(str(cells.name)):
        return True
    sample = convert_to_text(cells.iloc[row_indices[:SCREENED_ROW_COUNT]]).unique()
    return any(map(is_word, sample)) and not has_number(sample)


def _find_grouping(name: str, cells: pd.Series, x: Floats, conditions: Indices) -> _Grouping | None:
    """Return how `cells`, one for each measurement, group the conditions `x`, if they do."""
    codes, labels = pd.factorize(convert_to_text(cells))
    if not MIN_GROUP_COUNT <= len(labels) <= len(x) / MIN_MEAN_GROUP_SIZE or "" in labels:
        return None  # `group` rejects empty cells
    groups = np.empty(len(x), int)
    groups[conditions] = codes
    has_one_label = np.bincount(conditions, groups[conditions] != codes) == 0
    if has_one_label.mean() < MIN_AGREEMENT:
        return None  # the column distinguishes repeats, as a batch does
    constant_input_count = sum(_is_constant_within(values, groups) for values in x.T)
    if 2 * constant_input_count <= x.shape[1]:
        return None
    return _Grouping(len(labels), constant_input_count, name)


def _is_constant_within(values: Floats, groups: Indices) -> bool:
    """Return whether `values` are constant within nearly all `groups` of several conditions."""
    reference_values = np.empty(groups.max() + 1)
    reference_values[groups] = values
    is_constant = np.bincount(groups, values != reference_values[groups]) == 0
    return bool(is_constant[np.bincount(groups) > 1].mean() >= MIN_AGREEMENT)
