"""The interface of data sources, and the built-in ones against their publications and formulas."""

import numpy as np
import pytest
from scipy import stats

from secondguess.core.errors import UserError
from secondguess.core.observations import get_repeats
from secondguess.core.registry import SIMULATORS, SOURCES
from secondguess.datasets.base import load_simulator, load_source
from secondguess.datasets.manifest import list_manifest_entries
from secondguess.study.config import FILE_SOURCES

# The numbers of conditions and of measurements.
PUBLISHED_SIZES = {
    "turbine": (125, 250),
    "barrel": (600, 1800),
    "uci": (308, 308),
    "hplc_peak": (1007, 1386),
}
IS_FIELD_SIMULATED = {"sea_surface": False, "turbulence": True}  # fields have no repeats
SOURCE_NAMES = [
    name for name in SOURCES.list_names() if name not in [*FILE_SOURCES, *IS_FIELD_SIMULATED]
]


@pytest.fixture(params=SOURCE_NAMES)
def name(request):
    return request.param


@pytest.fixture
def load_observations(name, request):
    files = [
        request.getfixturevalue("mirror") / entry.file for entry in list_manifest_entries(name)
    ]
    source = load_source(name)
    return lambda **settings: source.load(files, source.settings_type.parse(settings))


def test_source_is_labelled_and_has_repeats(name, load_observations):
    observations = load_observations()
    assert observations.attrs["simulated"] == (not list_manifest_entries(name))
    sizes = observations.sizes["condition"], observations.sizes["measurement"]
    assert sizes == PUBLISHED_SIZES[name] if name in PUBLISHED_SIZES else sizes[1] >= 2 * sizes[0]


@pytest.mark.parametrize("name", IS_FIELD_SIMULATED)
def test_field_source_is_labelled(name, load_observations):
    assert load_observations(conditions=100).attrs["simulated"] == IS_FIELD_SIMULATED[name]


@pytest.mark.parametrize("name", [name for name in SOURCE_NAMES if not list_manifest_entries(name)])
def test_simulated_noise_matches_true_moments(name, load_observations):
    observations = load_observations(
        conditions=4000, repeats=5, **{} if name == "shaped" else {"noise": 0.3}
    )
    target = observations.indexes["target"][0]
    y, _ = get_repeats(observations, target)
    truth = observations.sel(target=target).isel(condition=y.condition)
    z = (y.values - truth["true_mean"]) / np.sqrt(truth["true_noise"])
    assert z.mean() == pytest.approx(0, abs=0.03)
    if name == "heavy_tails":  # its sample variance converges too slowly to test
        assert stats.kstest(z, stats.t(3, scale=3**-0.5).cdf).pvalue > 0.01
    else:
        assert z.var() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("name", ["concrete"])
def test_concrete_groups_by_mix_and_has_no_strength_input(load_observations):
    observations = load_observations()
    assert not any("Strength" in name for name in observations.indexes["input"])
    assert (observations["y"] > 0).all()
    assert 100 < len(np.unique(observations["group"])) <= 159


@pytest.mark.parametrize("name", ["uci"])
def test_uci_naval_uses_first_of_two_targets(load_observations):
    observations = load_observations(name="naval")
    assert observations["x"].shape == (11_934, 16)
    assert observations["y"].min() == 0.95
    assert observations.attrs["simulated"]


@pytest.mark.parametrize("name", SOURCES.list_names())
def test_load_source_exposes_summary_and_optional_field(name):
    source = load_source(name)
    assert source.summary.endswith(".")
    assert (source.load_field is not None) == (name in IS_FIELD_SIMULATED)


def test_load_source_accepts_plugin_with_only_required_names(tmp_path):
    (tmp_path / "minimal.py").write_text("Settings = dict\ndef load(files, settings): ...")
    source = load_source(str(tmp_path / "minimal.py"))
    assert (source.summary, source.settings_type, source.load_field) == ("", dict, None)


def test_load_source_names_missing_definitions(tmp_path):
    (tmp_path / "empty.py").touch()
    with pytest.raises(
        UserError, match=r"empty\.py is not a data source: .* define Settings, load"
    ):
        load_source(str(tmp_path / "empty.py"))


@pytest.mark.parametrize("name", SIMULATORS.list_names())
def test_load_simulator_exposes_description(name):
    assert load_simulator(name).about.startswith("Simulated")
