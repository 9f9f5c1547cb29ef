"""Joint models: the covariances between targets, against a known truth and under each setting."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from factories import make_inputs, make_observations
from scipy import stats
from test_graphs import install_fake_graphs
from torch import nn

import secondguess
from secondguess.core.errors import UserError
from secondguess.core.joint import COVARIANCE_NAMES, get_diagonal, replace_variances
from secondguess.core.preprocessing import build_joint_problem
from secondguess.datasets.sources import correlated_targets
from secondguess.model.fitting import fit_models, parse_method_settings
from secondguess.model.intervals import add_prediction_columns
from secondguess.nn import data, sampling
from secondguess.nn.joint import JointGaussian, RepeatSummary, count_outputs
from secondguess.nn.joint_pair import split_covariance

METHODS = ["pair", "ensemble"]
INPUTS = make_inputs(np.linspace(-2, 2, 9))


def simulate_targets(condition_count=60, target_count=2):
    """Return x, and (target, condition, repeat) values whose noise has the correlation 0.8."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, condition_count)
    noise = rng.normal(size=(target_count, condition_count, 2)) + 2 * rng.normal(size=(len(x), 2))
    return x, np.sin(x + np.arange(target_count)[:, None])[..., None] + 0.1 * noise


X, Y = simulate_targets()
OBSERVATIONS = make_observations(X, *Y)


def fit_briefly(observations=OBSERVATIONS, method="pair", **settings):
    return secondguess.fit(observations, method, joint=True, **{"epochs": 8} | settings)


def get_correlations(predictions, variance):
    matrices = predictions[COVARIANCE_NAMES[variance]].values
    return replace_variances(matrices, np.ones(matrices.shape[:-1]))


def assert_valid_covariances(predictions):
    for variance, name in COVARIANCE_NAMES.items():
        matrices = predictions[name]
        assert matrices.dims == ("condition", "target", "other_target")
        assert np.isfinite(matrices).all()
        np.testing.assert_array_equal(matrices, matrices.values.mT)
        np.testing.assert_array_equal(get_diagonal(matrices.values), predictions[variance])
        assert np.linalg.eigvalsh(get_correlations(predictions, variance)).min() > -1e-9


@pytest.mark.parametrize("target_count", [1, 2, 5])
def test_loss_equals_the_multivariate_normal_nll(target_count):
    generator = torch.Generator().manual_seed(0)
    outputs = torch.randn(1, count_outputs(target_count), 4, generator=generator).double() / 2
    y = torch.randn(1, target_count, 4, generator=generator).double()
    gaussian = JointGaussian.from_outputs(outputs, target_count)
    loss = gaussian.compute_nll(RepeatSummary(torch.ones_like(y), y, 0 * y, y), beta=0.0)[0]
    rows = y[0].T, gaussian.mean[0].T, gaussian.compute_covariance()[0]
    expected = [-stats.multivariate_normal.logpdf(*row) for row in zip(*rows, strict=True)]
    np.testing.assert_allclose(target_count * (loss + np.log(2 * np.pi)) / 2, expected, rtol=1e-4)


def test_split_covariance_recovers_a_gaussian_pair():
    aleatoric, epistemic = stats.wishart(5, np.diag([1e-6, 1, 1e4])).rvs(2, random_state=0)
    total = aleatoric + epistemic
    conditional = total - epistemic @ np.linalg.solve(total, epistemic)
    arguments = np.linalg.cholesky(total), epistemic, conditional
    np.testing.assert_allclose(
        split_covariance(*map(torch.tensor, arguments)), [aleatoric, epistemic]
    )


