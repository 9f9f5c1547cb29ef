"""A cross-flow turbine in a towing tank."""

from pathlib import Path

import xarray as xr

from secondguess.core.settings import BaseSettings
from secondguess.datasets.tables.pipeline import read_observations

Settings = BaseSettings

ABOUT = (
    "Power and drag coefficients of a cross-flow turbine, by tow speed and tip-speed ratio; every "
    "sweep was run twice. Data: Bachant, Wosnik, Gunawan and Neary 2016, "
    "doi:10.6084/m9.figshare.1373899, CC BY 4.0."
)


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Read the runs from `files`, each of which is one sweep and one batch."""
    return read_observations(
        files,
        inputs=["tow_speed_nom", "tsr_nom"],
        targets=["mean_cp", "mean_cd"],
        order="run",
        batch="file",
        units={"tow_speed_nom": "m/s", "tsr_nom": "–", "mean_cp": "–", "mean_cd": "–"},
    ).assign_attrs(about=ABOUT, along="tsr_nom")
