"""The provenance of every store and model: its format version, and the software that wrote it."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from secondguess.core.errors import UserError

__version__ = "0.1.0"  # here, so that code run without installing it knows it too
FORMAT_VERSION = 2


@cache
def get_provenance() -> dict[str, Any]:
    """Return the `format_version` and package `versions` to save with an output."""
    packages = ("torch", "numpy", "scipy", "xarray", "zarr", "dask")
    versions = {"python": platform.python_version(), "secondguess": __version__}
    versions |= {name: version(name) for name in packages}
    return {"format_version": FORMAT_VERSION, "versions": versions}


def check_format_version(record: Mapping[str, Any]) -> None:
    """Raise `UserError` unless this release can read an output with the provenance `record`."""
    format_version = record.get("format_version")
    if not isinstance(format_version, int) or format_version < 1:
        raise UserError("was not written by secondguess")
    if format_version > FORMAT_VERSION:
        raise UserError(f"has format version {format_version}; upgrade secondguess to read it")
