"""Assertions about every store that a study writes."""

import inspect

import xarray as xr

SELECTORS = (xr.Dataset.sel, xr.Dataset.isel, xr.Dataset.reindex, xr.Dataset.interp)
RESERVED_NAMES = {name for method in SELECTORS for name in inspect.signature(method).parameters}
RESERVED_NAMES |= {*dir(xr.Dataset), *dir(xr.DataArray)}


def assert_described(dataset, origin=""):
    """Assert that all variables have `long_name` and `units`, and that no dimension is shadowed."""
    undescribed = [
        name
        for name, variable in dataset.variables.items()
        if not (variable.attrs.get("long_name") and variable.attrs.get("units"))
    ]
    assert not undescribed, f"{origin} lacks the descriptions of {undescribed}"
    assert not RESERVED_NAMES & set(dataset.dims), f"{origin} has the dimensions {dataset.dims}"


def assert_stores_described(directory):
    """Apply `assert_described` to every store below `directory`, as plain xarray opens it."""
    paths = sorted(directory.rglob("*.zarr"))
    assert paths
    for path in paths:
        assert_described(xr.open_zarr(path, chunks=None), path)
