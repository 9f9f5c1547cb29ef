"""The contract of every metric. A new function in `metrics.definitions` inherits these tests."""

import numpy as np
import pytest
import xarray as xr
from factories import make_observations, make_predictions, simulate_wave
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from secondguess import score
from secondguess.core.errors import UserError
from secondguess.core.variables import DataUnit
from secondguess.metrics.definitions import METRICS
from secondguess.metrics.scoring import score_with_curves
from secondguess.metrics.terms import TERMS

X, Y = simulate_wave(120, 3)
MEAN, ALEATORIC, EPISTEMIC = 0.7 * np.sin(2 * X), 0.1 + X**2 / 50, 0.05 + np.abs(X) / 30


def make_full_observations(x, *targets):
    """Return observations with a `true_mean`."""
    true_means = np.column_stack([y.mean(axis=1) + y.std() / 9 for y in targets])
    return make_observations(x, *targets).assign(true_mean=(("condition", "target"), true_means))


def make_full_predictions(mean, aleatoric, epistemic):
    """Return predictions with the optional variables that make every metric defined."""
    predictions = make_predictions(mean, aleatoric, epistemic)
    aleatoric, epistemic = predictions["aleatoric"], predictions["epistemic"]
    return predictions.assign(
        covariance=2 * epistemic - aleatoric,
        variance=aleatoric + epistemic,
        second_variance=aleatoric + 2 * epistemic,
        second_shift=epistemic / 9,
        in_region=epistemic.squeeze(drop=True) > 1.5 * epistemic.min(),
    )


OBSERVATIONS = make_full_observations(X, Y)
PREDICTIONS = make_full_predictions(MEAN, ALEATORIC, EPISTEMIC)
SCORES = score(PREDICTIONS, OBSERVATIONS)


@pytest.fixture(params=METRICS)
def metric_name(request):
    return request.param


@pytest.mark.parametrize(("scale", "shift"), [(1000, -1e6), (1e4, 0), (1e-6, 0), (0.01, 1000)])
def test_metric_follows_its_declared_units(metric_name, scale, shift):
    predictions = make_full_predictions(
        scale * MEAN + shift, scale**2 * ALEATORIC, scale**2 * EPISTEMIC
    )
    actual = score(predictions, make_full_observations(X, scale * Y + shift))[metric_name].item()
    units = METRICS[metric_name].description.units
    exponent = units.exponent if isinstance(units, DataUnit) else 0
    expected = SCORES[metric_name].item() * scale**exponent
    if metric_name.endswith("nll"):
        expected += np.log(scale)
    assert actual == pytest.approx(expected, rel=1e-8, abs=0)


@given(st.permutations(range(len(X))))
def test_score_matches_rows_by_label(order):
    xr.testing.assert_allclose(score(PREDICTIONS.isel(condition=order), OBSERVATIONS), SCORES)
    predictions = make_full_predictions(MEAN[order], ALEATORIC[order], EPISTEMIC[order])
    observations = make_full_observations(X[order], Y[order])
    xr.testing.assert_allclose(score(predictions, observations), SCORES)


def test_score_never_broadcasts():
    xr.testing.assert_identical(score(PREDICTIONS.transpose(), OBSERVATIONS), SCORES)
    xr.testing.assert_identical(score(PREDICTIONS.squeeze("target"), OBSERVATIONS), SCORES)
    with pytest.raises(UserError, match="by `condition` and `target`"):
        score(PREDICTIONS.squeeze("target", drop=True), OBSERVATIONS)
    with pytest.raises(UserError, match="has the shape"):
        score(PREDICTIONS.rename(condition="row").expand_dims(seed=2), OBSERVATIONS)


def test_score_treats_targets_independently():
    scaled = make_full_predictions(10 * MEAN, 100 * ALEATORIC, 100 * EPISTEMIC)
    scaled = scaled.assign_coords(target=["y1"])
    predictions = xr.concat([scaled, PREDICTIONS], "target", data_vars="minimal")
    scores = score(predictions, make_full_observations(X, Y, 10 * Y))
    xr.testing.assert_allclose(scores[list(METRICS)].sel(target=["y0"]), SCORES)
    assert scores["rmse"].sel(target="y1") == pytest.approx(10 * SCORES["rmse"].item())


@pytest.mark.parametrize("variable", ["mean", "aleatoric", "epistemic"])
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_score_fails_only_seed_with_non_finite_prediction(variable, invalid_value):
    predictions = PREDICTIONS.expand_dims(seed=[0, 1]).copy(deep=True)
    predictions[variable][1, 7] = invalid_value
    scores = score(predictions, OBSERVATIONS)
    xr.testing.assert_allclose(scores.sel(seed=0, drop=True), SCORES)
    assert scores.sel(seed=1).to_dataarray().isnull().all()


def test_metric_is_lazy_and_equal_for_dask_arrays(metric_name):
    scores = score(PREDICTIONS.expand_dims(seed=[0, 1]).chunk(seed=1, condition=50), OBSERVATIONS)
    assert scores[metric_name].chunks
    np.testing.assert_allclose(scores[metric_name], SCORES[metric_name].item())


def test_metric_is_finite_for_residual_of_50_sd(metric_name):
    biased_mean = MEAN + 50 * np.sqrt(ALEATORIC + EPISTEMIC)
    predictions = make_full_predictions(biased_mean, ALEATORIC, EPISTEMIC)
    assert np.isfinite(score(predictions, OBSERVATIONS)[metric_name])


@pytest.mark.parametrize("name", TERMS)
def test_weighted_mean_of_terms_equals_the_metric(name):
    is_measured = np.arange(3) <= np.arange(len(X))[:, None] % 3
    observations = make_observations(X, np.where(is_measured, Y, np.nan))
    scores = score_with_curves(
        PREDICTIONS, observations.assign(true_mean=OBSERVATIONS["true_mean"])
    )
    weights = is_measured.sum(axis=1) if TERMS[name].is_by_measurement else np.ones(len(X))
    mean = scores[f"{name}_terms"].weighted(xr.DataArray(weights, dims="unit")).mean()
    assert mean.item() == pytest.approx(scores[name].item())


def test_crps_equals_absolute_residual_at_zero_variance():
    mean = np.where(np.arange(len(X)) == 0, Y[0, 0], MEAN)  # one residual is exactly 0
    crps = score(make_predictions(mean, 0, 0), OBSERVATIONS)["crps"]
    assert crps == pytest.approx(np.abs(Y - mean[:, None]).mean())


def test_score_adds_variances_not_sds():
    observations = make_observations([0, 1], [[8.2, -8.2], [8.3, 0]])
    scores = score(make_predictions([0, 0], 3**2, 4**2), observations)
    assert scores["nll"] == pytest.approx(-stats.norm(0, 5).logpdf([8.2, 8.2, 8.3, 0]).mean())
    assert scores["coverage_90"] == 0.75  # the interval's bound is 5 × 1.645 = 8.22