def test_pair_model_recovers_the_true_covariances_with_missing_values():
    observations = correlated_targets.load([], correlated_targets.Settings(conditions=1500, seed=1))
    y = observations["y"].values
    y[np.random.default_rng(0).random(y.shape) < 0.1] = np.nan
    predictions = fit_briefly(observations, epochs=None).predict(
        make_inputs(X).set_axis(["x"], axis=1)
    )
    assert_valid_covariances(predictions)
    for variance, expected in (
        ("aleatoric", np.mean((0.3 + X / 20) ** 2)),
        ("epistemic", 0.16),
    ):
        correlation = get_correlations(predictions, variance).mean(axis=0)
        np.testing.assert_allclose(
            correlation, observations[f"true_{variance}_correlation"], atol=0.2
        )
        np.testing.assert_allclose(predictions[variance].mean("condition"), expected, rtol=0.25)


def test_ensemble_learns_a_correlation_that_varies_with_the_input():
    rng = np.random.default_rng(0)
    x, (first, second) = rng.uniform(-2, 2, (2000, 1)), rng.normal(size=(2, 2000, 1))
    correlation = 0.9 * np.tanh(x)
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    model = fit_briefly(make_observations(x, x + first, second), "ensemble", members=2, epochs=12)
    actual = get_correlations(model.predict(INPUTS), "aleatoric")[:, 0, 1]
    np.testing.assert_allclose(actual, 0.9 * np.tanh(INPUTS["x0"]), atol=0.15)


@pytest.mark.parametrize("method", METHODS)
def test_covariances_follow_the_units(method):
    expected = fit_briefly(method=method).predict(INPUTS)
    actual = fit_briefly(make_observations(X, 1e6 * Y[0] + 1e9, 1e-6 * Y[1]), method).predict(
        INPUTS
    )
    assert_valid_covariances(actual)
    for name in COVARIANCE_NAMES.values():
        scales = np.outer([1e6, 1e-6], [1e6, 1e-6])
        np.testing.assert_allclose(actual[name] / scales, expected[name], rtol=0.01, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target_count", [1, 16])
def test_covariances_are_valid_far_from_the_data(method, target_count):
    x, y = simulate_targets(target_count=target_count)
    model = fit_briefly(make_observations(x, *y), method, hidden=16)
    assert_valid_covariances(model.predict(make_inputs([-1e9, -50, 0, 1e4])))


@pytest.mark.parametrize("method", METHODS)
def test_collinear_targets_are_almost_perfectly_correlated(method):
    model = fit_briefly(make_observations(X, Y[0], 3 - 2 * Y[0]), method, members=2, epochs=150)
    predictions = model.predict(INPUTS[1:-1])
    assert_valid_covariances(predictions)
    assert get_correlations(predictions, "aleatoric")[:, 0, 1].max() < -0.9


def build_backbone(input_shape):
    return nn.Sequential(nn.Linear(input_shape[0], 8), nn.Tanh())


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pair", {"no_answer": "constant", "members": 2}),
        ("pair", {"backbone": build_backbone}),
        ("pair", {"bounds": {"y0": (-2, 2)}}),
        ("ensemble", {"recalibrate": 0.3}),
        ("ensemble", {"members": 1}),
    ],
)
def test_model_survives_saving_and_propagates_input_errors(method, settings, tmp_path):
    model = fit_briefly(method=method, **settings)
    predictions = model.predict(INPUTS, {"x0": 0.01})
    assert_valid_covariances(predictions)
    model.save(tmp_path / "model")
    loaded = secondguess.load(tmp_path / "model", backbone=settings.get("backbone"))
    xr.testing.assert_identical(loaded.predict(INPUTS, {"x0": 0.01}), predictions)
    change = model.predict(INPUTS + 0.01)["mean"] - model.predict(INPUTS - 0.01)["mean"]
    np.testing.assert_allclose(predictions["input_var"], change**2 / 4, rtol=0.1, atol=1e-7)
    assert len(secondguess.suggest(loaded, INPUTS, 3)) == 3


def test_recalibration_transfers_variance_with_its_correlations():
    rng = np.random.default_rng(0)
    x, hidden = rng.uniform(-2, 2, 400), rng.normal(size=(400, 1))
    y = [sign * hidden + rng.normal(0, 0.2, (400, 2)) for sign in (1, -1)]
    model = fit_briefly(make_observations(x, *y), "ensemble", members=2, epochs=20, recalibrate=0.3)
    assert get_correlations(model.predict(INPUTS), "epistemic")[:, 0, 1].mean() < -0.7


