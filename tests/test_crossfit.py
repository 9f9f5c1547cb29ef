"""The method `crossfit`, on simulated data whose true variances are known."""

import numpy as np
import pytest
from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit, interval
from secondguess.core.checkpoints import NO_CHECKPOINTS
from secondguess.core.errors import NotApplicableError
from secondguess.core.outliers.isolation import has_isolated_conditions
from secondguess.core.problem import Problem
from secondguess.core.repeats import Repeats
from secondguess.gp import cross_validation
from secondguess.methods._base import load_method
from secondguess.methods.crossfit import Settings
from secondguess.methods.crossfit.base_learners import MeanVariance, fit_networks
from secondguess.methods.crossfit.epistemic_scale import estimate_epistemic_scale
from secondguess.methods.crossfit.feature_selection import select_features
from secondguess.methods.crossfit.stacking import StackingWeights

FAST_SETTINGS = {"members": 2, "hidden": (32, 32), "epochs": 150}
GRID = np.linspace(-1.9, 1.9, 200)


def simulate_hidden_input(condition_count, repeat_count=2):
    """Return x and y with aleatoric variance 0.09 and irreducible epistemic variance 0.25."""
    x, y = simulate_wave(condition_count, repeat_count)
    return x, y + np.random.default_rng(1).normal(0, 0.5, (condition_count, 1))


def compute_average_variances(model):
    """Return the aleatoric and epistemic variances of `model`, averaged over `GRID`."""
    averages = model.predict(make_inputs(GRID)).mean()
    return averages["aleatoric"].item(), averages["epistemic"].item()


def test_crossfit_is_the_default_and_detects_error_common_to_all_members():
    model = fit(make_observations(*simulate_hidden_input(500)), **FAST_SETTINGS)
    assert model.method == "crossfit"
    assert compute_average_variances(model) == pytest.approx((0.09, 0.25), rel=0.2)
    assert not model.diagnoses()["y0"].warning


def test_crossfit_is_calibrated_on_data_small_enough_to_memorise():
    rng = np.random.default_rng(0)
    test_x = rng.uniform(-1, 1, (500, 4))

    def compute_true_mean(x):
        return np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2 - x[:, 3]

    total_epistemic = total_squared_error = 0.0
    for seed in range(6):
        x = rng.uniform(-1, 1, (50, 4))
        y = compute_true_mean(x)[:, None] + rng.normal(0, 0.02, (50, 2))
        model = fit(make_observations(x, y), seed=seed, **FAST_SETTINGS)
        predictions = model.predict(make_inputs(*test_x.T)).squeeze()
        total_epistemic += predictions["epistemic"].mean()
        total_squared_error += ((predictions["mean"] - compute_true_mean(test_x)) ** 2).mean()
    assert 2 / 3 < total_epistemic / total_squared_error < 1.5


def test_crossfit_separates_variances_with_few_repeated_conditions():
    x, y = simulate_hidden_input(600, repeat_count=4)
    y[40:, 1:] = np.nan
    model = fit(make_observations(x, y), **FAST_SETTINGS)
    assert compute_average_variances(model) == pytest.approx((0.09, 0.25), rel=0.3)


def test_crossfit_without_repeats_reports_total_variance_and_warns(caplog):
    model = fit(make_observations(*simulate_hidden_input(500, repeat_count=1)), **FAST_SETTINGS)
    aleatoric, epistemic = compute_average_variances(model)
    assert aleatoric < 1e-9
    assert epistemic == pytest.approx(0.34, rel=0.2)
    assert "split into aleatoric and epistemic variance cannot be known" in caplog.text


def test_crossfit_epistemic_variance_increases_outside_the_training_range():
    model = fit(make_observations(*simulate_hidden_input(100)), **FAST_SETTINGS)
    max_inside = model.predict(make_inputs(GRID))["epistemic"].max().item()
    for sign in (-1, 1):
        outside = model.predict(make_inputs(sign * np.array([5, 10, 100, 1e4])))["epistemic"]
        assert (np.diff([max_inside, *outside.values.ravel()]) > 0).all()


