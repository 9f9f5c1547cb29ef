"""The contract of every method. A new module in `secondguess.methods` inherits these tests.

Each test detects a defect that some uncertainty tool has shipped. `secondguess check` runs them on
a user's method, which it names in SECONDGUESS_CHECKED.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from scipy.special import ndtri

from secondguess import fit, read_table, score
from secondguess.cli.contract_results import AccuracyError, AccuracyResult
from secondguess.core.dependencies import WRAPPER_METHODS, is_dependency_missing
from secondguess.core.errors import NotApplicableError, UserError
from secondguess.core.observations import get_schema, select_conditions
from secondguess.core.quantiles import select_quantile_names
from secondguess.core.registry import METHODS
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.splits import Split
from secondguess.methods._base import load_method
from secondguess.model.fitting import fit_models, parse_method_settings
from secondguess.model.model import load
from secondguess.pipeline.stages import fit as fit_stage

GRID = np.linspace(-1.8, 1.8, 50)
FULL_SETTINGS = {"members": 2, "warm_up": 20, "samples": 20, "leapfrog_steps": 10, "iterations": 10}
FULL_SETTINGS |= {"max_samples": 20, "most_conditions": 2000, "trees": 30, "thinning": 1}
FAST_SETTINGS = FULL_SETTINGS | {"epochs": 25, "warm_up": 5, "leapfrog_steps": 2, "rounds": 40}
FAST_SETTINGS |= {"iterations": 3}
# The default estimator of `sklearn` is linear, and the tests' data are not.
SKLEARN_STEPS = [
    ["features", {"class": "sklearn.kernel_approximation.RBFSampler", "n_components": 40}],
    ["regressor", {"class": "sklearn.linear_model.BayesianRidge"}],
]
SETTINGS_BY_METHOD = {
    "sklearn": {"estimator": "sklearn.pipeline.Pipeline", "parameters": {"steps": SKLEARN_STEPS}}
}
CHECKED_METHOD = os.environ.get("SECONDGUESS_CHECKED")


@pytest.fixture(
    scope="module",
    params=[CHECKED_METHOD] if CHECKED_METHOD else METHODS.list_names(),
    ids=os.path.basename,
)
def method(request):
    if is_dependency_missing(request.param):
        pytest.skip(f"needs the package {request.param}")
    return request.param


@pytest.fixture(scope="module")
def fast_settings(method):
    """Settings for the tests in which accuracy does not matter."""
    return filter_settings(method, FAST_SETTINGS)


@pytest.fixture(scope="module")
def full_settings(method):
    """Settings that train to convergence, with only the members and samples that a test needs."""
    return filter_settings(method, FULL_SETTINGS)


def filter_settings(method, settings):
    """Return those of `settings` that `method` defines, and any that it alone needs."""
    fields = load_method(method).settings_type.model_fields
    defined = {key: value for key, value in settings.items() if key in fields}
    return defined | SETTINGS_BY_METHOD.get(method, {})


@pytest.fixture(scope="module")
def model(method, fast_settings):
    return fit(make_observations(*simulate_wave()), method, **fast_settings)


@pytest.fixture
def check_accuracy(record_property):
    """A function that checks (actual, expected, tolerance) by quantity, and records them all."""

    def check_estimates(estimates):
        results = [
            AccuracyResult(quantity, actual.item(), expected, tolerance)
            for quantity, (actual, expected, tolerance) in estimates.items()
        ]
        for result in results:
            record_property("accuracy", tuple(result))  # pytest-xdist sends only built-in types
        if misses := [result for result in results if not result.is_met]:
            raise AccuracyError(misses)

    return check_estimates


def skip_without_variances(method):
    if load_method(method).predicts_quantiles:
        pytest.skip("the method predicts only quantiles")


def predict_defined(model, where):
    """Return the predictions, without the variances of a method that predicts only quantiles."""
    predicts_quantiles = load_method(model.method).predicts_quantiles
    return model.predict(where).drop_vars(["aleatoric", "epistemic"] if predicts_quantiles else [])


def predict_mean_noise(model, where):
    """Return the mean aleatoric variance, or the epistemic one if the method has no other."""
    predictions = model.predict(where)
    separates = load_method(model.method).separates_variances
    return predictions["aleatoric" if separates else "epistemic"].mean("condition")


def test_noise_of_sd_3_gives_variance_9(method, full_settings, check_accuracy):
    skip_without_variances(method)
    model = fit(make_observations(*simulate_wave(600, 4, noise=3)), method, **full_settings)
    actual = model.predict(make_inputs(GRID)).mean()
    noise, total = (
        predict_mean_noise(model, make_inputs(GRID)),
        actual["aleatoric"] + actual["epistemic"],
    )
    check_accuracy(
        {"noise variance, σ = 3": (noise, 9, 1.35), "total variance, σ = 3": (total, 9, 1.35)}
    )


def test_quantiles_cover_each_target(method, full_settings, check_accuracy):
    if not load_method(method).predicts_quantiles:
        pytest.skip("the method predicts variances")
    x, y = simulate_wave(3000, 4, noise=3)
    observations = make_observations(x, 1000 + 0.01 * y, 10 * simulate_wave(3000, 4, seed=1)[1])
    is_test = np.arange(3000) < 2000
    model = fit(select_conditions(observations, ~is_test), method, **full_settings)
    scores = score(model.predict(select_conditions(observations, is_test)), observations)
    check_accuracy(
        {
            f"coverage of the 90% interval, target {index}": (coverage, 0.9, 0.05)
            for index, coverage in enumerate(scores["coverage_90"], start=1)
        }
    )


@pytest.mark.parametrize(("scale", "shift"), [(1000, -1e6), (1e4, 0), (1e-6, 0)])
def test_fit_is_equivariant_to_target_units(method, fast_settings, model, scale, shift):
    x, y = simulate_wave()
    original, rescaled = make_observations(x, y), make_observations(x, scale * y + shift)
    expected = model.predict(original)
    actual = fit(rescaled, method, **fast_settings).predict(rescaled)
    for name in ("mean", *select_quantile_names(expected)):
        np.testing.assert_allclose((actual[name] - shift) / scale, expected[name], atol=1e-3)
    for name in ("aleatoric", "epistemic"):
        np.testing.assert_allclose(actual[name] / scale**2, expected[name], rtol=0.01, atol=1e-5)
    unitless = ["r2", "coverage_90", "ence", "aleatoric_ratio", "epistemic_ratio"]
    xr.testing.assert_allclose(
        score(actual, rescaled)[unitless], score(expected, original)[unitless], rtol=0.02
    )


def test_fit_resolves_tiny_noise_on_large_offsets(method, full_settings, check_accuracy):
    skip_without_variances(method)
    x, y = simulate_wave(400, noise=1)
    y = 1000 + 0.01 * (y + 2 * np.sin(2 * x)[:, None])
    model = fit(make_observations(1.7e9 + x, y), method, **full_settings)
    predictions = model.predict(make_inputs(1.7e9 + GRID)).squeeze()
    error = np.abs(predictions["mean"] - 1000 - 0.03 * np.sin(2 * GRID)).mean()
    noise = predict_mean_noise(model, make_inputs(1.7e9 + GRID))
    check_accuracy(
        {
            "error of the mean, y = 1000 ± 0.01": (error, 0, 0.003),
            "noise variance, y = 1000 ± 0.01": (noise, 1e-4, 3e-5),
        }
    )


def test_fit_estimates_noise_per_target(method, full_settings, check_accuracy):
    skip_without_variances(method)
    x, _ = simulate_wave(400)
    noise = np.random.default_rng(1).standard_normal((2, 400, 3))
    trend = 0.05 * x[:, None]
    observations = make_observations(x, trend + 0.01 * noise[0], trend + 10 * noise[1])
    model = fit(observations, method, **full_settings)
    first, second = predict_mean_noise(model, make_inputs(GRID))
    check_accuracy(
        {
            "noise variance of target 1, σ = 0.01": (first, 1e-4, 3e-5),
            "noise variance of target 2, σ = 10": (second, 100, 30),
        }
    )


X, Y = simulate_wave(60)
DEGENERATE_DATA = {
    "noise-free": (X, np.sin(X)[:, None].repeat(2, axis=1)),
    "identical repeats": (X, Y[:, [0, 0]]),
    "a constant input": (np.column_stack([X, np.full(60, 7.0)]), Y),
    "a constant target": (X, np.full((60, 2), 0.1)),
    "a target of zeros": (X, np.zeros((60, 2))),
    "ragged repeats": (X, np.column_stack([Y[:, 0], np.where(X > 0, Y[:, 1], np.nan)])),
}


@pytest.mark.filterwarnings("ignore:Numerical errors caused some negative:UserWarning:hetgpy")
@pytest.mark.parametrize("case", DEGENERATE_DATA)
def test_fit_on_degenerate_data_predicts_finite_values(method, full_settings, case):
    observations = make_observations(*DEGENERATE_DATA[case])
    if method in WRAPPER_METHODS and "target" in case:  # the wrapped packages cannot fit these
        with pytest.raises(NotApplicableError, match="never varies"):
            fit(observations, method)
        return
    predictions = predict_defined(fit(observations, method, **full_settings), observations)
    assert np.isfinite(predictions.to_dataarray()).all()
    if not load_method(method).predicts_quantiles:
        assert (predictions["aleatoric"] > 0).all()
        assert (predictions["epistemic"] >= 0).all()
    if "target" in case:
        np.testing.assert_allclose(predictions["mean"], observations["y"][0, 0], atol=1e-12)


def test_fit_treats_rounding_error_in_an_input_as_constant(method, fast_settings):
    x = np.column_stack([X, np.resize([0.3, 0.1 + 0.2], len(X))])
    model = fit(make_observations(x, Y), method, **fast_settings)
    xr.testing.assert_allclose(
        model.predict(make_inputs(GRID, 0.3000001)),
        model.predict(make_inputs(GRID, 0.3)),
        rtol=1e-3,
        atol=1e-4,
    )


def test_predict_at_huge_input_is_finite_or_raises(model):
    assert np.isfinite(predict_defined(model, make_inputs([-1e12, 1e12])).to_dataarray()).all()
    with pytest.raises(UserError, match=r"input 'x0' has the value 9\.9e\+37"):
        model.predict(make_inputs([0, 9.9e37]))


def test_predict_is_repeatable_with_positive_epistemic_variance(method, model):
    predictions = model.predict(make_inputs(GRID))
    assert load_method(method).predicts_quantiles or (predictions["epistemic"] > 0).all()
    xr.testing.assert_identical(predictions, model.predict(make_inputs(GRID)))


def test_input_var_is_the_variance_of_the_mean_over_input_errors(method, model):
    skip_without_variances(method)
    x, errors = GRID[::5], 0.15 * ndtri((np.arange(200) + 0.5) / 200)
    perturbed = make_inputs((x[:, None] + errors).ravel())
    means = model.predict(perturbed)["mean"].values.reshape(len(x), -1)
    actual = model.predict(make_inputs(x), input_sd={"x0": 0.15})
    assert np.abs(actual["input_var"].squeeze() - means.var(1)).mean() < 0.15 * means.var(1).mean()
    xr.testing.assert_identical(actual.drop_vars("input_var"), model.predict(make_inputs(x)))
    assert model.predict(make_inputs(x), input_sd={"x0": 0})["input_var"].max() < 1e-12


def test_predict_treats_rows_independently(model):
    padded_grid = np.concatenate([np.full(3001, 1e3), GRID[::-1]])
    padded = model.predict(make_inputs(padded_grid)).to_dataarray().values[:, :3000:-1]
    np.testing.assert_allclose(padded, model.predict(make_inputs(GRID)).to_dataarray(), rtol=1e-6)


def test_fit_is_determined_by_the_seed(method, fast_settings, model):
    same_seed, other_seed = (
        fit(make_observations(*simulate_wave()), method, seed, **fast_settings) for seed in (0, 1)
    )
    xr.testing.assert_identical(
        same_seed.predict(make_inputs(GRID)), model.predict(make_inputs(GRID))
    )
    is_equal = other_seed.predict(make_inputs(GRID)).equals(model.predict(make_inputs(GRID)))
    assert is_equal == load_method(method).is_deterministic, (
        "DETERMINISTIC must be true exactly if the seed has no effect"
    )


def test_fit_and_predict_work_with_autograd_disabled(method, fast_settings, model):
    with torch.no_grad(), torch.inference_mode():
        predictions = fit(make_observations(*simulate_wave()), method, **fast_settings).predict(
            make_inputs(GRID)
        )
    xr.testing.assert_identical(predictions, model.predict(make_inputs(GRID)))


def test_fit_and_predict_accept_tensors_that_require_grad(method, fast_settings, model):
    x, y = simulate_wave()
    x, y, grid = (
        torch.tensor(array, requires_grad=True) for array in (x.repeat(2), y.ravel(), GRID)
    )
    predictions = fit(x, y, method, targets="y0", **fast_settings).predict(grid)
    xr.testing.assert_equal(predictions, model.predict(make_inputs(GRID)))


def test_batched_fit_equals_separate_fit(method, fast_settings, model):
    tasks = [
        (make_observations(*simulate_wave(seed=1)), 3),
        (make_observations(*simulate_wave()), 0),
        (make_observations(*simulate_wave(90)), 0),
    ]
    _, batched, _ = fit_models(tasks, method, parse_method_settings(method, fast_settings))
    xr.testing.assert_allclose(
        batched.predict(make_inputs(GRID)), model.predict(make_inputs(GRID)), rtol=1e-3, atol=1e-5
    )


def test_saved_model_predicts_the_same_in_a_new_process(method, fast_settings, tmp_path):
    x, y = simulate_wave(80)
    rig = np.where(np.arange(80) % 3, "zinc", "alloy")
    table = pd.DataFrame({"rig": rig, "t": np.exp(x), "a": 50 * y[:, 0] + 9, "b": 50 * y[:, 1] + 9})
    table.to_csv(tmp_path / "table.csv", index=False)
    table_options = {"inputs": ["rig", "t"], "targets": {"y": ["a", "b"]}, "log": ["t"]}
    model = fit(read_table(tmp_path / "table.csv", **table_options), method, **fast_settings)
    model.save(tmp_path / "model")
    program = (
        "import json, sys, pandas, secondguess;"
        "rows = pandas.DataFrame({'t': [0.5, 2.0], 'rig': 'zinc'});"
        "predictions = secondguess.load('model', sys.argv[1]).predict(rows);"
        "print(json.dumps(predictions.to_dataarray().values.tolist()))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, method], cwd=tmp_path)
    expected = model.predict(pd.DataFrame({"rig": "zinc", "t": [0.5, 2.0]})).to_dataarray()
    np.testing.assert_allclose(json.loads(output), expected, rtol=1e-5)


def test_recalibration_corrects_both_variances_and_is_saved(
    method, fast_settings, check_accuracy, tmp_path
):
    skip_without_variances(method)
    x, y = simulate_wave(3000, noise=0.3)
    observations = make_observations(x, y + np.random.default_rng(1).normal(0, 0.5, (3000, 1)))
    is_test = np.arange(3000) < 1000
    fit(select_conditions(observations, ~is_test), method, recalibrate=0.4, **fast_settings).save(
        tmp_path / "model"
    )
    scores = score(
        load(tmp_path / "model", method).predict(select_conditions(observations, is_test)),
        observations,
    )
    ratios = ("aleatoric_ratio", "epistemic_ratio")
    check_accuracy({f"{name} after recalibration": (scores[name], 1, 0.3) for name in ratios})


def test_fit_stage_does_not_leak_test_targets(method, fast_settings, tmp_path):
    x, y = simulate_wave(100)
    observations = make_observations(x, y, group=np.arange(100) // 2)
    split = Split(folds=2)
    fold, _ = split.compute_folds(
        get_schema(observations), x[:, None], observations["group"].values, 0
    )
    altered = make_observations(
        x, np.where(fold.test[:, None], 1e4 - y, y), group=np.arange(100) // 2
    )

    def run_fit_stage(name, data):
        data_path, predictions_path, models_directory = (
            tmp_path / name / part for part in ("data", "predictions", "models")
        )
        write_store(data, data_path)
        fit_stage.run_job(
            data_path,
            predictions_path,
            models_directory,
            tmp_path / name / "training",
            split=split,
            method=method,
            settings=fast_settings,
            seeds=[0],
            code_fingerprint="test",
        )
        predictions = open_store(predictions_path).isel(seed=0, drop=True)
        return predictions, load(models_directory / "seed0-fold0", method)

    before, model = run_fit_stage("before", observations)
    after, same_model = run_fit_stage("after", altered)
    xr.testing.assert_identical(
        model.predict(make_inputs(GRID)), same_model.predict(make_inputs(GRID))
    )
    # A variable that only the other folds' models predict, such as a bound, is NaN in this fold.
    tested = after.isel(condition=fold.test)
    tested = tested.drop_vars(
        [name for name in set(after) - set(before) if tested[name].isnull().all()]
    )
    xr.testing.assert_equal(before.isel(condition=fold.test), tested)
    assert not before.isel(condition=fold.train).equals(after.isel(condition=fold.train))
    held_out = model.predict(select_conditions(observations, fold.test))
    xr.testing.assert_equal(before.isel(condition=fold.test).drop_vars("fold"), held_out)
