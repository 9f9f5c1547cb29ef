"""The strength of mortar and concrete as they cure."""

from pathlib import Path

import xarray as xr

from secondguess.core.observations import select_conditions
from secondguess.core.settings import BaseSettings
from secondguess.datasets.tables.pipeline import read_observations

Settings = BaseSettings

ABOUT = (
    "Compressive strength of mortar and concrete, by mix and age; three specimens each. All ages "
    "of a mix stay on one side of a split. Excluded: 80 rows with no strength, and 2 whose three "
    "strengths are 0 and stand for one measurement. Data: Baten, Iqbal, Ament, Kusuma and Garg "
    "2026, arXiv:2603.21525, MIT licence."
)
INPUTS = [
    "Mortar or Concrete",
    "Material Source",
    "Cement (kg/m3)",
    "Fly Ash (kg/m3)",
    "Slag (kg/m3)",
    "Water (kg/m3)",
    "w/b",
    "HRWR (kg/m3)",
    "VMA (oz/cwt)",
    "AE (oz/cwt)",
    "Fine Aggregate (kg/m3)",
    "Coarse Aggregates (kg/m3)",
    "Temp (C)",
    "Time",
]


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Read the strengths from `files`, without the conditions that have a strength of 0."""
    observations = read_observations(
        files,
        inputs=INPUTS,
        targets={"strength": [f"Strength{specimen} (psi)" for specimen in (1, 2, 3)]},
        group="Mix Name",
        categorical=["Material Source"],
        log=["Time"],
        units={"Time": "days", "strength": "psi"},
    )
    is_zero = observations["y"].sel(target="strength") == 0
    is_valid = ~observations["condition"].isin(observations["condition_of"][is_zero]).values
    return select_conditions(observations, is_valid).assign_attrs(about=ABOUT, along="Time")
