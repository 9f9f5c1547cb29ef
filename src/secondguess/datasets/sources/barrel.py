"""3D-printed crossed barrels, crushed in a testing machine."""

from pathlib import Path

import xarray as xr

from secondguess.core.settings import BaseSettings
from secondguess.datasets.tables.pipeline import read_observations

Settings = BaseSettings

ABOUT = (
    "Toughness of 3D-printed crossed barrels, by number of struts n, twist theta, radius r and "
    "thickness t; every design was printed three times. Data: Gongora et al., Sci. Adv. 6(15), "
    "2020; Liang et al., npj Comput. Mater. 7, 188, 2021; MIT licence (BSD-2-Clause according to "
    "its README)."
)


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Read the three measurements of each design from `files`."""
    return read_observations(
        files,
        inputs=["n", "theta", "r", "t"],
        targets=["toughness"],
        units={"theta": "°", "r": "mm", "t": "mm", "toughness": "J"},
    ).assign_attrs(about=ABOUT, along="theta")
