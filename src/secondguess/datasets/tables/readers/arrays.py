"""Read tables whose columns are typed arrays: Parquet, NetCDF, zarr, and objects in memory."""

import math
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import H5netcdfBackendEntrypoint

from secondguess.core.dependencies import require_package
from secondguess.core.errors import UserError
from secondguess.core.limits import check_limit, check_table_size
from secondguess.datasets.tables.array_cells import split_array
from secondguess.datasets.tables.columns import count_matching_headers, find_column_indices
from secondguess.datasets.tables.readers.conventions import decode_values, is_packed
from secondguess.datasets.tables.schema import RequiredColumns
from secondguess.datasets.tables.table import Table, label_rows

PARQUET_SUFFIXES = (".parquet", ".pq")
ARRAY_SUFFIXES = (*PARQUET_SUFFIXES, ".nc", ".nc4", ".cdf", ".netcdf", ".zarr")
ZARR_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
NO_DECODING: dict[str, Any] = dict.fromkeys(
    ["mask_and_scale", "decode_times", "decode_timedelta", "create_default_indexes"], False
)
"""Only the required variables are decoded, so that no other can make a file unreadable."""


def read_array_file(path: Path, required: RequiredColumns) -> Table:
    """Read the Parquet file or directory, NetCDF file or zarr store at `path`.

    Rows are numbered from 1. NetCDF and zarr yield only the `required` columns.
    """
    try:
        data, warnings = _read_parquet(path) if _is_parquet(path) else _read_grid(path, required)
        cells = convert_to_cells(data, required)
    except UserError:
        raise
    except (ValueError, OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"is damaged, or not Parquet, NetCDF or zarr: {cause}") from None
    if cells.empty:
        raise UserError("has no rows")
    return Table(label_rows(cells, str(path), range(1, len(cells) + 1)), warnings)


def convert_to_cells(data: Any, required: RequiredColumns) -> pd.DataFrame:
    """Convert a pandas or xarray object, a mapping or a structured array to a DataFrame.

    The index of `data` becomes columns if it holds one of the `required` columns.
    """
    if isinstance(data, xr.DataArray | xr.Dataset):
        data = _flatten_variables(_select_variables(data, required), required)
    elif isinstance(data, Mapping | pd.Series) or getattr(data, "dtype", np.dtype(int)).names:
        try:
            data = pd.DataFrame(_split_arrays(data) if isinstance(data, Mapping) else data)
        except ValueError as error:
            raise UserError(f"the columns do not make a table: {error}") from None
    elif not isinstance(data, pd.DataFrame):
        raise UserError(f"a {type(data).__name__} has no named columns; give a DataFrame")
    indexed = [name for name in required.names if count_matching_headers(data.index.names, [name])]
    is_index_required = count_matching_headers(data.columns, indexed) < len(indexed)
    cells = data.reset_index() if is_index_required else data
    # Widen through text, because the float32 nearest to 0.1 is not the float64 nearest to it.
    narrow_columns = cells.select_dtypes("float32").columns
    cells = cells.astype(dict.fromkeys(narrow_columns, str))
    return cells.astype(dict.fromkeys(narrow_columns, float))


