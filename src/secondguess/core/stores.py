"""Labelled datasets on disk, as zarr stores that plain `xarray.open_zarr` reads."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
import zarr

from secondguess.core.errors import UserError, add_error_context
from secondguess.core.files import write_atomically
from secondguess.core.provenance import check_format_version, get_provenance
from secondguess.core.variables import Description, describe_variables

CHECKSUMS = ".checksums"
_REMEDY = "delete the store and run again"


def write_store(
    dataset: xr.Dataset,
    path: Path,
    encoding: Mapping[str, Any] | None = None,
    descriptions: Mapping[str, Description] | None = None,
) -> None:
    """Write `dataset` atomically to `path`, with provenance, checksums and xarray's `encoding`.

    The variables in `descriptions` or in `core.variables` get their `long_name` and `units`.
    """
    # Format 2 specifies string labels and consolidated metadata; format 3 does not yet. With that
    # metadata, readers need not list the directory, which also holds Snakemake's time stamp.
    # Empty chunks are written too, so that a missing one always indicates corruption.
    dataset = describe_variables(dataset, descriptions=descriptions)
    dataset = dataset.drop_encoding().assign_attrs(get_provenance())
    with write_atomically(path) as store:
        dataset.to_zarr(
            store, encoding=encoding, zarr_format=2, consolidated=True, write_empty_chunks=True
        )
        checksums = {
            file.relative_to(store).as_posix(): zlib.crc32(file.read_bytes())
            for file in [store / ".zmetadata", *sorted(store.glob("*/[!.]*"))]
        }
        (store / CHECKSUMS).write_text(json.dumps(checksums))


def open_store(path: Path, *, use_dask: bool = True) -> xr.Dataset:
    """Open the store that `write_store` wrote at `path`, lazily and in the current format.

    Without `use_dask`, a store that is then loaded whole is read faster.

    Raises:
        UserError: If the format is too new, or a chunk is missing or corrupt. zarr itself would
            silently read a missing chunk as fill values.
    """
    with add_error_context(path):
        try:
            _verify_checksums(path)
            group = zarr.open_consolidated(path, mode="r", zarr_format=2)
        except UserError:
            raise
        except (ValueError, FileNotFoundError) as error:
            raise UserError(f"is damaged, or not a store ({error}); {_REMEDY}") from None
        check_format_version(group.attrs)
        _reject_pickled_arrays(group)
        if not (path / CHECKSUMS).exists():
            for name, array in group.arrays():
                if array.nchunks_initialized != array.nchunks:
                    raise UserError(f"a chunk of {name!r} is missing; {_REMEDY}")
    chunks: dict[str, int] | None = {} if use_dask else None
    dataset = xr.open_zarr(path.absolute(), chunks=chunks, zarr_format=2, consolidated=True)
    if "method" in dataset.dims:  # format version 1; the name is a keyword of `Dataset.sel`
        return dataset.rename(method="method_name")
    return dataset


def open_foreign_group(path: Path) -> zarr.Group:
    """Open another program's zarr store at `path`, if xarray can read it safely.

    Missing chunks are accepted, because its writer may omit those that equal the fill value.
    """
    _verify_checksums(path)
    group = zarr.open(path, mode="r", use_consolidated=False)
    if isinstance(group, zarr.Array):
        raise UserError("is a single zarr array; a table is a group with an array for each column")
    _reject_pickled_arrays(group)
    for name, array in group.arrays():
        metadata = array.metadata.to_dict() | dict(array.attrs)
        key = "_ARRAY_DIMENSIONS" if array.metadata.zarr_format == 2 else "dimension_names"
        dimensions = metadata.get(key, [])
        if not isinstance(dimensions, list | tuple) or sum(map(bool, dimensions)) != array.ndim:
            raise UserError(
                f"the array {name!r} has no dimension names, which align the columns; set its "
                f"`{key}`, or write the store with xarray"
            )
    return group


def convert_to_dataset(table: pd.DataFrame, **attrs: str) -> xr.Dataset:
    """Return `table` as a storable dataset with `attrs`, recording the order of its columns."""
    columns = {name: ("row", cells.to_numpy()) for name, cells in table.items()}
    return xr.Dataset(columns, attrs={"columns": list(table), **attrs})


def convert_to_dataframe(dataset: xr.Dataset) -> pd.DataFrame:
    """Return the table from which `convert_to_dataset` made `dataset`."""
    return pd.DataFrame({name: dataset[name].values for name in dataset.attrs["columns"]})


def _verify_checksums(path: Path) -> None:
    if not (path / CHECKSUMS).exists():
        return
    names = {file.relative_to(path).as_posix() for file in [*path.glob("*"), *path.glob("*/*")]}
    for name, checksum in json.loads((path / CHECKSUMS).read_bytes()).items():
        subject = f"a chunk of {name.partition('/')[0]!r}" if "/" in name else "its description"
        if name not in names:
            raise UserError(f"{subject} is missing; {_REMEDY}")
        if zlib.crc32((path / name).read_bytes()) != checksum:
            raise UserError(f"{subject} is damaged; {_REMEDY}")


def _reject_pickled_arrays(group: zarr.Group) -> None:
    for name, array in group.arrays():
        codecs = [*array.filters, *array.compressors]
        if any("pickle" in repr(codec).lower() for codec in codecs):
            raise UserError(f"{name!r} is pickled, and reading it could run any code")
