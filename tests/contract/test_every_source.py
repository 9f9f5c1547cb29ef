"""The contract of a data source. A new module in `datasets.sources` inherits these tests.

`secondguess check` runs them on a user's source, which it names in SECONDGUESS_CHECKED.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from secondguess.core.observations import get_repeats, get_schema, hash_observations
from secondguess.core.registry import SOURCES
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.base import load_source
from secondguess.datasets.manifest import list_manifest_entries
from secondguess.study.config import FILE_SOURCES

PLUGIN_NAME = os.environ.get("SECONDGUESS_CHECKED")
PLUGIN_FILES = list(filter(None, os.environ.get("SECONDGUESS_CHECKED_FILES", "").split(os.pathsep)))
SOURCE_NAMES = (
    [PLUGIN_NAME]
    if PLUGIN_NAME
    else [name for name in SOURCES.list_names() if name not in FILE_SOURCES]
)


@pytest.fixture(scope="module", params=SOURCE_NAMES, ids=os.path.basename)
def load_observations(request):
    source, entries = load_source(request.param), list_manifest_entries(request.param)
    files = PLUGIN_FILES or [request.getfixturevalue("mirror") / entry.file for entry in entries]
    return lambda: source.load(list(map(Path, files)), source.settings_type())


@pytest.fixture(scope="module")
def observations(load_observations):
    return load_observations()


def test_source_has_description_and_simulated_flag(observations):
    assert observations.attrs["about"], "describe the data with .assign_attrs(about=…)"
    assert observations.attrs["simulated"] or "true_mean" not in observations


def test_source_is_deterministic(load_observations, observations):
    assert hash_observations(load_observations()) == hash_observations(observations)


def test_conditions_have_finite_inputs_and_a_measurement(observations):
    assert np.isfinite(observations["x"]).all()
    assert not np.isinf(observations["y"]).any()
    condition_indices = observations["condition_of"][observations["y"].notnull().any("target")]
    assert np.unique(condition_indices).tolist() == list(range(observations.sizes["condition"]))


def test_inputs_do_not_duplicate_a_target(observations):
    x = observations["x"].values[observations["condition_of"]]
    for y in observations["y"].values.T:
        assert not (x == y[:, None])[~np.isnan(y)].all(axis=0).any()


def test_observations_survive_store_round_trip(observations, tmp_path):
    write_store(observations, tmp_path / "data.zarr")
    xr.testing.assert_equal(open_store(tmp_path / "data.zarr"), observations)
    assert get_schema(open_store(tmp_path / "data.zarr")) == get_schema(observations)


def test_simulated_noise_matches_true_moments(observations):
    if "true_noise" not in observations:
        pytest.skip("the source has no `true_noise`")
    for target in observations.indexes["target"]:
        y, condition_indices = get_repeats(observations, target)
        truth = observations.sel(target=target).isel(condition=condition_indices[y.condition])
        residual, aleatoric = y.values - truth["true_mean"].values, truth["true_noise"].values
        assert not residual[aleatoric == 0].any()
        if aleatoric.any():
            z = residual[aleatoric > 0] / np.sqrt(aleatoric[aleatoric > 0])
            assert abs(z.mean()) < 4 / np.sqrt(len(z))
            assert 2 / 3 < z.var() < 3 / 2
