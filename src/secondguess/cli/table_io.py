"""The input and output of `predict` and `suggest`: a model and a table in, and CSV out."""

import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from secondguess.cli.options import FileOptions
from secondguess.core.csv_output import write_csv_chunks
from secondguess.core.errors import UserError
from secondguess.core.files import check_writable, write_atomically
from secondguess.datasets.notices import log_warnings
from secondguess.datasets.tables.array_cells import label_array_cells
from secondguess.datasets.tables.readers import read_file
from secondguess.datasets.tables.schema import Dialect, RequiredColumns
from secondguess.model.model import Model, load

NON_CSV_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".nc", ".zarr")


def check_output_path(output_path: Path | None, *input_paths: Path | None) -> None:
    """Raise `UserError` unless CSV can be written to `output_path` without changing an input.

    None stands for standard output, or for an optional input that is absent.
    """
    if output_path is None:
        return
    check_writable(output_path)
    if output_path.exists() and not output_path.is_file():
        raise UserError(
            f"--out {output_path} is not a regular file; name a CSV file, or omit --out"
        )
    for path in filter(Path.exists, filter(None, input_paths)):
        is_same_file = output_path.exists() and output_path.samefile(path)
        if is_same_file or output_path.resolve().is_relative_to(path.resolve()):
            raise UserError(f"--out {output_path} would change an input; choose another name")
    if output_path.suffix.lower() in NON_CSV_SUFFIXES:
        raise UserError(
            f"--out {output_path} would be CSV under another format's name; end it in .csv"
        )


def read_model_and_table(
    model_path: Path,
    table_path: Path,
    method_path: Path | None,
    file_options: FileOptions,
    backbone: str | None = None,
) -> tuple[Model, pd.DataFrame]:
    """Return the model and the table's cells, and log the warnings of both.

    `method_path` is the plugin file and `backbone` is FILE.py:name, if the model has them.
    """
    model = load(model_path, method_path, backbone=backbone)
    dialect = Dialect.parse(file_options.to_study_keys())
    cells, warnings = read_file(table_path, RequiredColumns.from_schema(model.schema, dialect))
    log_warnings([*warnings, *model.get_warnings()])
    return model, cells


def write_rows(chunks: Iterable[pd.DataFrame], output_path: Path | None) -> None:
    """Write `chunks` as one CSV table to `output_path`, or to standard output if it is None.

    Each array of an array input is replaced by its row number.
    """
    chunks = map(label_array_cells, chunks)
    if output_path:
        with write_atomically(output_path) as temporary_path:
            write_csv_chunks(chunks, temporary_path)
    else:
        write_csv_chunks(chunks, sys.stdout)