def test_crossfit_epistemic_variance_increases_in_a_gap():
    x, y = simulate_wave(300, 2, 0.1)
    model = fit(make_observations(x[abs(x) > 1], y[abs(x) > 1]), **FAST_SETTINGS)
    near_data, in_gap = model.predict(make_inputs([1.5, 0]))["epistemic"].values.ravel()
    assert in_gap > 20 * near_data


def test_crossfit_subsamples_large_data_for_the_gaussian_process():
    model = fit(make_observations(*simulate_hidden_input(9000)), **FAST_SETTINGS | {"epochs": 5})
    assert len(model.weights[0]["process/mean/x"]) == 500
    assert compute_average_variances(model) == pytest.approx((0.09, 0.25), rel=0.1)


@pytest.mark.parametrize("condition_count", [2, 3, 6])
def test_crossfit_predicts_positive_variances_from_few_conditions(condition_count):
    model = fit(make_observations(*simulate_wave(condition_count, 6)), **FAST_SETTINGS)
    predictions = model.predict(make_inputs(GRID))
    assert (predictions[["aleatoric", "epistemic"]].to_dataarray() > 1e-3).all()


def test_crossfit_rejects_a_single_group():
    with pytest.raises(NotApplicableError, match=r"2 training groups, got 1.*different groups"):
        fit(make_observations(*simulate_wave(20), group=np.zeros(20, int)))


@pytest.mark.parametrize("subsample_size", [60, 25])
def test_out_of_fold_means_exclude_the_predicted_group(subsample_size, monkeypatch):
    """The inputs identify each group's offset, so any leakage would predict it."""

    def draw_subsample_mask(condition_count, rng):
        return rng.permutation(condition_count) < subsample_size

    monkeypatch.setattr(cross_validation, "_draw_subsample_mask", draw_subsample_mask)
    rng = np.random.default_rng(0)
    group = np.arange(60) // 4
    x = rng.normal(size=(15, 6))[group] + rng.normal(0, 0.01, (60, 6))
    y = Repeats(rng.normal(size=15)[group], np.arange(60))
    problem = Problem(x, y, group, seed=0)

    settings = Settings(**FAST_SETTINGS, early_stopping=False)
    (network_fit,) = fit_networks([problem], settings, [rng], NO_CHECKPOINTS)
    gp_mean = cross_validation.cross_validate_kriging(problem, rng)["mean"]
    for mean in (network_fit.out_of_fold.mean, gp_mean):
        assert np.mean((mean - y.mean) ** 2) > y.mean.var() / 2
    in_sample_mean = network_fit.out_of_fold.mean + network_fit.in_sample_shift
    assert np.mean((in_sample_mean - y.mean) ** 2) < 0.01


def test_stacking_favours_the_better_learner_unless_network_variance_is_large():
    y, network_error, gp_error = np.random.default_rng(0).normal(size=(3, 5000))
    networks = MeanVariance(y + network_error, np.ones(5000))
    gp = MeanVariance(y + 2 * gp_error, np.ones(5000))
    stacking = StackingWeights.fit(y, networks, gp)
    assert stacking.network_weight == pytest.approx(4 / 5, abs=0.02)  # inverse-variance weighting

    local_factor = stacking.compute_local_factor(MeanVariance(np.ones(2), np.array([1, 1e6])))
    combined = stacking.combine_values(np.ones(2), np.zeros(2), local_factor)
    assert combined == pytest.approx([stacking.network_weight, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("epistemic", "aleatoric", "expected"), [(0.5, 0.1, 0.5), (0.01, 100, 0.01)]
)
def test_epistemic_scale_departs_from_its_prior_only_if_residuals_are_informative(
    epistemic, aleatoric, expected
):
    rng = np.random.default_rng(0)
    y = rng.normal(0, epistemic**0.5, (2000, 1)) + rng.normal(0, aleatoric**0.5, (2000, 2))
    residuals = Repeats(y.ravel(), np.arange(2000).repeat(2))
    scale = estimate_epistemic_scale(0.01, residuals, np.full(2000, aleatoric), np.arange(2000))
    assert scale == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(("has_steps", "bounds"), [(True, (0.1, 1)), (False, (0, 0))])
def test_crossfit_uses_trees_for_steps_and_not_for_smooth_data(has_steps, bounds):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 3))
    mean = np.floor(2 * x[:, 0]) % 2 + (x[:, 1] > 0) if has_steps else np.sin(x.sum(axis=1))
    observations = make_observations(x, mean[:, None] + rng.normal(0, 0.02, (200, 2)))
    models = (fit(observations, seed=seed, **FAST_SETTINGS | {"epochs": 30}) for seed in range(3))
    shares = [model.diagnoses()["y0"].figures["trees_share"] for model in models]
    assert bounds[0] <= np.median(shares) <= bounds[1]


