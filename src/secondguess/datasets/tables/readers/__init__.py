"""Read a file of any supported format, or a table in memory, as unparsed cells.

Each format has a module: `text` (with `aligned`), `workbooks` and `arrays` (with `conventions`).
Text files and sheets share `grids`, which locates the table among their rows, and `notation`,
which normalises their numbers.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from secondguess.core.errors import UserError, add_error_context
from secondguess.datasets.tables.columns import find_column_indices
from secondguess.datasets.tables.readers.arrays import (
    ARRAY_SUFFIXES,
    convert_to_cells,
    read_array_file,
)
from secondguess.datasets.tables.readers.text import read_text_file
from secondguess.datasets.tables.readers.workbooks import WORKBOOK_SUFFIXES, read_workbook
from secondguess.datasets.tables.schema import RequiredColumns
from secondguess.datasets.tables.table import Table, label_rows


def read_file(path: Path, required: RequiredColumns) -> Table:
    """Read the single table at `path`, which must have the `required` columns.

    The other columns are included, and all keep the file's headers.
    """
    tables = _read_path(path, required)
    if len(tables) > 1:
        raise UserError(f"{path}: one sheet at a time can be read here")
    return tables[0]


def read_parts(
    sources: Sequence[Any], required: RequiredColumns
) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the cells of each file, sheet or table in memory in `sources`, and all warnings."""
    if not sources:
        raise UserError("no table was given")
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    for index, path in enumerate(paths):
        if path.resolve() in map(Path.resolve, paths[:index]):
            raise UserError(f"{path}: is given twice, so its copies would count as repeats")

    parts, warnings = [], []
    for number, source in enumerate(sources, start=1):
        if isinstance(source, str | Path):
            for table in _read_path(Path(source), required):
                parts.append(table.cells)
                warnings += table.warnings
        else:
            cells = convert_to_cells(source, required)
            if len(sources) > 1:
                cells = label_rows(cells, f"table {number}", cells.index.to_flat_index())
            parts.append(cells)
    return parts, warnings


def _read_path(path: Path, required: RequiredColumns) -> list[Table]:
    """Choose the reader by suffix. Only a workbook can hold more than one table."""
    suffix = path.suffix.lower()
    with add_error_context(path):
        if not path.exists():
            raise UserError("no such file")
        if suffix in WORKBOOK_SUFFIXES:
            tables = read_workbook(path, required)
        elif suffix in ARRAY_SUFFIXES or path.is_dir():
            tables = [read_array_file(path, required)]
        else:
            tables = [read_text_file(path, required)]
        for table in tables:
            find_column_indices(table.cells.columns, required.names)  # raises if one is missing
    return tables
