"""Encode the input and target columns of a table as the arrays that models use.

A category becomes its code, a date becomes days since 1970-01-01, an array is flattened, and a
failed run becomes NaN.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Mask, convert_tensors
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.limits import check_limit
from secondguess.core.observations import get_schema, is_observations
from secondguess.core.schema import DATE_UNIT, Column, Schema
from secondguess.datasets.tables.array_cells import flatten_arrays, get_cell_shape, split_array
from secondguess.datasets.tables.columns import select_columns
from secondguess.datasets.tables.parsing import (
    check_cells,
    is_date_column,
    is_label_column,
    normalise_labels,
    parse_dates,
    parse_labels,
    parse_numbers,
)
from secondguess.datasets.tables.readers import read_file
from secondguess.datasets.tables.readers.arrays import convert_to_cells
from secondguess.datasets.tables.schema import Dialect, InputColumns, RequiredColumns, TableSchema
from secondguess.datasets.tables.table import Table

SENTINELS = [999, 999.9, 999.99, 999.25, 9999, 9999.9, 99999, 999999, 9.9e37, 9.91e37]
"""The magnitudes that data loggers write for a failed reading."""
MIN_SENTINEL_DISTANCE = 10  # times the range of the other values
MIN_DISTINCT_VALUES = 5  # that estimate this range
FAILED_HINT = " (if it marks a failed run, list it under `failed`)"
CATEGORICAL_HINT = " (an input of labels must be declared categorical)"


def infer_schema(cells: pd.DataFrame, settings: InputColumns) -> Schema:
    """Return the schema of `cells`, inferring the input types that `settings` does not declare."""
    inputs = [_infer_input_column(cells[name], settings) for name in settings.inputs]
    targets = [Column(name=name, unit=unit) for name, unit in settings.target_units.items()]
    return Schema.parse({"inputs": inputs, "targets": targets})


def read_inputs(data: Any, schema: Schema) -> Table:
    """Return the rows of `data` at which to predict, for a model with `schema`.

    `data` is observations, a path, a table in memory, or an array of shape (row, input) whose
    columns are in the order of `schema.inputs`, or of shape (row, *input_shape) for an array input.
    """
    data = convert_tensors(data)
    required = RequiredColumns.from_schema(schema, Dialect())
    warnings: list[str] = []
    if is_observations(data):
        cells = decode_inputs(data)
    elif isinstance(data, str | Path):
        cells, warnings = read_file(Path(data), required)
    elif isinstance(data, pd.DataFrame | xr.Dataset | Mapping) or np.asarray(data).dtype.names:
        cells = convert_to_cells(data, required)
    elif schema.input_shape:
        if np.shape(data)[1:] != schema.input_shape:
            expected = ", ".join(map(str, ["row", *schema.input_shape]))
            raise UserError(f"expected inputs of shape ({expected}), not {np.shape(data)}")
        cells = pd.DataFrame({schema.inputs[0].name: split_array(np.asarray(data))})
    else:
        names, shape = [column.name for column in schema.inputs], np.shape(data)
        if shape[1:] != (len(names),) and (len(shape), len(names)) != (1, 1):
            raise UserError(f"an array needs a column for each of {names}, not the shape {shape}")
        cells = convert_to_cells(pd.DataFrame(np.asarray(data), columns=names), required)
    if cells.empty:
        raise UserError("there are no rows to predict")
    return Table(cells, warnings)


def encode_inputs(cells: pd.DataFrame, inputs: Sequence[Column]) -> Floats:
    """Return the columns `inputs` of `cells` as an array of shape (row, input)."""
    cells = select_columns(cells, [column.name for column in inputs])
    return np.column_stack([_encode_input(cells[column.name], column) for column in inputs])


def decode_inputs(observations: xr.Dataset) -> pd.DataFrame:
    """Return the conditions of `observations` as a table, with categories as text."""
    schema = get_schema(observations)
    if schema.input_shape:
        arrays = observations["x"].values.reshape(-1, *schema.input_shape)
        return pd.DataFrame({schema.inputs[0].name: split_array(arrays)})
    columns = zip(schema.inputs, observations["x"].values.T, strict=True)
    return pd.DataFrame(
        {
            column.name: np.take(column.categories, x.astype(int)) if column.categories else x
            for column, x in columns
        }
    )


def encode_targets(cells: pd.DataFrame, table_schema: TableSchema) -> tuple[Floats, list[str]]:
    """Return the targets in `cells`, and a warning for each sentinel value among them.

    The array has the shape (row, repeat within the row, target), and NaN for each failed run.
    """
    repeat_count = max(map(len, table_schema.targets.values()))
    y = np.full((len(cells), repeat_count, len(table_schema.targets)), np.nan)
    warnings = []
    for target_index, (target, columns) in enumerate(table_schema.targets.items()):
        values = y[..., target_index]  # a view
        for repeat_index, column in enumerate(columns):
            values[:, repeat_index] = parse_numbers(cells[column], FAILED_HINT, table_schema.failed)
        if np.isnan(values).all():
            raise UserError(f"the target {target!r} has no values")
        is_sentinel = _find_sentinels(values)
        warnings += [
            f"Took {value:g} in {target} for the mark of a failed run, {count} time(s)."
            for value, count in zip(
                *np.unique(values[is_sentinel], return_counts=True), strict=True
            )
        ]
        values[is_sentinel] = np.nan
    return y, warnings


def _infer_input_column(cells: pd.Series, settings: InputColumns) -> Column:
    name = str(cells.name)
    if shape := get_cell_shape(cells):
        if name in [*settings.categorical, *settings.log, *settings.tolerance]:
            raise UserError(
                f"the input {name!r} is an array, and takes no `categorical`, `log` or `tolerance`"
            )
        if 0 in shape:
            raise UserError(f"the input {name!r} holds empty arrays, of shape {shape}")
        return Column(name=name, unit=settings.units.get(name, ""), shape=shape)
    if name not in settings.categorical and is_date_column(cells):
        if name in settings.log:
            raise UserError(f"the input {name!r} holds dates, so it cannot be listed in `log`")
        return Column(name=name, unit=DATE_UNIT)
    is_categorical = name in settings.categorical or is_label_column(cells)
    if is_categorical and name in [*settings.log, *settings.tolerance]:
        raise UserError(f"the input {name!r} is categorical, so it takes no log and no tolerance")
    categories = tuple(sorted(parse_labels(cells).unique())) if is_categorical else ()
    with add_error_context(f"the input {name!r}"):
        check_limit("categories", len(categories))
    unit = settings.units.get(name, "")
    return Column(name=name, unit=unit, log=name in settings.log, categories=categories)


def _encode_input(cells: pd.Series, column: Column) -> Floats:
    if column.shape:
        return flatten_arrays(cells, column.shape)
    if column.categories:
        categories = normalise_labels(pd.Series(column.categories))
        code_by_label = {label: code for code, label in enumerate(categories)}
        indices, labels = parse_labels(cells).factorize()
        codes = labels.map(code_by_label).to_numpy(float)[indices]
        choices = ", ".join(map(repr, column.categories[:20]))
        reason = f"the model has not seen this category; it knows {choices}"
        check_cells(cells, np.isnan(codes), reason)
        return codes
    if column.is_date and cells.dtype.kind != "f":  # `decode_inputs` returns dates as floats
        return parse_dates(cells)
    values = parse_numbers(cells, CATEGORICAL_HINT)
    check_cells(cells, np.isnan(values), "an input needs a value")
    if column.log:
        check_cells(cells, values <= 0, "a log-scaled input must be positive")
    return values


def _find_sentinels(y: Floats) -> Mask:
    """Mark the `SENTINELS` in `y` that are far from all other values, or the only negative ones."""
    is_candidate: Mask = np.isin(np.abs(y), SENTINELS)
    others = y[~is_candidate & ~np.isnan(y)]
    if not is_candidate.any() or len(np.unique(others)) < MIN_DISTINCT_VALUES:
        return np.zeros_like(is_candidate)
    distance = np.abs(y - y.clip(others.min(), others.max()))
    is_distant = distance > MIN_SENTINEL_DISTANCE * np.ptp(others)
    return is_candidate & (is_distant | ((y < 0) & (others.min() >= 0)))
