"""Signals and images as inputs, from arrays, NetCDF and zarr."""

import numpy as np
import pytest
import xarray as xr

import secondguess
from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema
from secondguess.core.outliers.suspects import mark_suspects
from secondguess.core.preprocessing import build_problem
from secondguess.datasets.splits import Split

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(5, 3, (30, 4, 6))
IMAGES[:, 0, 0] = 7
Y = RNG.normal(size=(30, 2))
DATASET = xr.Dataset({"image": (("run", "u", "v"), IMAGES), "y": (("run", "repeat"), Y)})
KEYS = {"inputs": "image", "targets": "y"}


@pytest.fixture(scope="module")
def model():
    return secondguess.fit(DATASET, method="ensemble", members=2, epochs=2, **KEYS)


@pytest.mark.parametrize("source", ["arrays", "dict", "dataset", "data.nc", "data.zarr"])
def test_equal_arrays_are_repeats_in_every_format(source, tmp_path, model):
    columns = {"image": IMAGES.repeat(2, axis=0), "y": Y.ravel()}
    data = {"arrays": columns["image"], "dict": columns, "dataset": DATASET}.get(source)
    if source == "data.nc":
        DATASET.to_netcdf(data := tmp_path / source, engine="scipy")
    elif source == "data.zarr":
        DATASET.to_zarr(data := tmp_path / source, zarr_format=2)
    observations = secondguess.read_table(data, Y.ravel() if source == "arrays" else None, **KEYS)
    assert get_schema(observations).input_shape == (4, 6)
    np.testing.assert_array_equal(observations["x"], IMAGES.reshape(30, 24))
    np.testing.assert_array_equal(observations["y"][:, 0], Y.ravel())
    np.testing.assert_array_equal(observations["condition_of"], np.arange(30).repeat(2))
    expected = model.predict(observations)["mean"].values
    predictions = model.predict(data)["mean"].values
    np.testing.assert_array_equal(predictions[:: len(predictions) // 30], expected)


def test_predictions_of_arrays_are_scored(model):
    predictions = model.predict(IMAGES)
    expected = np.sqrt(np.mean((predictions["mean"].values - Y) ** 2))
    assert secondguess.score(predictions, IMAGES, Y[..., None])["rmse"] == pytest.approx(expected)


def test_group_separates_equal_arrays_and_identifier_joins_noisy_ones():
    x, index = IMAGES.repeat(2, axis=0), np.arange(60)
    assert secondguess.read_table(x, Y.ravel(), group=index % 2).sizes["condition"] == 60
    noisy = x + np.where(index % 2, 0.1, -0.1)[:, None, None]
    observations = secondguess.read_table(noisy, Y.ravel(), identifier=index // 2)
    np.testing.assert_allclose(observations["x"], IMAGES.reshape(30, 24))
    with pytest.raises(UserError, match="so they are not repeats"):
        secondguess.read_table(x, Y.ravel(), identifier=index % 2)


def test_all_values_share_one_centre_and_scale():
    problem, _ = build_problem(secondguess.read_table(DATASET, **KEYS), "y", seed=0)
    expected = (IMAGES - IMAGES.mean()) / IMAGES.std()
    np.testing.assert_allclose(problem.x.reshape(-1, *problem.input_shape), expected)


def test_screening_finds_a_gross_error_among_large_images():
    rng = np.random.default_rng(0)
    level = rng.uniform(size=100)
    y = rng.normal(level[:, None, None], 0.01, (100, 2, 1))
    y[17, 1] = 50
    observations = secondguess.read_table(level[:, None, None] * rng.random((64, 64)), y)
    assert np.flatnonzero(mark_suspects(observations)["is_excluded"]).tolist() == [35]


def test_prediction_checks_the_shape(model):
    with pytest.raises(UserError, match=r"shape \(row, 4, 6\), not \(30, 6, 4\)"):
        model.predict(IMAGES.mT)
    with pytest.raises(UserError, match=r"'shape \(6, 4\)': expected an array of shape \(4, 6\)"):
        model.predict(DATASET.transpose("run", "v", "u", ...))


def test_options_for_scalar_inputs_are_rejected(model):
    observations = secondguess.read_table(DATASET, **KEYS)
    with pytest.raises(UserError, match="'image' is an array"):
        model.predict(IMAGES, input_sd={"image": 0.1})
    with pytest.raises(UserError, match="'image' is an array"):
        Split(hold_out="image", at_least=0).split_observations(observations, seed=0)


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (DATASET.where(DATASET.run != 3).assign(y=DATASET["y"]), {}, "row 6, column 'image'.*NaN"),
        (DATASET.transpose("u", ...), {}, "transpose it"),
        (DATASET, {"log": "image"}, "takes no `categorical`, `log`"),
        (DATASET.assign(image=DATASET["image"] * 1j), {}, "real numbers, not complex"),
        (DATASET, {"inputs": ["image", "run"]}, "must be the only input"),
        ({"image": IMAGES, "a": Y[:, 0], "y": Y[:, 1]}, {"inputs": ["a", "image"]}, "only input"),
    ],
)
def test_invalid_array_input_is_rejected(data, keys, message):
    with pytest.raises(UserError, match=message):
        secondguess.read_table(data, **KEYS | keys)