@pytest.mark.parametrize("relevant_count", [2, 12])
def test_select_features_drops_only_irrelevant_features(relevant_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 12))
    y = x[:, :relevant_count] @ 0.7 ** np.arange(relevant_count) / 1.4 + rng.normal(0, 0.005, 120)
    problem = Problem(x, Repeats(y, np.arange(120)), np.arange(120), seed=0)
    selected = select_features(problem, rng)
    assert set(range(relevant_count)) <= set(selected)
    assert len(selected) <= relevant_count + 1


def test_crossfit_extrapolation_variance_follows_each_edge_and_grows_slowly_far_away():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 150)
    y = (np.maximum(x, 0) * np.sin(9 * x))[:, None] + rng.normal(0, 0.02, (150, 2))
    model = fit(make_observations(x, y), **FAST_SETTINGS | {"epochs": 30})
    flat_edge, oscillating_edge = model.weights[0]["reach/slope_variances"].ravel()
    assert oscillating_edge > 2 * flat_edge

    near, far = (model.predict(make_inputs([value])).squeeze() for value in (1.2, 1000))
    assert abs(near["mean"] - 1.2 * np.sin(9 * 1.2)) < 3 * near["epistemic"] ** 0.5
    assert near["epistemic"] < far["epistemic"] < 30 * y.var()


def test_crossfit_does_not_apply_a_rough_edges_error_just_beyond_a_smooth_edge():
    """Without noise, y is easy to extrapolate in the second input, and hard in the first."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, 2))
    y = np.sin(7 * x[:, :1]) + x[:, 1:] ** 2
    model = fit(make_observations(x, y.repeat(2, axis=1)), **FAST_SETTINGS | {"epochs": 10})
    first = np.linspace(-0.8, 0.8, 50)
    inside, near, far = (
        model.predict(make_inputs(first, np.full(50, second)))["epistemic"].mean()
        for second in (0.95, 1.09, 1.5)
    )
    assert near < 20 * inside
    assert far > 1000 * inside


def test_crossfit_keeps_a_binary_outcome_within_its_support_far_from_the_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 100)
    y = rng.uniform(size=(100, 3)) < x[:, None]
    model = fit(make_observations(x, y), **FAST_SETTINGS | {"epochs": 20})
    predictions = model.predict(make_inputs([-1e4, -1, 0, 0.5, 1, 3, 1e4]))
    for values in (predictions["mean"], predictions["epistemic"], *interval(predictions).values()):
        assert ((values >= 0) & (values <= 1)).all()


def test_crossfit_aleatoric_variance_does_not_explode_beyond_the_data():
    x = np.linspace(0, 1, 120)
    y = np.random.default_rng(0).normal(size=(120, 3)) * np.exp(12 * x - 12)[:, None]
    model = fit(make_observations(x, y), **FAST_SETTINGS | {"epochs": 40})
    assert (model.predict(make_inputs([1.2, 2, 100]))["aleatoric"] < 20).all()


@pytest.mark.parametrize("method", ["crossfit", "gp"])
@pytest.mark.parametrize("has_isolated_condition", [False, True])
def test_predict_mean_equals_the_mean_of_predict(method, has_isolated_condition):
    x, y = simulate_wave(60, 3, 0.05)
    y[0] += 100 * has_isolated_condition
    settings = FAST_SETTINGS | {"epochs": 5} if method == "crossfit" else {}
    model = fit(make_observations(x, y), method, **settings)
    assert has_isolated_conditions(model.weights[0]) == has_isolated_condition

    features = model.scalings[0].compute_features(x[:, None], model.schema.inputs)
    arguments, implementation = (model.weights[0], features, model.settings), load_method(method)
    expected = implementation.predict(*arguments).mean
    np.testing.assert_allclose(implementation.predict_mean(*arguments), expected)
