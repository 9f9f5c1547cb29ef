"""The names and attributes of the stores' variables."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from store_checks import assert_described

from secondguess import fit, score
from secondguess.core.observations import build_observations
from secondguess.core.schema import DATE_UNIT, Column, Schema
from secondguess.core.stores import open_store, write_store

RELEASED = Path(__file__).with_name("released")


def test_released_metrics_open_with_a_selectable_method_dimension():
    rmse = open_store(RELEASED / "metrics.zarr")["rmse"].load()
    assert rmse.dims == ("dataset", "split", "method_name", "seed", "target")
    assert rmse.sel(method_name="gp").item() == 0.25


def make_observations_in_units(input_unit, *target_units):
    targets = [Column(name=f"y{index}", unit=unit) for index, unit in enumerate(target_units)]
    schema = Schema(inputs=[Column(name="t", unit=input_unit)], targets=targets)
    y = np.random.default_rng(0).normal(size=(40, len(targets)))
    return build_observations(schema, np.arange(20.0)[:, None], y, np.arange(40) // 2)


@pytest.mark.parametrize("unit", [DATE_UNIT, "days", "seconds", "time since launch"])
def test_units_of_time_do_not_make_xarray_decode_dates(unit, tmp_path):
    observations = make_observations_in_units(unit, unit)
    write_store(observations, tmp_path / "data.zarr")
    stored = xr.open_zarr(tmp_path / "data.zarr")
    xr.testing.assert_equal(stored, observations)
    assert stored["x"].attrs["units"].lower() == unit


@pytest.mark.parametrize(
    ("target_units", "expected", "expected_square"),
    [
        (["N", "N"], "N", "N^2"),
        (["N", "m/s"], "y0: N; y1: m/s", "y0: N^2; y1: (m/s)^2"),
        ([""], "unit of the target", "(unit of the target)^2"),
    ],
)
def test_predictions_and_scores_have_the_targets_units(target_units, expected, expected_square):
    observations = make_observations_in_units("s", *target_units)
    predictions = fit(observations, "gp").predict(observations)
    scores = score(predictions, observations)
    assert_described(predictions)
    assert_described(scores)
    assert predictions["mean"].units == scores["rmse"].units == expected
    assert predictions["epistemic"].units == scores["mean_error"].units == expected_square
    assert (scores["nll"].units, scores["r2"].units) == ("nat", "1")