def _split_arrays(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return `columns` with each (row, …) array of two or more dimensions as array cells."""
    return {
        name: split_array(values) if isinstance(values, np.ndarray) and values.ndim > 1 else values
        for name, values in columns.items()
    }


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    is_zarr = any((path / name).exists() for name in ZARR_METADATA_FILES)
    return not is_zarr and any(path.rglob("*.parquet"))


def _read_parquet(path: Path) -> Table:
    import pyarrow.dataset  # slow to import

    # Partition keys become integers or text. pandas.read_parquet would make them categorical.
    dataset = pyarrow.dataset.dataset(path, partitioning="hive")
    check_table_size(dataset.count_rows(), len(dataset.schema))
    return Table(dataset.to_table().to_pandas(), [])


def _read_grid(path: Path, required: RequiredColumns) -> Table:
    """Read and decode the `required` variables of a NetCDF file or a zarr store."""
    is_netcdf = not path.is_dir()
    variables, warnings = {}, []
    with _open_netcdf(path) if is_netcdf else _open_zarr(path) as dataset:
        for name, array in _select_variables(dataset, required).items():
            variables[name], variable_warnings = _decode_variable(name, array, is_netcdf)
            warnings += variable_warnings
    return Table(_flatten_variables(variables, required), warnings)


def _open_netcdf(path: Path) -> xr.Dataset:
    if H5netcdfBackendEntrypoint().guess_can_open(path):
        require_package("h5py", "a NetCDF-4 file")
    return xr.open_dataset(path, **NO_DECODING)


def _open_zarr(path: Path) -> xr.Dataset:
    from secondguess.core.stores import open_foreign_group  # zarr is slow to import

    group = open_foreign_group(path)
    dataset = xr.open_dataset(path, engine="zarr", consolidated=False, **NO_DECODING)
    # In format 2, xarray stores `_FillValue` as zarr's `fill_value`, whose default is 0. So a 0
    # marks missing values only in packed data, which a writer of the conventions produced.
    for name, array in group.arrays() if group.metadata.zarr_format == 2 else []:
        attributes = dataset.variables[name].attrs
        if "_FillValue" in array.attrs:
            attributes["_FillValue"] = array.attrs["_FillValue"]
        elif not array.fill_value and not is_packed(attributes):
            attributes.pop("_FillValue", None)
    return dataset


def _decode_variable(
    name: str, array: xr.DataArray, is_netcdf: bool
) -> tuple[xr.DataArray, list[str]]:
    """Return `array` with its missing values, packing and dates decoded, and any warnings."""
    values, warnings = decode_values(name, array.values, array.attrs, is_netcdf)
    variable = xr.Variable(array.dims, values, array.attrs)
    try:
        variable = xr.coders.CFDatetimeCoder(use_cftime=False).decode(variable).load()
    except (ValueError, OverflowError):
        warnings.append(f"Read {name!r} as numbers of {array.attrs['units']}: not Gregorian dates.")
    return xr.DataArray(variable), warnings


def _select_variables(
    data: xr.DataArray | xr.Dataset, required: RequiredColumns
) -> dict[str, xr.DataArray]:
    """Return the `required` variables, after checking that their grid is a valid table."""
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or (required.measured or ["y"])[0])
    names = list(dict.fromkeys([*data.variables, *data.dims]))
    indices = find_column_indices(names, required.names)
    variables = {name: data[names[index]] for name, index in indices.items()}
    dims = {dim for row_dims in _find_row_dims(variables, required).values() for dim in row_dims}
    for name in required.measured:
        if missing_dims := sorted(map(str, dims - set(variables[name].dims))):
            raise UserError(
                f"{name!r} does not vary along {missing_dims[0]!r}, so its values would be copied "
                "and count as repeats; read it separately from the variables that do. An array "
                "input must be the only input"
            )
    check_table_size(math.prod(data.sizes[dim] for dim in dims), len(variables))
    check_limit("cells", sum(array.size for array in variables.values()))
    return variables


def _find_row_dims(
    variables: dict[str, xr.DataArray], required: RequiredColumns
) -> dict[str, tuple[Hashable, ...]]:
    """Return the dimensions of each variable that span the rows. The others span an array input."""
    row_dims = {name: array.dims for name, array in variables.items()}
    for name, rank in required.array_ranks.items():
        row_dims[name] = row_dims[name][:-rank]
    if len(required.inputs) == 1 and required.measured:
        (name,) = required.inputs
        target_dims = {dim for target in required.measured for dim in row_dims[target]}
        shared_dims = tuple(dim for dim in row_dims[name] if dim in target_dims)
        if shared_dims != row_dims[name][: len(shared_dims)]:
            raise UserError(
                f"the array input {name!r} has the dimensions {row_dims[name]}; transpose it, so "
                f"that it begins with those that it shares with the targets, {shared_dims}"
            )
        row_dims[name] = shared_dims or row_dims[name]
    return row_dims


def _collapse_to_cells(array: xr.DataArray, row_dims: tuple[Hashable, ...]) -> xr.DataArray:
    """Return `array` with only its leading `row_dims`, and the other dimensions in its cells."""
    if row_dims == array.dims:
        return array
    cells = split_array(array.values.reshape(-1, *array.shape[len(row_dims) :]))
    return xr.DataArray(cells.reshape(array.shape[: len(row_dims)]), dims=row_dims)


def _flatten_variables(
    variables: dict[str, xr.DataArray], required: RequiredColumns
) -> pd.DataFrame:
    """Return a table with a row for each point of the grid that `variables` span."""
    arrays = map(
        _collapse_to_cells, variables.values(), _find_row_dims(variables, required).values()
    )
    columns = {}
    for name, array in zip(variables, xr.broadcast(*arrays), strict=True):
        values = array.values.ravel()
        columns[name] = np.char.decode(values) if values.dtype.kind == "S" else values
    return pd.DataFrame(columns)
