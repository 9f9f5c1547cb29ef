"""Propose rows that could be summaries, by the types of their cells or by their position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.datasets.tables.parsing import NUMBER, coerce_numbers, convert_to_text
from secondguess.datasets.tables.summaries.statistics import find_extra_decimals

MAX_FOOTER_LENGTH = 12
SCREENED_ROW_COUNT = 500
"""A long table is searched in full only if this many of its rows show a sign of summaries."""


class CellType(IntEnum):
    """The content of a cell. A code is text with digits, such as S12 or a date."""

    EMPTY, WORD, CODE, NUMBER = range(4)


@dataclass(frozen=True)
class Rows:
    """The rows of one file or sheet, with their columns divided by role."""

    inputs: pd.DataFrame
    other_cells: pd.DataFrame
    """The columns that are neither inputs nor targets."""
    values: Floats
    """The targets, of shape (row, column)."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: Indices) -> Self:
        """Return the rows at the increasing positions `indices`."""
        if len(indices) == len(self):
            return self
        inputs, other_cells = self.inputs.iloc[indices], self.other_cells.iloc[indices]
        return type(self)(inputs, other_cells, self.values[indices])

    @property
    def label_columns(self) -> list[pd.Series]:
        """The columns in which a summary could have a label."""
        return [cells for frame in (self.inputs, self.other_cells) for _, cells in frame.items()]

    @cached_property
    def conditions(self) -> Indices:
        """A code for each row, which is equal where all the input cells are."""
        codes = np.zeros(len(self), int)
        for _, cells in self.inputs.items():
            codes = pd.factorize(codes * (len(codes) + 1) + pd.factorize(cells)[0] + 1)[0]
        return codes

    @cached_property
    def input_values(self) -> Floats:
        """The inputs, of shape (row, input), with NaN for each cell that is not a number."""
        return np.column_stack([coerce_numbers(cells) for _, cells in self.inputs.items()])

    def has_invalid_inputs(self, indices: Indices) -> Mask:
        """Return whether each row in `indices` has an empty input, or text in a numeric one."""
        is_invalid = np.zeros(len(indices), bool)
        for _, cells in self.inputs.items():
            first_type, *types = _classify_cells(cells.iloc[np.append(0, indices)])
            min_type = CellType.NUMBER if first_type == CellType.NUMBER else CellType.WORD
            is_invalid |= np.less(types, min_type)
        return is_invalid


class Candidates(NamedTuple):
    """Rows to be tested together."""

    mask: Mask
    is_labelled: bool = False
    labels: Sequence[str] = ()
    """Each candidate's text, if one column's cell types selected them."""


def propose_labelled_rows(rows: Rows) -> Iterator[Candidates]:
    """For each column of `rows`, yield the rows whose cell type differs from the first row's."""
    screened_indices = np.unique(np.r_[:SCREENED_ROW_COUNT, -SCREENED_ROW_COUNT:0] % len(rows))
    for cells in rows.label_columns:
        if np.ptp(_classify_cells(cells.iloc[screened_indices])):
            types = _classify_cells(cells)
            mask = types != types[0]
            yield Candidates(mask, True, convert_to_text(cells[mask]).tolist())


def propose_footers(rows: Rows) -> Iterator[Candidates]:
    """Yield the last `rows` if their labels occur nowhere above, or if they have more decimals."""
    length = min(MAX_FOOTER_LENGTH, len(rows) - 2)
    label_counts = []
    for cells in rows.label_columns:
        is_label = _classify_cells(cells.iloc[-length:]) <= CellType.WORD
        if is_label[-1]:
            is_label &= ~cells.duplicated(keep=False).to_numpy()[-length:]
            label_counts.append(int(np.cumprod(is_label[::-1]).sum()))
    # Only a footer's first row needs the extra decimals, since a count below it has none.
    has_extra_decimals = find_extra_decimals(rows.values[-length:], rows.values[:-length])
    for count in range(1, length + 1):
        is_labelled = count <= max(label_counts, default=0)
        if is_labelled or has_extra_decimals[-count].any():
            yield Candidates(np.arange(len(rows)) >= len(rows) - count, is_labelled)


def propose_set_ends(rows: Rows, count: int) -> Candidates:
    """Return the last `count` of `rows` in each set of consecutive repeats.

    If `count` is 0, return the single rows between such sets instead.
    """
    indices = np.arange(len(rows))
    starts = np.flatnonzero(np.diff(rows.conditions, prepend=-1))
    sizes = np.diff(starts, append=len(rows))
    if count == 0:
        is_after_set = indices > starts[sizes > 1].min(initial=len(rows))
        return Candidates(np.repeat(sizes == 1, sizes) & is_after_set)
    remaining_counts = np.repeat(starts + sizes, sizes) - indices
    return Candidates((remaining_counts <= count) & np.repeat(sizes >= count + 2, sizes))


def _classify_cells(cells: pd.Series) -> Indices:
    """Return the `CellType` of each of `cells`."""
    if cells.dtype.kind in "fiu":
        return np.where(cells.isna(), CellType.EMPTY, CellType.NUMBER)
    text = convert_to_text(cells)
    return np.select(
        [text.str.fullmatch(NUMBER), text.str.contains("[0-9]"), text != ""],
        [CellType.NUMBER, CellType.CODE, CellType.WORD],
        CellType.EMPTY,
    )
