"""Patches of a field, its storage through lossy codecs, and the statistics of their errors."""

import numpy as np
import pytest
import xarray as xr

from secondguess.datasets.compression import Codec, ErrorStatistics, read_field, write_field
from secondguess.datasets.fields import PERIODS, extract_patches, sample_patch_indices
from secondguess.datasets.sources import turbulence
from secondguess.experiments._propagation import round_trip_field

FIELD = turbulence.load_field(turbulence.Settings())[:, :40, :40] + 20
FIELD[:, 10:25, :12] = np.nan
MAX_ERRORS = {Codec("quantise", 0.5): 0.25, Codec("bitround", 5): 0.25, Codec("zfp", 2): 2}


@pytest.fixture(params=MAX_ERRORS, ids=str)
def codec(request):
    if request.param.name == "zfp":
        pytest.importorskip("zfpy")
    return request.param


def test_codec_respects_error_bound_and_preserves_land(codec, tmp_path):
    write_field(FIELD, codec, tmp_path / "field.zarr")
    decoded, _ = read_field(tmp_path / "field.zarr")
    np.testing.assert_array_equal(np.isnan(decoded), np.isnan(FIELD))
    assert MAX_ERRORS[codec] / 10 < np.nanmax(np.abs(decoded - FIELD)) <= MAX_ERRORS[codec] * 1.0001


def test_sampled_patches_avoid_land_and_stay_within_period():
    for period, steps in PERIODS.items():
        time_indices, position_indices = sample_patch_indices(FIELD, period, 10**6)
        assert np.isfinite(extract_patches(FIELD)[time_indices, position_indices]).all()
        assert set(time_indices) == set(range(len(FIELD))[steps][:-1])


def test_error_statistics_whiten_errors_of_test_period(codec, tmp_path):
    sizes, (_, test_period) = round_trip_field(FIELD, codec, 5000, tmp_path / "field.zarr")
    assert sizes["bits"] < 8
    assert "error" in xr.open_zarr(tmp_path / "field.zarr")
    whitened = np.hstack(
        [
            np.linalg.solve(
                patch_class.factor,
                (test_period.original[patch_class.patch_indices] - patch_class.mean).T,
            )
            for patch_class in test_period.restored
        ]
    )
    np.testing.assert_allclose(whitened @ whitened.T / 5000, np.eye(9), atol=0.2)


def test_error_statistics_are_independent_of_test_period(codec, tmp_path):
    altered = FIELD.copy()
    altered[PERIODS["test"]] *= 1.3
    for name, field in {"a.zarr": FIELD, "b.zarr": altered}.items():
        round_trip_field(field, codec, 1000, tmp_path / name)
    xr.testing.assert_identical(*(read_field(tmp_path / name)[1] for name in ("a.zarr", "b.zarr")))


def test_restore_patches_corrects_signal_dependent_error():
    original = np.random.default_rng(0).normal(0, 1, (2000, 9))
    smoothed = (original + original.mean(axis=1, keepdims=True)) / 2 + 0.3
    for patch_class in ErrorStatistics.from_patches(original, smoothed).restore_patches(smoothed):
        np.testing.assert_allclose(patch_class.mean, original[patch_class.patch_indices], atol=0.1)


def test_turbulence_spectrum_has_kolmogorov_slope():
    field = turbulence.load_field(turbulence.Settings())
    power = (np.abs(np.fft.rfft(field)) ** 2).mean(axis=(0, 1))
    slope, _ = np.polyfit(np.log(np.r_[8:24]), np.log(power[8:24]), 1)
    assert slope == pytest.approx(-5 / 3, abs=0.25)
