"""Offsets between batches, on simulated data."""

import logging

import numpy as np
import pytest
import xarray as xr
from factories import make_inputs, make_observations
from scipy.stats import norm

from secondguess import distribution, fit, load
from secondguess.core.errors import UserError
from secondguess.core.observations import get_repeats
from secondguess.core.repeats import Repeats
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import as_variables, from_variables
from secondguess.methods._prediction import Prediction
from secondguess.model.batch_offsets import BatchVariance, remove_batch_offsets
from secondguess.model.intervals import add_prediction_columns
from secondguess.model.random_intercepts import RandomIntercepts

NOISE_SD = 0.2
X = np.linspace(0, 1, 40)
GRID = make_inputs(X[::4])
CROSSED = np.tile(np.arange(4), (40, 1))  # the batch of each (condition, repeat)
NESTED = CROSSED + 4 * (np.arange(40)[:, None] // 5)  # 8 treatments, each with its own 4 wells


def simulate_batches(batch, offset_sd, seed=0, scale=1.0, group=None):
    rng = np.random.default_rng(seed)
    offsets = rng.normal(0, offset_sd, batch.max() + 1)
    y = np.sin(3 * X)[:, None] + scale * (offsets[batch] + rng.normal(0, NOISE_SD, batch.shape))
    return make_observations(X, y, group=group).assign(batch=("measurement", batch.ravel()))


def get_repeat_variance(observations):
    return get_repeats(observations, "y0")[0].variance


def test_reml_equals_anova_on_a_balanced_design():
    y = simulate_batches(CROSSED, 0.3)["y"].values.reshape(40, 4)
    effects = y.mean(axis=0) - y.mean()
    noise_variance = np.sum((y - y.mean(axis=1)[:, None] - effects) ** 2) / (39 * 3)
    expected = effects.var(ddof=1) - noise_variance / 40
    actual = RandomIntercepts.fit(Repeats(y.ravel(), np.arange(160) // 4), CROSSED.ravel(), 4)
    assert actual.variance == pytest.approx(expected, rel=0.02)
    np.testing.assert_allclose(actual.offsets, effects * expected / effects.var(ddof=1), rtol=1e-3)


def test_nested_variances_are_unbiased():
    estimates = []
    for seed in range(20):
        corrected, variances = remove_batch_offsets(simulate_batches(NESTED, 0.3, seed))
        noise_variance, variance = get_repeat_variance(corrected).mean(), variances["y0"]
        estimates.append(
            [noise_variance, variance.constant + variance.noise_ratio * noise_variance]
        )
    np.testing.assert_allclose(np.mean(estimates, axis=0), [NOISE_SD**2, 0.09], rtol=0.12)


def test_unbalanced_offsets_are_removed_from_condition_means():
    batch = np.arange(40)[:, None] // 10 + np.arange(2)  # a chain of 5 overlapping days
    corrected, _ = remove_batch_offsets(simulate_batches(batch, 3))
    assert np.std(get_repeats(corrected, "y0")[0].mean - np.sin(3 * X)) < 1.5 * NOISE_SD


def test_proportional_offsets_add_no_variance_where_repeats_agree():
    scale = 0.01 + X[:, None] ** 2
    observations = simulate_batches(CROSSED, 0.5, scale=scale)
    corrected, variances = remove_batch_offsets(observations)
    assert variances["y0"].constant == 0 < variances["y0"].noise_ratio
    assert get_repeat_variance(corrected)[:5].sum() < get_repeat_variance(observations)[:5].sum()


@pytest.mark.parametrize(
    ("batch", "group", "expected"),
    [(CROSSED, None, (0.25, 0)), (NESTED, None, (0.25, 0)), (NESTED, NESTED[:, 0], (0, 0.25))],
)
def test_mean_offset_is_counted_once(batch, group, expected):
    _, variances = remove_batch_offsets(simulate_batches(batch, 0.3, group=group))
    assert (variances["y0"].undetected_fraction, variances["y0"].counted_fraction) == expected


def test_gross_error_does_not_change_the_estimate():
    clean = simulate_batches(CROSSED, 0.3)
    corrupted = clean.copy(deep=True)
    corrupted["y"][17] = 1e4
    expected, actual = (remove_batch_offsets(data)[1]["y0"].constant for data in (clean, corrupted))
    assert actual == pytest.approx(expected, rel=0.1)
    assert expected > 0


@pytest.mark.parametrize(
    "batch", [0 * CROSSED, NESTED // 4, np.arange(160).reshape(40, 4)], ids=["one", "set", "row"]
)
def test_unidentifiable_offsets_are_not_modelled(batch):
    observations = simulate_batches(batch, 0.3)
    corrected, variances = remove_batch_offsets(observations)
    assert not variances
    xr.testing.assert_identical(corrected, observations)


def test_predictions_barely_change_without_offsets():
    observations = simulate_batches(CROSSED, 0)
    actual = fit(observations, "gp", batch_offsets=True).predict(GRID).drop_vars("batch_var")
    xr.testing.assert_allclose(actual, fit(observations, "gp").predict(GRID), rtol=0.1, atol=1e-4)


def test_nested_predictions_are_calibrated_for_a_new_batch():
    totals = []
    for seed in range(15):
        model = fit(simulate_batches(NESTED, 0.3, seed), "gp", batch_offsets=True)
        predicted = model.predict(make_inputs(X)).squeeze()
        bounds = distribution(predicted).quantile([[0.05], [0.95]])
        coverage = np.diff(norm.cdf(bounds, np.sin(3 * X), np.hypot(0.3, NOISE_SD)), axis=0)
        totals.append([predicted["aleatoric"].mean(), coverage.mean()])
    aleatoric, coverage = np.mean(totals, axis=0)
    assert aleatoric == pytest.approx(0.09 + NOISE_SD**2, rel=0.15)
    assert coverage == pytest.approx(0.9, abs=0.03)


def test_batch_variance_is_saved_back_transformed_and_recalibrated(tmp_path):
    latent = simulate_batches(CROSSED, 0.3)
    observations = latent.assign(y=np.exp(latent["y"]))
    settings = {"batch_offsets": True, "transform": "log", "recalibrate": 0.3}
    fit(observations, "gp", **settings).save(tmp_path)
    model = load(tmp_path)
    actual, z = model.predict(GRID), model.to_latent_model().predict(GRID)
    expected = actual["mean"] ** 2 * np.exp(z["epistemic"]) * np.expm1(z["batch_var"])
    np.testing.assert_allclose(add_prediction_columns(GRID, actual)[["y0_batch_var"]], expected)
    assert (z["epistemic"] >= z["batch_var"] / 4).all()
    assert (z["aleatoric"] - z["batch_var"]).mean() == pytest.approx(NOISE_SD**2, rel=0.4)
    with pytest.raises(UserError, match="`held_out` must be read with `batch`"):
        model.recalibrated(observations.drop_vars("batch"))


def test_crossfit_models_batches_by_default(caplog):
    with caplog.at_level(logging.INFO):
        model = fit(simulate_batches(CROSSED, 0.3), epochs=2, members=1)
    assert "y0 is predicted for a new batch" in caplog.text
    assert (model.predict(GRID)["batch_var"] > 0).all()


def test_batch_offset_is_convolved_with_the_shape():
    noise = Mixture(*np.array([[[0.8, 0.2]], [[0, 2]], [[0.2, 0.6]]]))
    prediction = Prediction(noise.mean, noise.sd**2, np.zeros(1), {}, as_variables(noise))
    actual = BatchVariance(0.8, 0, 0.25, 0, 4).add_to_prediction(prediction)
    third_moment = from_variables(actual.shape_parameters).moment(3) * (noise.sd**2 + 1) ** 1.5
    assert third_moment == pytest.approx(noise.moment(3, about=noise.mean))
