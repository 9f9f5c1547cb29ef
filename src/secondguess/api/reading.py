"""Read observations from files, DataFrames, arrays or xarray objects."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import convert_tensors
from secondguess.core.errors import UserError
from secondguess.core.observations import is_observations
from secondguess.datasets.notices import log_notices
from secondguess.datasets.tables.array_cells import split_array
from secondguess.datasets.tables.pipeline import ParsedTable, parse_tables
from secondguess.datasets.tables.schema import TableSchema

TABLE_TYPES = (str, Path, pd.DataFrame, xr.Dataset, dict)
KEYS_WITH_VALUES = ("group", "identifier", "order", "batch")
"""Together with `y`, each of these keys can hold a column's values instead of its name."""
KEYS_WITH_SEVERAL_COLUMNS = ("group", "batch")


def read_table(files: Any, y: Any = None, **keys: Any) -> xr.Dataset:
    """Read measurements as observations, in which rows with equal inputs are repeats.

    Args:
        files: A path, a DataFrame, an xarray object or a dict of columns, or a list of those,
            which are read as one table. With `y`, the inputs, of shape (row,) or (row, input);
            or with more dimensions one array input, such as (row, channel, time).
        y: The targets, of shape (row,), (row, target) or (row, repeat, target).
        **keys: The keys of the source `table`. Without `y`, `inputs` and `targets` are required.

    Returns:
        The observations. Warnings about the data, such as rows that were left out, are logged
        and kept in the attribute `notices`.

    Raises:
        UserError: A file, a cell or a key is invalid. The message names it.
    """
    return parse_data(files, y, keys).observations


def parse_data(data: Any, y: Any, keys: dict[str, Any]) -> ParsedTable:
    """Read `data`, `y` and `keys` as `read_table` does, and keep each measurement's row index."""
    data, y, keys = convert_tensors((data, y, keys))
    if is_observations(data):
        if keys or y is not None:
            raise UserError("these are observations already, so their columns cannot be chosen")
        return ParsedTable.from_observations(data)
    if y is not None:
        data, keys = _join_arrays(data, y, keys)
    elif isinstance(data, np.ndarray) and not data.dtype.names:
        raise UserError("an array has no column names; pass the inputs first and the targets as y")
    is_table_list = isinstance(data, list | tuple) and all(
        isinstance(item, TABLE_TYPES) for item in data
    )
    parsed = parse_tables(data if is_table_list else [data], TableSchema.parse(keys))
    log_notices(parsed.observations)
    return parsed


def find_unused_names(names: Sequence[str], used_names: Container[str]) -> list[str]:
    """Append underscores to all `names` until none of them is in `used_names`."""
    while any(name in used_names for name in names):
        names = [f"{name}_" for name in names]
    return list(names)


def _join_arrays(x: Any, y: Any, keys: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Join `x` and `y` by row position, and return that table with the keys that describe it."""
    inputs = _label_columns(x, "x", keys.get("inputs"))
    y_by_repeat = list(np.moveaxis(np.asarray(y), 1, 0)) if np.ndim(y) == 3 else [y]
    repeats = [_label_columns(values, "y", keys.get("targets")) for values in y_by_repeat]
    if len(inputs) != len(repeats[0]):
        raise UserError(f"there are {len(inputs)} rows of inputs and {len(repeats[0])} of targets")
    targets = {name: [name] for name in repeats[0]}
    if len(repeats) > 1:
        suffixes = [f"[{index}]" for index in range(len(repeats))]
        targets = {name: [name + suffix for suffix in suffixes] for name in targets}
        repeats = list(map(pd.DataFrame.add_suffix, repeats, suffixes))

    table = pd.concat([inputs, *repeats], axis="columns")
    keys = {"inputs": list(inputs)} | keys | {"targets": targets}
    for key in KEYS_WITH_VALUES:
        if _holds_values(key, keys.get(key), table):
            if len(keys[key]) != len(table):
                raise UserError(f"there are {len(table)} rows and {len(keys[key])} of `{key}`")
            (name,) = find_unused_names([f"{key}s"], [*table, *targets])
            table[name], keys[key] = np.asarray(keys[key]), name
    return table, keys


def _holds_values(key: str, value: Any, table: pd.DataFrame) -> bool:
    """Return whether the `value` of `key` is an array, rather than the names of columns."""
    if not np.ndim(value):
        return False
    if key not in KEYS_WITH_SEVERAL_COLUMNS or len(value) == len(table):
        return True
    return not (len(value) and all(isinstance(name, str) and name in table for name in value))


def _label_columns(values: Any, argument: str, names: Any) -> pd.DataFrame:
    """Convert the argument "x" or "y" to a table. Unnamed columns take `names`, or x0, x1, …."""
    if argument == "x" and np.ndim(values) > 2:
        return _label_columns(split_array(np.asarray(values)), argument, names or argument)
    if np.ndim(values) not in (1, 2):
        raise UserError(f"{argument} must have a row for each measurement, not {np.shape(values)}")
    is_pandas = isinstance(values, pd.DataFrame | pd.Series)
    table = pd.DataFrame(values if is_pandas else np.asarray(values)).reset_index(drop=True)
    if all(isinstance(name, str) for name in table):
        return table
    column_count = table.shape[1]
    default_names = [f"{argument}{index}" for index in range(column_count)]
    if default_names == ["y0"]:
        default_names = ["y"]
    names = [names] if isinstance(names, str) else list(names or default_names)
    if len(names) != column_count:
        raise UserError(
            f"{argument} has {column_count} column(s), and {len(names)} name(s) were given"
        )
    return table.set_axis(names, axis="columns")