def test_diverged_model_predicts_nan():
    settings = parse_method_settings("pair", {"joint": True, "epochs": 8, "learning_rate": 1e30})
    (model,) = fit_models([(OBSERVATIONS, 0)], "pair", settings)
    assert model.has_diverged
    assert model.predict(INPUTS)["epistemic_covariance"].isnull().all()


@pytest.mark.parametrize("method", METHODS)
def test_graphed_training_matches_eager_without_synchronising(monkeypatch, method):
    monkeypatch.setattr(data, "build_sampler", sampling.DeviceSampler)
    x, y = simulate_targets(250, 3)
    arguments = {"observations": make_observations(x, *y), "method": method, "members": 2}
    expected = fit_briefly(**arguments, epochs=12, device="cpu").predict(INPUTS)
    graphs = install_fake_graphs(monkeypatch)
    actual = fit_briefly(**arguments, epochs=12, device="cpu").predict(INPUTS)
    assert max(graph.replay_count for graph in graphs) >= 2
    xr.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6)


def test_table_of_predictions_scores_as_the_dataset_does():
    table = pd.DataFrame({"x0": X.repeat(2), "y0": Y[0].ravel(), "y1": Y[1].ravel()})
    model = fit_briefly()
    rows = add_prediction_columns(table[["x0"]], model.predict(table))
    assert list(rows.columns[-2:]) == ["y0_y1_aleatoric_cov", "y0_y1_epistemic_cov"]
    expected = secondguess.score(model.predict(OBSERVATIONS), OBSERVATIONS)
    assert expected["joint_pair_nll"] != expected["diagonal_pair_nll"]
    for predictions in (rows, model.predict(table)):
        actual = secondguess.score(predictions, table, inputs=["x0"], targets=["y1", "y0"])
        assert actual["joint_pair_nll"].item() == pytest.approx(expected["joint_pair_nll"].item())


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("crossfit", {}, "`joint` applies only to the methods pair, ensemble"),
        ("pair_direct", {}, "`joint` applies only to the methods pair, ensemble"),
        ("pair", {"density": "student"}, "needs the density 'gaussian'"),
        ("pair", {"estimator": "sampling"}, "needs the estimator 'quadrature'"),
        ("ensemble", {"transform": {"y0": "asinh"}}, "combined with `transform`"),
        ("ensemble", {"batch_offsets": True}, "combined with `batch_offsets`"),
        ("pair", {"learn_input_scales": True}, "combined with `learn_input_scales`"),
    ],
)
def test_unsupported_setting_is_rejected(method, settings, message):
    with pytest.raises(UserError, match=message):
        secondguess.fit(OBSERVATIONS, method, joint=True, **settings)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([Y[0], 0 * Y[1]], "'y1' is constant"),
        (simulate_targets(target_count=17)[1], "at most 16 targets, and there are 17"),
        ([Y[0] * [1, np.nan], Y[1] * [np.nan, 1]], "hold all 2 targets, and there are 0"),
        ([Y[0], Y[1] * [np.nan, 1]], "repeats that hold all targets, and 0 of 60"),
        (Y[..., :1], "a pair model learns from repeats"),
    ],
)
def test_unsupported_data_is_rejected(targets, message):
    with pytest.raises(UserError, match=message):
        fit_briefly(make_observations(X, *targets))


def test_covariance_operator_is_rejected():
    with pytest.raises(UserError, match="not available with `joint`"):
        secondguess.covariance_operator(fit_briefly(), INPUTS[:1], "y0")


def test_subproblem_keeps_all_targets():
    problem, _ = build_joint_problem(OBSERVATIONS, seed=0)
    mask = np.arange(len(problem.x)) % 3 == 0
    np.testing.assert_array_equal(problem.select_conditions(mask).y.mean, problem.y.mean[mask])
