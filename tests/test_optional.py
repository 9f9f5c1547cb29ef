"""A feature whose optional dependency is missing names the package and the remedy."""

import sys
import tomllib
from pathlib import Path

import pytest
import xarray as xr
from packaging.requirements import Requirement

from secondguess import read_table
from secondguess.core import dependencies
from secondguess.core.errors import UserError
from secondguess.datasets.signals.readers import read_recording
from secondguess.datasets.simulators import rotor
from secondguess.datasets.sources import sea_surface

H5PY_FEATURES = {
    "a NetCDF-4 file": lambda directory: read_table(
        directory / "a.nc", inputs=["x"], targets=["y"]
    ),
    "an HDF5 recording": lambda directory: read_recording(directory / "a.h5", ["y"]),
    "the simulator rotor": rotor.write_recordings,
    "the source sea_surface": lambda directory: sea_surface.load_field(sea_surface.Settings()),
}


@pytest.mark.parametrize("feature", H5PY_FEATURES)
def test_h5py_feature_names_a_supported_python(feature, monkeypatch, tmp_path):
    xr.Dataset({"y": ("x", [1.0, 2.0])}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setitem(dependencies.MAX_PYTHON_VERSIONS, "h5py", (3, 11))
    with pytest.raises(UserError, match=rf"{feature} needs the package h5py.*use Python 3\.11"):
        H5PY_FEATURES[feature](tmp_path)


def test_max_python_versions_match_environment_markers():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines = sum(project["optional-dependencies"].values(), project["dependencies"])
    requirements = map(Requirement, lines)
    markers = {item.name: str(item.marker) for item in requirements if item.marker}
    assert markers == {
        package: f'python_version < "{major}.{minor + 1}"'
        for package, (major, minor) in dependencies.MAX_PYTHON_VERSIONS.items()
    }
