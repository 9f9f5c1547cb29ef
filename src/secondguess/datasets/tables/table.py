"""The table that a reader returns, and the file and row number that each of its rows came from.

Cells from a file have the index levels `file` and `row`. A table in memory keeps its index.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Indices, Mask
from secondguess.core.source_rows import format_row_ranges

INDEX_LEVELS = ["file", "row"]


class Table(NamedTuple):
    """Unparsed cells, and the warnings that arose in reading them."""

    cells: pd.DataFrame
    warnings: list[str]


def label_rows(cells: pd.DataFrame, source: str, row_labels: Any) -> pd.DataFrame:
    """Index `cells` by the name of their `source` and by `row_labels`, one for each row."""
    return cells.set_axis(pd.MultiIndex.from_product([[source], row_labels], names=INDEX_LEVELS))


def get_sources(index: pd.Index) -> tuple[Indices, list[str]]:
    """Return each row's index into the short names of the files in `index`, and those names."""
    if not isinstance(index, pd.MultiIndex) or index.names != INDEX_LEVELS:
        return np.zeros(len(index), int), [""]
    source_indices, file_codes = pd.factorize(index.codes[0])
    return source_indices, _shorten_paths(list(index.levels[0][file_codes]))


def add_source_rows(observations: xr.Dataset, index: pd.Index, row_indices: Indices) -> xr.Dataset:
    """Record that measurement `i` was read from the row labelled `index[row_indices[i]]`."""
    source_indices, sources = get_sources(index)
    return observations.assign(
        source_row=("measurement", _get_row_numbers(index)[row_indices]),
        source_index=("measurement", source_indices[row_indices]),
    ).assign_attrs(sources=sources)


def format_rows(index: pd.Index, row_indices: Indices) -> str:
    """Format the rows at the positions `row_indices` of `index`, as "a.csv, rows 4, 9–12"."""
    source_indices, sources = get_sources(index)
    row_indices = np.unique(row_indices)
    row_numbers = _get_row_numbers(index)[row_indices]
    return format_row_ranges(sources, source_indices[row_indices], row_numbers)


def drop_rows(table: Table, is_dropped: Mask, reason: str) -> Table:
    """Drop the rows marked by `is_dropped`, and add a warning that names them and the `reason`."""
    if not is_dropped.any():
        return table
    rows = format_rows(table.cells.index, np.flatnonzero(is_dropped))
    warning = f"Left out {is_dropped.sum()} of {len(is_dropped)} rows, which {reason}: {rows}."
    return Table(table.cells[~is_dropped], [*table.warnings, warning])


def _shorten_paths(paths: Sequence[str]) -> list[str]:
    """Return the file names, with just enough parent directories to make them unique."""
    parts = [Path(path).parts for path in paths]
    lengths = range(1, max(map(len, parts)) + 1)
    candidates = (["/".join(path[-length:]) for path in parts] for length in lengths)
    return next((names for names in candidates if len(set(names)) == len(paths)), list(paths))


def _get_row_numbers(index: pd.Index) -> Indices:
    """Return the row labels if they are integers, and otherwise the positions."""
    labels = index.get_level_values("row") if index.names == INDEX_LEVELS else index
    return labels.to_numpy(int) if labels.dtype.kind in "iu" else np.arange(len(labels))
