"""A user's own tables."""

from pathlib import Path

import xarray as xr

from secondguess.datasets.tables.pipeline import parse_tables
from secondguess.datasets.tables.schema import TableSchema


class Settings(TableSchema):
    """The keys of `read_table`, and a label for simulated data."""

    simulated: bool = False
    """Label these data as simulated throughout the report."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Read `files` as one table, whose columns `settings` describes."""
    about = f"Read from {', '.join(file.name for file in files)}."
    observations = parse_tables(files, settings).observations
    return observations.assign_attrs(about=about, simulated=settings.simulated)
