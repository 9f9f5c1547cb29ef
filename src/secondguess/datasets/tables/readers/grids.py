"""Locate the table in a grid, which holds all the rows of a text file or a sheet as strings."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.errors import UserError
from secondguess.datasets.tables.columns import count_matching_headers, normalise_header
from secondguess.datasets.tables.parsing import has_numeric_prefix, is_word
from secondguess.datasets.tables.table import Table, label_rows

MAX_ROWS_ABOVE_HEADER = 200


class Header(NamedTuple):
    """A candidate for the header row."""

    row_index: int
    match_count: int
    """The number of required names that it holds."""
    word_count: int

    @property
    def score(self) -> tuple[int, int]:
        """The key by which candidates are ranked."""
        return self.match_count, self.word_count


def find_header(rows: Sequence[Sequence[str]], names: Sequence[str]) -> Header:
    """Return the one of `rows` that holds the most `names`, and then the most words.

    Without `names`, return the first row that is not blank.
    """
    filled_rows = [(index, row) for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled_rows:
        raise UserError("is empty")
    if not names:
        index, row = filled_rows[0]
        return Header(index, 0, len(row))
    candidates = (
        Header(index, count_matching_headers(row, names), sum(map(is_word, row)))
        for index, row in filled_rows
    )
    return max(candidates, key=lambda candidate: candidate.score)


def count_cells(row: Sequence[str]) -> int:
    """Count the cells of `row` up to the last one that is not empty."""
    return max((number for number, cell in enumerate(row, start=1) if cell.strip()), default=0)


def insert_header(grid: pd.DataFrame, column_names: Sequence[str]) -> pd.DataFrame:
    """Return the data rows of `grid`, with their index, below a first row of `column_names`."""
    rows, width = grid[: MAX_ROWS_ABOVE_HEADER + 1].to_numpy().tolist(), len(column_names)
    has_numbers = [any(map(has_numeric_prefix, row)) for row in rows]
    cell_counts = [
        count_cells(row) if is_data or not any(has_numbers) else 0
        for row, is_data in zip(rows, has_numbers, strict=True)
    ]
    if width not in cell_counts:
        raise UserError(
            f"`column_names` has {width} names, but the rows have {max(cell_counts)} cells"
        )
    start = cell_counts.index(width)
    while start and cell_counts[start - 1]:  # earlier data rows can end in empty cells
        start -= 1
    header = pd.DataFrame([list(column_names)], [-1], dtype=object)
    return pd.concat([header.reindex(columns=grid.columns, fill_value=""), grid[start:]])


def extract_table(grid: pd.DataFrame, header_index: int, source: str) -> Table:
    """Return the data rows of `grid` below the row `header_index`.

    Blank rows and columns, repeated headers and a row of units are dropped. Rows are indexed by
    `source`, which names the file and sheet, and by the number that a spreadsheet shows.
    """
    headers = [cell.strip() for cell in grid.iloc[header_index]]
    body = _drop_blank_and_header_rows(grid.iloc[header_index + 1 :], headers)
    warnings = []
    if len(body) > 1 and _is_units_row(*body.iloc[:2].to_numpy()):
        warnings.append(f"{Path(source).name}: took row {body.index[0] + 1} for a row of units.")
        body = body.iloc[1:]
    if body.empty:
        raise UserError("has no rows below its header")
    is_used = [
        bool(header) or (body.iloc[:, index] != "").any() for index, header in enumerate(headers)
    ]
    cells = body.set_axis(headers, axis="columns").loc[:, is_used]
    return Table(label_rows(cells, source, body.index + 1), warnings)


def _drop_blank_and_header_rows(body: pd.DataFrame, headers: Sequence[str]) -> pd.DataFrame:
    if not any(headers):
        return body
    # Screen by the first named column, because normalising every cell is slow.
    index, header = next((index, header.lower()) for index, header in enumerate(headers) if header)
    first_cells = body.iloc[:, index].astype("str").str.strip().str.lower()
    candidates = body[first_cells.isin(["", header, f"\ufeff{header}"])]
    normalised = candidates.map(normalise_header).to_numpy()
    is_blank = (normalised == "").all(axis=1)
    is_header = (normalised == list(map(normalise_header, headers))).all(axis=1)
    return body.drop(candidates.index[is_blank | is_header])


def _is_units_row(row: Sequence[str], next_row: Sequence[str]) -> bool:
    """Return whether `row` has no number, and words above two or more. One could be a typo."""
    is_above_number = np.array(list(map(has_numeric_prefix, next_row)))
    is_unit = [is_word(cell) or cell.strip() in ("-", "–") for cell in row]
    return not any(map(has_numeric_prefix, row)) and int((is_above_number & is_unit).sum()) > 1
