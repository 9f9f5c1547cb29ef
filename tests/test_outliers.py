"""Outlier screening: gross errors affect only their condition, and valid data are unchanged."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import make_inputs, make_observations

from secondguess import fit, load, read_table
from secondguess.core.outliers.detection import detect_outliers
from secondguess.core.outliers.suspects import mark_suspects
from secondguess.core.repeats import Repeats
from secondguess.core.stores import open_store, write_store
from secondguess.methods import gp
from secondguess.pipeline.stages import forecast, prepare
from secondguess.study.config import DatasetEntry

X = np.arange(20.0)
MEAN, NOISE_SD = 10 + np.sin(X / 3), 0.1
SETTINGS = {"gp": {}, "crossfit": {"members": 2, "hidden": (16,), "epochs": 60}}


def simulate_repeats(repeat_count=3):
    return MEAN[:, None] + np.random.default_rng(0).normal(0, NOISE_SD, (len(X), repeat_count))


def detect_masks(x, y):
    """Return `is_excluded` shaped as the (condition, repeat) values `y`, and `is_isolated`."""
    repeats = Repeats(y.ravel().astype(float), np.arange(len(y)).repeat(y.shape[1]))
    is_excluded, is_isolated = detect_outliers(x.reshape(len(x), -1), repeats)
    return is_excluded.reshape(y.shape), is_isolated


def predict_mean_and_sds(model, x):
    prediction = model.predict(make_inputs(x)).isel(target=0)
    return prediction["mean"], prediction["aleatoric"] ** 0.5, prediction["epistemic"] ** 0.5


# name: repeat count, and the wrong values by (condition, repeat)
GROSS_ERRORS = {
    "lost decimal point": (3, {(10, 1): 981.0}),
    "two repeats": (2, {(7, 0): -999}),
    "no repeats": (1, {(7, 0): 107.2}),
    "first and last condition": (1, {(0, 0): -999, (19, 0): 0}),
    "adjacent sentinels": (1, {(7, 0): -999, (8, 0): -999}),
    "errors of different sizes": (3, {(2, 0): 0, (3, 2): 1084, (9, 1): -999, (15, 1): 90.4}),
    "majority of the repeats": (3, {(5, 0): -999, (5, 2): -999}),
    "all repeats": (2, {(5, 0): -999, (5, 1): -999}),
    "one in every condition": (8, {(index, index % 8): -999 for index in range(20)}),
    "overflow code": (3, {(4, 1): 9.9e37}),
}


@pytest.mark.parametrize("name", GROSS_ERRORS)
def test_gp_fits_gross_errors_as_missing_values(name):
    repeat_count, errors = GROSS_ERRORS[name]
    corrupted, incomplete = simulate_repeats(repeat_count), simulate_repeats(repeat_count)
    for index, value in errors.items():
        corrupted[index], incomplete[index] = value, np.nan
    actual, expected = (
        fit(make_observations(X, y), "gp").predict(make_inputs(X)) for y in (corrupted, incomplete)
    )
    xr.testing.assert_identical(actual, expected)


@pytest.mark.parametrize("method", SETTINGS)
def test_saved_model_limits_influence_of_each_outlier_kind(method, tmp_path):
    y = simulate_repeats(5)
    y[3, 1] = 1084.0
    y[8] += 100
    y[14] = MEAN[14] + np.array([-4.2, -1.3, 0.4, 2.1, 3.6])
    fit(make_observations(X, y), method, **SETTINGS[method]).save(tmp_path / "model")
    mean, aleatoric_sd, epistemic_sd = predict_mean_and_sds(load(tmp_path / "model"), X)

    np.testing.assert_allclose(mean, MEAN + 100 * (X == 8), atol=0.15)
    np.testing.assert_allclose(aleatoric_sd, np.where(X == 14, 3, NOISE_SD), rtol=0.4)
    assert epistemic_sd.max() < 0.15


def test_prediction_is_uncertain_between_a_displaced_condition_and_its_neighbour():
    y = simulate_repeats()
    y[8] += 100
    mean, _, epistemic_sd = predict_mean_and_sds(fit(make_observations(X, y), "gp"), [8.15, 8.5])
    assert epistemic_sd[0] == pytest.approx(50, rel=0.1)
    assert (mean[1], epistemic_sd[1]) == pytest.approx((10 + np.sin(8.5 / 3), 0), abs=0.1)


def test_recalibration_ignores_gross_errors():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 6, 100)
    y = np.sin(x)[:, None] + rng.normal(0, NOISE_SD, (100, 3))
    y[::10, 0] = -999
    model = fit(make_observations(x, y), "gp", recalibrate=0.5)
    assert predict_mean_and_sds(model, x)[1].mean() == pytest.approx(NOISE_SD, rel=0.2)
    assert model.record["suspects"][0].count("(-999)") == 10


NOISE_MODELS = {
    "Gaussian": lambda rng, x: np.sin(6 * x) + 0.1 * rng.normal(size=x.shape),
    "Student": lambda rng, x: np.sin(6 * x) + 0.1 * rng.standard_t(3, x.shape),
    "lognormal": lambda rng, x: rng.lognormal(3 * x),
    "proportional": lambda rng, x: 1e4**x * rng.normal(1, 0.1, x.shape),
    "two regimes": lambda rng, x: rng.normal(x, np.where(x > 0.8, 3, 0.05)),
    "rounded": lambda rng, x: rng.normal(3 * x, 0.15).round(),
    "rare events": lambda rng, x: rng.random(x.shape) < 0.05,
    "censored": lambda rng, x: rng.normal(5 * x - 3.5, 0.2).clip(min=0),
    "steep decay": lambda rng, x: rng.normal(np.exp(-30 * x), 0.002),
    "noise-free kink": lambda rng, x: np.abs(x - 0.4),
    "noise-free step": lambda rng, x: x > 0.6,
}


@pytest.mark.parametrize("repeat_count", [1, 2, 4])
@pytest.mark.parametrize("name", NOISE_MODELS)
def test_detection_rarely_flags_valid_data(name, repeat_count):
    x = np.linspace(0, 1, 100)
    samples = [
        NOISE_MODELS[name](np.random.default_rng(seed), np.tile(x[:, None], repeat_count))
        for seed in range(10)
    ]
    assert sum(any(mask.any() for mask in detect_masks(x, y)) for y in samples) <= 1


@pytest.mark.parametrize("repeat_count", [3, 6])
@pytest.mark.parametrize("dilution", [2, 3, 5])
def test_detection_allows_for_proportional_noise_in_a_dilution_series(dilution, repeat_count):
    x = float(dilution) ** np.arange(10)
    samples = np.random.default_rng(0).normal(1, 0.05, (40, 10, repeat_count)) * x[:, None]
    assert sum(any(mask.any() for mask in detect_masks(x / x.std(), y)) for y in samples) <= 2
    samples[:, 6, 0] *= 100
    assert sum(detect_masks(x / x.std(), y)[0][6, 0] for y in samples) >= 36


def test_detection_keeps_the_variance_of_a_large_heavy_tailed_sample():
    rng = np.random.default_rng(0)
    y = rng.standard_t(3, (10_000, 3))
    is_excluded, is_isolated = detect_masks(rng.normal(size=(len(y), 2)), y)
    assert y[~is_excluded & ~is_isolated[:, None]].var() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_detection_finds_errors_among_many_conditions_and_inputs(repeat_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 6))
    y = 20 + np.sin(x[:, :1]) + x[:, 1:2] + rng.normal(0, NOISE_SD, (len(x), repeat_count))
    is_error = rng.random(y.shape) < 0.005
    is_excluded, is_isolated = detect_masks(x, np.where(is_error, 10 * y, y))
    np.testing.assert_array_equal(is_excluded, is_error & ~is_isolated[:, None])
    assert is_error[is_isolated].any(axis=1).all()


def test_detection_works_with_three_conditions():
    y = simulate_repeats(6)[:3]
    y[1, 4] = -999
    np.testing.assert_array_equal(detect_masks(X[:3], y)[0], y == -999)


def test_fit_without_gross_errors_is_unchanged_by_screening(monkeypatch, caplog):
    observations = make_observations(X, simulate_repeats())
    screened = fit(observations, "gp").predict(make_inputs(X))
    monkeypatch.setattr(gp, "ROBUST", False)
    xr.testing.assert_identical(screened, fit(observations, "gp").predict(make_inputs(X)))
    assert "gross" not in caplog.text


@pytest.fixture
def table_path(tmp_path):
    """Return a shuffled table whose target `b` is wrong in row 7, and missing in an earlier row."""
    y = simulate_repeats().ravel()
    table = pd.DataFrame({"x": X.repeat(3), "a": y, "b": 2 * y}).sample(frac=1, random_state=0)
    table.iloc[[1, 5], 2] = np.nan, 2106
    table.to_csv(tmp_path / "runs.csv", index=False)
    return tmp_path / "runs.csv"


def test_fit_names_the_suspect_row_and_keeps_it_in_the_data(table_path, caplog):
    observations = read_table(table_path, inputs=["x"], targets=["a", "b"])
    (message,) = fit(observations, "gp").record["suspects"]
    assert message.startswith("b: ")
    assert message.endswith(": runs.csv, row 7 (2106).")
    assert message in caplog.messages
    assert observations["y"].max() == 2106


def test_prepare_stores_a_notice_and_every_row(table_path, tmp_path):
    settings = {"inputs": ["x"], "targets": ["b"]}
    entry = DatasetEntry.parse({"source": "table", "files": [table_path], **settings})
    prepare.run_job(tmp_path / "data", dataset=entry)
    observations = open_store(tmp_path / "data")
    assert any("runs.csv, row 7 (2106)" in notice for notice in observations.attrs["notices"])
    assert observations["y"].max() == 2106
    assert "is_excluded" not in observations


def test_forecast_ignores_gross_errors(tmp_path):
    for name, value in {"corrupted": -999, "incomplete": np.nan}.items():
        y = simulate_repeats()
        y[4, 1] = value
        write_store(make_observations(X, y), tmp_path / f"{name}-data")
        forecast.run_job(tmp_path / f"{name}-data", tmp_path / name)
    xr.testing.assert_equal(open_store(tmp_path / "corrupted"), open_store(tmp_path / "incomplete"))


def test_mark_suspects_skips_a_target_without_measurements():
    y = simulate_repeats()
    assert not mark_suspects(make_observations(X, y, y * np.nan))["is_excluded"].any()
