"""Monthly sea-surface temperature near the equator: from nine cells, next month's at the centre."""

from pathlib import Path

import xarray as xr

from secondguess.core.arrays import Floats
from secondguess.core.dependencies import require_package
from secondguess.core.schema import Column
from secondguess.datasets.fields import FieldSettings, build_training_observations

Settings = FieldSettings

ABOUT = (
    "Sea-surface temperature within 5° of the equator, April 2006 to September 2010: the Met "
    "Office's OSTIA analysis, from the package iris-sample-data, under the Open Government "
    "Licence. Networks predict next month's value from a patch of nine cells."
)
ZERO_CELSIUS = 273.15  # K


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Sample patches from the training period of the field."""
    target = Column(name="next month", unit="°C")
    observations = build_training_observations(load_field(settings), target, settings)
    return observations.assign_attrs(about=ABOUT)


def load_field(settings: Settings) -> Floats:
    """Return the temperature in °C, of shape (month, latitude, longitude), with NaN on land."""
    for package in ("h5py", "iris_sample_data"):
        require_package(package, "the source sea_surface")
    import iris_sample_data

    with xr.open_dataset(Path(iris_sample_data.path, "ostia_monthly.nc")) as ostia:
        return ostia["surface_temperature"].values - ZERO_CELSIUS
