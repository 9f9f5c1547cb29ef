"""Declared and inferred bounds of a target."""

import logging

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import make_inputs, make_observations, make_predictions, simulate_wave
from scipy.stats import norm

from secondguess import distribution, fit, interval, load, score
from secondguess.core.errors import UserError
from secondguess.core.stores import open_store, write_store
from secondguess.model.fitting import parse_method_settings
from secondguess.model.intervals import add_prediction_columns
from secondguess.model.target_support import infer_support

X, Y = simulate_wave(60)
CLIPPED_Y = Y.clip(0, 0.8)
GRID = make_inputs(np.linspace(-3, 3, 41))


def add_bounds(predictions, lower, upper):
    ones = xr.ones_like(predictions["mean"])
    return predictions.assign(support_lower=lower * ones, support_upper=upper * ones)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([-0.1, 1, 1, 1], (None, None)),
        ([0, 3, 7], (0, None)),
        ([0, 0, 1], (0, 1)),
        ([0.2, 0.96, 0.97, 0.99], (0, 1)),
        ([0.2, 0.5, 0.6, 0.99], (0, None)),
        ([40, 98, 99, 100], (0, None)),
        ([40, 100, 100, 100], (0, 100)),
        ([101, 100, 100, 100], (0, None)),
    ],
)
def test_infer_support_requires_evidence_for_each_bound(y, expected):
    support = infer_support(np.array(y, float))
    assert (support.lower, support.upper) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [("0,inf", (0, None)), ([None, 5], (None, 5)), (None, "none"), ({"y": "0,1"}, {"y": (0, 1)})],
)
def test_bounds_setting_accepts_text_pairs_and_targets(value, expected):
    assert parse_method_settings("gp", {"bounds": value}).bounds == expected


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, "bounds: must be auto, none or LOWER,UPPER"),
        ("1,0", "lower bound 1 must be below"),
        ("nan,1", "lower bound nan must be below"),
        ({"z": "auto"}, "bounds: unknown target 'z'"),
        ("0,5", r"row \d: y is 7, but the setting `bounds` requires 0 ≤ y ≤ 5"),
    ],
)
def test_fit_rejects_invalid_or_violated_bounds(bounds, message):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [1, 7, 2]})
    with pytest.raises(UserError, match=message):
        fit(table, method="gp", inputs="x", targets="y", bounds=bounds)


def test_crossfit_infers_and_logs_bounds_by_default(caplog):
    with caplog.at_level(logging.INFO):
        model = fit(make_observations(X, CLIPPED_Y, Y), epochs=2, members=1)
    assert "limited to y0 ≥ 0, as the measurements are; to override this, set bounds" in caplog.text
    lower = interval(model.predict(GRID))["lower"].min("condition")
    assert lower[0] == 0 > lower[1]


@pytest.mark.parametrize("recalibrate", [0, 0.3])
def test_bounds_limit_all_outputs_and_keep_variances(tmp_path, recalibrate):
    observations = make_observations(X, CLIPPED_Y)
    fit(observations, "gp", bounds={"y0": (0, 0.8)}, recalibrate=recalibrate).save(tmp_path / "m")
    write_store(load(tmp_path / "m").predict(GRID, {"x0": 0.2}), tmp_path / "predictions.zarr")
    predictions = open_store(tmp_path / "predictions.zarr")
    columns = add_prediction_columns(GRID, predictions)[["y0_mean", "y0_lower", "y0_upper"]]
    for values in (columns.to_numpy(), distribution(predictions).sample(20, seed=0)):
        assert (values.min(), values.max()) == (0, 0.8)
    unbounded = fit(observations, "gp", recalibrate=recalibrate).predict(GRID)
    assert set(unbounded) == {"mean", "aleatoric", "epistemic"}
    for name in ("aleatoric", "epistemic"):
        np.testing.assert_allclose(predictions[name], unbounded[name], rtol=1e-6)


def test_distribution_is_the_censored_normal():
    actual = distribution(add_bounds(make_predictions([0.5], 0.75, 0.25), 0, np.nan).squeeze())
    np.testing.assert_allclose(actual.cdf([-0.1, 0, 1]), [0, norm.cdf(-0.5), norm.cdf(0.5)])
    np.testing.assert_allclose(actual.quantile([0.1, 0.9]), [0, norm.ppf(0.9, 0.5)])
    np.testing.assert_allclose(actual.density([-1, 1]), [0, norm.pdf(0.5)])
    assert actual.mean == pytest.approx(0.5 * norm.cdf(0.5) + norm.pdf(0.5), rel=3e-3)


@pytest.mark.parametrize("is_labelled", [True, False])
def test_metrics_use_the_censored_interval(is_labelled):
    rng = np.random.default_rng(0)
    mean = rng.uniform(0, 1, 200)
    y = rng.normal(mean[:, None], 0.4, (200, 3)).clip(0, 1)
    y[:5, 0] = -0.01  # an inferred bound can be wrong
    predictions = add_bounds(make_predictions(mean, 0.09, 0), 0, 1)
    scores = score(
        predictions.assign_attrs(by_row=not is_labelled), make_observations(np.arange(200), y)
    )
    lower, upper = (norm.ppf(level, mean[:, None], 0.3).clip(0, 1) for level in (0.05, 0.95))
    assert scores["coverage_90"] == pytest.approx(np.mean((lower <= y) & (y <= upper)))
    assert scores["below_90"] == pytest.approx(np.mean(y < lower))
    expected_score = np.mean(upper - lower + 20 * np.abs(y - y.clip(lower, upper)))
    assert scores["interval_score_90"] == pytest.approx(expected_score)
