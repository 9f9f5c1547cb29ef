"""Declared transforms of a target."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from scipy import stats
from scipy.special import ndtr

from secondguess import covariance_operator, distribution, fit, interval, load, score, suggest
from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema
from secondguess.core.preprocessing import build_problem
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.splits import Split
from secondguess.datasets.sweeps import Sweep
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import as_variables
from secondguess.densities.transforms import TRANSFORMS, build_power_transform
from secondguess.methods._prediction import Prediction
from secondguess.model import target_support
from secondguess.model.back_transform import back_transform_prediction
from secondguess.model.input_error import build_covariance_factor
from secondguess.pipeline.stages import fit as fit_stage

X, Z = simulate_wave(50, 3, noise=0.5)
GRID = make_inputs(np.linspace(-2.5, 2.5, 11))
OBSERVATIONS = make_observations(X, np.exp(Z), Z)  # y1 is the logarithm of y0


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fit(OBSERVATIONS, "gp", transform={"y0": "log"}).save(path := tmp_path_factory.mktemp("model"))
    return load(path)


def split_targets(dataset):
    return (dataset.sel(target=target, drop=True) for target in ("y0", "y1"))


def test_log_transform_gives_the_lognormal_moments(model):
    actual, latent = split_targets(model.predict(GRID, {"x0": 0.1}))
    a, e = latent["aleatoric"], latent["epistemic"]
    mean = np.exp(latent["mean"] + (a + e) / 2)
    expected = {
        "mean": mean,
        "epistemic": mean**2 * np.expm1(e),
        "aleatoric": mean**2 * np.exp(e) * np.expm1(a),
        "input_var": mean**2 * np.exp(latent["input_var"]) * np.expm1(latent["input_var"]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-3)


def test_interval_and_distribution_are_back_transformed(model, tmp_path):
    write_store(model.predict(GRID, {"x0": 0.1}), tmp_path / "predictions.zarr")
    predictions = open_store(tmp_path / "predictions.zarr")
    actual, latent = split_targets(interval(predictions))
    xr.testing.assert_allclose(actual, np.exp(latent), rtol=1e-3)

    transformed, _ = split_targets(predictions.load())
    actual = distribution(transformed)
    expected = stats.lognorm(
        transformed["latent_var"].values ** 0.5, scale=np.exp(transformed["latent_mean"].values)
    )
    y = np.array([[-1], [0], [0.5], [3]])
    np.testing.assert_allclose(actual.cdf(y), expected.cdf(y))
    np.testing.assert_allclose(actual.density(y), expected.pdf(y))
    np.testing.assert_allclose([actual.mean, actual.sd], [expected.mean(), expected.std()])


def test_sweep_quantiles_are_back_transformed(model):
    sweep = Sweep.from_observations(OBSERVATIONS, Split(folds=2), 0)
    predictions = model.predict(sweep.points)
    actual = sweep.attach_predictions({"gp": predictions}).isel(method_name=0)
    low = actual["mean"] + actual["low"] * np.sqrt(actual["aleatoric"] + actual["epistemic"])
    np.testing.assert_allclose(low, distribution(predictions).quantile(ndtr(-2)))


def test_metrics_use_the_lognormal(model):
    predictions = model.predict(OBSERVATIONS)
    actual, latent_scores = split_targets(score(predictions, OBSERVATIONS))
    transformed, _ = split_targets(predictions)
    mean, variance = (transformed[name].values[:, None] for name in ("latent_mean", "latent_var"))
    sd, y = variance**0.5, np.exp(Z)
    z = (Z - mean) / sd
    # Baran and Lerch 2015
    crps = y * (2 * ndtr(z) - 1)
    crps -= 2 * np.exp(mean + variance / 2) * (ndtr(z - sd) + ndtr(sd / 2**0.5) - 1)
    assert actual["crps"] == pytest.approx(crps.mean(), rel=1e-3)
    assert actual["nll"] == pytest.approx(-stats.lognorm.logpdf(y, sd, scale=np.exp(mean)).mean())
    assert actual["coverage_90"] == latent_scores["coverage_90"]


@pytest.mark.parametrize(
    "transform",
    [*TRANSFORMS.values(), *map(build_power_transform, [0, 0, 0.3, 0.75], [0, 2, 0.5, 0])],
)
def test_transform_matches_simulation_and_finite_differences(transform):
    rng = np.random.default_rng(0)
    y = np.array([0.1, 0.7])
    np.testing.assert_allclose(transform.inverse(transform.forward(y)), y)
    slope = (transform.forward(y + 1e-7) - transform.forward(y)) / 1e-7
    np.testing.assert_allclose(np.exp(transform.log_derivative(y)), slope, rtol=1e-5)

    repeats = transform.inverse(rng.normal(rng.normal(1, 0.3, 400_000), 0.4, (2, 400_000)))
    expected = repeats.mean(), np.cov(repeats)[0, 1], repeats.var(axis=0, ddof=1).mean()
    actual = transform.decompose_variance(*np.array([[1], [0.09], [0.16]]))
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=0.02)


@pytest.mark.parametrize("sd", [1e-6, 1, 3])
def test_quadrature_is_accurate_for_narrow_and_wide_lognormals(sd):
    e, a = np.array([[0.7], [0.3]]) * sd**2
    mean = np.exp(sd**2 / 2)
    expected = mean, mean**2 * np.expm1(e[0]), mean**2 * np.exp(e[0]) * np.expm1(a[0])
    actual = TRANSFORMS["log"].decompose_variance(np.zeros(1), e, a)
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=1e-3)


@pytest.mark.parametrize(("power", "offset"), [(0, 0), (0, 1), (0.01, 1e9), (0.5, 0), (0.5, 2)])
def test_power_transform_is_censored_and_finite(power, offset):
    transform = build_power_transform(power, offset)
    assert transform.inverse(np.array(-1e6)) == 0
    assert np.isfinite(transform.decompose_variance(*np.full((3, 1), 1e20))).all()


def test_study_mixes_folds_with_and_without_a_selected_power(tmp_path, monkeypatch):
    selections = iter([(1, 0), (0.25, 0.1), (0, 0.5)])
    monkeypatch.setattr(target_support, "select_power", lambda problem, y: next(selections))
    observations = make_observations(X, (np.exp(Z) - 0.5).clip(0), Z, Z > 0)  # only y0 is eligible
    write_store(observations, tmp_path / "data")
    fit_stage.run_job(
        *(tmp_path / name for name in ("data", "predictions", "models", "training")),
        split=Split(folds=3),
        method="gp",
        settings={"bounds": "auto", "transform": "auto"},
        seeds=[0],
        code_fingerprint="test",
    )
    assert load(tmp_path / "models/seed0-fold1").supports["y0"].power == 0.25
    predictions = open_store(tmp_path / "predictions").load().isel(seed=0)
    assert 0 < predictions["support_transform"].count() < len(X)
    actual = score(predictions, observations).sel(target="y0")
    y, predictions = observations["y"].values[:, 0].reshape(-1, 3).T, predictions.sel(target="y0")
    lower, upper = interval(predictions).to_dataarray().values
    assert lower.min() == 0
    assert actual["coverage_90"] == pytest.approx(np.mean((lower <= y) & (y <= upper)))
    levels = (np.arange(300)[:, None, None] + 0.5) / 300
    errors = y - distribution(predictions).quantile(levels)
    assert actual["crps"] == pytest.approx(2 * np.mean(errors * (levels - (errors < 0))), rel=2e-3)
    assert np.isfinite(actual["nll"])


def test_x_log_scale_applies_to_features_and_input_errors():
    problem, scaling = build_problem(OBSERVATIONS, "y0", 0, x_log_scale=np.array([0.1]))
    np.testing.assert_allclose(problem.x[:, 0], stats.zscore(np.arcsinh(X / 0.1)))
    x, schema = X[:, None], get_schema(OBSERVATIONS)
    expected = scaling.compute_features(x + 1e-7, schema.inputs) - problem.x
    actual = build_covariance_factor({0: 1e-7}, x, scaling, schema)
    np.testing.assert_allclose(actual.ravel(), expected.ravel(), rtol=1e-4)


def test_back_transform_uses_the_shape():
    weight, location, scale = np.array([[[0.8, 0.2]], [[0, 1]], [[0.2, 0.6]]])
    mixture = Mixture(weight, location, scale)
    halves = mixture.sd**2 / 2
    latent = Prediction(mixture.mean, halves, halves, shape_parameters=as_variables(mixture))
    actual = back_transform_prediction(latent, TRANSFORMS["log"])
    first, second = (np.sum(weight * np.exp(k * location + (k * scale) ** 2 / 2)) for k in (1, 2))
    assert actual.mean == pytest.approx(first)
    assert actual.aleatoric + actual.epistemic == pytest.approx(second - first**2)


@pytest.mark.parametrize("name", ["log1p", "asinh", "sqrt"])
def test_counts_stay_finite_and_within_bounds(name):
    counts = np.random.default_rng(0).poisson(np.exp(2 * Z)).clip(max=9)
    observations = make_observations(X, counts)
    fitted = fit(observations, "ensemble", epochs=3, members=2, transform=name, bounds="0,9")
    predictions = fitted.predict(make_inputs([-1e9, 0, 1, 1e9]), {"x0": 0.1})
    assert np.isfinite(predictions.to_dataarray()).all()
    values = interval(predictions, 0.999).assign(mean=predictions["mean"]).to_dataarray()
    assert 0 == values.min() < values.max() <= 9


def test_recalibration_and_suggestions_use_the_transformed_scale():
    transformed = fit(make_observations(X, np.exp(Z)), "gp", transform="log", recalibrate=0.3)
    latent = fit(make_observations(X, Z), "gp", recalibrate=0.3)
    xr.testing.assert_allclose(
        interval(transformed.predict(GRID)), np.exp(interval(latent.predict(GRID))), rtol=1e-3
    )
    np.testing.assert_allclose(
        suggest(transformed, GRID, 3)["gain"], suggest(latent, GRID, 3)["gain"], rtol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("log", 0, r"row \d: y is 0, but transform=log requires values above 0"),
        ("log1p", -0.5, "y is -0.5, but transform=log1p requires values of 0 or more"),
        ("logit", 1, "y is 1, but transform=logit requires values above 0 and below 1"),
        ("logg", 1, "unknown transform 'logg'; did you mean 'log'"),
    ],
)
def test_fit_rejects_values_outside_the_domain(name, value, message):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [0.2, value, 0.4]})
    with pytest.raises(UserError, match=message):
        fit(table, method="gp", inputs="x", targets="y", transform=name)


def test_incompatible_features_raise():
    observations = make_observations(X, np.exp(Z))
    pair = fit(observations, "pair", epochs=1, transform="log")
    assert "covariance" not in pair.predict(GRID)
    with pytest.raises(UserError, match="not available for 'y0' with a `transform`"):
        covariance_operator(pair, GRID[:1], "y0")
    with pytest.raises(UserError, match="does not apply to a Student's t density"):
        fit(observations, "pair", epochs=1, transform="log", density="student")
