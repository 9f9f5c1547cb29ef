"""Read text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from bs4.dammit import UnicodeDammit

from secondguess.core.errors import UserError
from secondguess.core.limits import LIMITS, check_limit, check_table_size
from secondguess.datasets.tables.columns import find_column_indices
from secondguess.datasets.tables.parsing import has_number
from secondguess.datasets.tables.readers.aligned import (
    convert_body_to_tabs,
    convert_headerless_to_tabs,
    convert_to_tabs,
    find_aligned_header,
    has_spaced_body,
)
from secondguess.datasets.tables.readers.grids import (
    MAX_ROWS_ABOVE_HEADER,
    count_cells,
    extract_table,
    find_header,
    insert_header,
)
from secondguess.datasets.tables.readers.notation import normalise_notation
from secondguess.datasets.tables.schema import RequiredColumns
from secondguess.datasets.tables.table import Table

SEPARATORS = ";\t,|"  # the comma loses a tie, as in a single column of decimal commas
EXTRA_COLUMN_COUNT = 4  # for trailing separators at the end of a row


class _DelimitedText(NamedTuple):
    text: str
    """The file's content, with tabs if spaces separated its cells."""
    separator: str
    header_index: int


def read_text_file(path: Path, required: RequiredColumns) -> Table:
    """Read the text file at `path`, detecting its separator and header from `required`."""
    text = _decode_file(path, required.dialect.encoding)
    column_names = required.dialect.column_names
    if column_names:
        text, separator, header_index = _detect_separator(text, len(column_names))
    else:
        text, separator, header_index = _detect_separator_and_header(text, required.names)
    first_rows = _split_first_rows(text, separator)
    width, max_width = len(column_names or first_rows[header_index]), max(map(len, first_rows))

    line_count = max(text.count("\n"), text.count("\r"))
    check_table_size(line_count - header_index - 1, max_width)
    grid = _split_all_rows(text, separator, max_width + EXTRA_COLUMN_COUNT)
    if column_names:
        grid = insert_header(grid, column_names)
    _check_row_widths(grid.iloc[header_index:], width, separator)

    cells, warnings = extract_table(grid.iloc[:, :width], header_index, str(path))
    for index in find_column_indices(cells.columns, required.names).values():
        cells.isetitem(index, cells.iloc[:, index].astype("str").array)  # once, not at every use
    has_semicolons = separator == ";" and width > 1
    return Table(normalise_notation(cells, required, has_semicolons), warnings)


def _decode_file(path: Path, encoding: str | None) -> str:
    _check_file_size(path)
    encodings = [encoding] if encoding else ["utf-8", "cp1252"]
    text = UnicodeDammit(path.read_bytes(), user_encodings=encodings).unicode_markup or ""
    if "\0" in text:
        raise UserError("is not text in a known encoding; set `encoding`, or save it as CSV UTF-8")
    return text


def _check_file_size(path: Path) -> None:
    """Check the limits on bytes and rows, without loading the file into memory."""
    check_limit("bytes", path.stat().st_size)
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as stream:
            blocks = iter(partial(stream.read, 2**22), b"")
            line_count = sum(block.count(b"\n") for block in blocks)
        if line_count > LIMITS["rows"] + MAX_ROWS_ABOVE_HEADER:
            check_limit("rows", line_count - 1)


def _detect_separator_and_header(text: str, names: Sequence[str]) -> _DelimitedText:
    """Choose the separator and the header row that match the most `names`."""
    first_rows = {separator: _split_first_rows(text, separator) for separator in SEPARATORS}
    headers = {separator: find_header(rows, names) for separator, rows in first_rows.items()}
    separator = max(headers, key=lambda candidate: headers[candidate].score)
    header = headers[separator]
    if header.match_count == len(names):
        header_cells = first_rows[separator][header.row_index]
        if has_spaced_body(text, header.row_index, separator, len(header_cells)):
            text, separator = convert_body_to_tabs(text, header.row_index, header_cells), "\t"
        return _DelimitedText(text, separator, header.row_index)
    aligned_header = find_aligned_header(text, names)
    if aligned_header.match_count > header.match_count:
        text = convert_to_tabs(text, aligned_header)
        return _DelimitedText(text, "\t", aligned_header.line_index)
    if header.match_count:
        return _DelimitedText(text, separator, header.row_index)

    # No row has any name, so the error should quote the first row that is as wide as the data.
    separator = max(SEPARATORS, key=lambda candidate: sum(map(has_number, first_rows[candidate])))
    rows = first_rows[separator]
    width = max(map(len, filter(has_number, rows)), default=1)
    header_index = next(index for index, row in enumerate(rows) if len(row) >= width)
    return _DelimitedText(text, separator, header_index)


def _detect_separator(text: str, width: int) -> _DelimitedText:
    """Choose the separator that gives the most rows of `width` cells, and then the most numbers."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = _split_first_rows(text, separator)
        return sum(count_cells(row) == width for row in rows), sum(map(has_number, rows))

    separator = max(SEPARATORS + " ", key=score_separator)
    if separator == " ":
        return _DelimitedText(convert_headerless_to_tabs(text, width), "\t", 0)
    return _DelimitedText(text, separator, 0)


def _split_first_rows(text: str, separator: str) -> list[list[str]]:
    """Return the cells of the rows that can be the header."""
    lines = io.StringIO(text[: csv.field_size_limit()], newline="")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return list(islice(rows, MAX_ROWS_ABOVE_HEADER + 1))


def _split_all_rows(text: str, separator: str, width: int) -> pd.DataFrame:
    """Return a grid of strings, in which every row is padded to `width` cells."""
    try:
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise UserError(f"{cause}; look there for a stray quote or separator") from None


def _check_row_widths(grid: pd.DataFrame, width: int, separator: str) -> None:
    is_too_wide = (grid.iloc[:, width:].to_numpy() != "").any(axis=1)
    if is_too_wide.any():
        index = is_too_wide.argmax()
        line = separator.join(grid.iloc[index]).rstrip(separator)
        raise UserError(
            f"row {grid.index[index] + 1} has more cells than the header's {width}: "
            f"{line[:80]!r}. A cell that holds {separator!r} needs quotes"
        )
