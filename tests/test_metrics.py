"""The metrics, against other libraries, brute force, and simulations with known parameters."""

import warnings
from itertools import permutations

import numpy as np
import pytest
import scoringrules
import xarray as xr
from factories import make_observations, make_predictions, simulate_wave
from scipy import stats
from sklearn.metrics import roc_auc_score

from secondguess import score
from secondguess.metrics.scoring import score_with_curves

with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # invalid escape sequences
    from uncertainty_toolbox import metrics_accuracy, metrics_calibration, metrics_scoring_rule

X, Y = simulate_wave(300)


def compute_metrics(y, mean, aleatoric, epistemic, group=None):
    """Return the metrics by name, for `y` of shape (condition, repeat)."""
    observations = make_observations(np.arange(len(y)), y, group=group)
    scores = score(make_predictions(mean, aleatoric, epistemic), observations)
    return {name: values.item() for name, values in scores.items()}


def simulate_repeats(condition_count, repeat_count, aleatoric, epistemic, seed=0):
    """Return repeats, and a predicted mean of 0 whose squared error has the mean `epistemic`."""
    rng = np.random.default_rng(seed)
    true_mean = rng.normal(0, np.sqrt(epistemic), (condition_count, 1))
    noise = rng.normal(0, np.sqrt(aleatoric), (condition_count, repeat_count))
    return true_mean + noise, np.zeros(condition_count)


@pytest.fixture
def ragged_data():
    """(y, mean, aleatoric, epistemic), with one to four repeats per condition."""
    rng = np.random.default_rng(0)
    y = rng.normal(3, 2, (300, 4))
    y[np.arange(4) >= rng.integers(1, 5, (300, 1))] = np.nan
    return y, rng.normal(3, 1, 300), rng.uniform(1, 4, 300), rng.uniform(0.1, 1, 300)


def test_standard_metrics_match_other_libraries(ragged_data):
    y, mean, aleatoric, epistemic = ragged_data
    condition_indices, _ = np.nonzero(~np.isnan(y))
    y, mean = y[~np.isnan(y)], mean[condition_indices]
    sd = np.sqrt(aleatoric + epistemic)[condition_indices]
    accuracy = metrics_accuracy.prediction_error_metrics(mean, y)
    levels = np.arange(1, 100) / 100
    fractions_below = [
        metrics_calibration.get_proportion_under_quantile(mean, sd, y, level) for level in levels
    ]
    expected = {
        "rmse": accuracy["rmse"],
        "r2": accuracy["r2"],
        "nll": metrics_scoring_rule.nll_gaussian(mean, sd, y),
        "crps": scoringrules.crps_normal(y, mean, sd).mean(),
        "interval_score_90": scoringrules.interval_score(
            y, *stats.norm(mean, sd).interval(0.9), 0.1
        ).mean(),
        "coverage_90": metrics_calibration.get_proportion_in_interval(mean, sd, y, 0.9),
        # uncertainty-toolbox's residual is μ − y, which rotates the curve by 180°.
        "quantile_error": np.abs(fractions_below - levels).mean(),
    }
    metrics = compute_metrics(*ragged_data)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_quantile_curve_counts_measurements_below_each_quantile():
    y = stats.norm(1, 1).ppf(np.linspace(0, 1, 2002)[1:-1]).reshape(-1, 2)
    predictions = make_predictions(np.zeros(1000), 0.5, 0.5)
    curve = score_with_curves(predictions, make_observations(np.arange(1000), y))["share_below"]
    expected = stats.norm(1, 1).cdf(stats.norm.ppf(curve["level"]))
    np.testing.assert_allclose(curve.squeeze(), expected, atol=1e-3)


def test_ence_averages_relative_sd_error_over_bins():
    sd = np.repeat(np.arange(1.0, 11), 4)
    factor = np.where(sd <= 5, 1.5, 0.9)
    y = (sd * factor)[:, None] * [1, -1]
    metrics = compute_metrics(y, np.zeros(40), sd**2 / 2, sd**2 / 2)
    assert metrics["ence"] == pytest.approx((0.5 + 0.1) / 2)


def test_pair_metrics_average_over_all_pairs(ragged_data):
    products, log_densities = [], []
    for repeats, mean, aleatoric, epistemic in zip(*ragged_data, strict=True):
        if pairs := list(permutations(repeats[~np.isnan(repeats)] - mean, 2)):
            distribution = stats.multivariate_normal(cov=epistemic + aleatoric * np.eye(2))
            products.append(np.prod(pairs, axis=1).mean())
            log_densities.append(np.mean(distribution.logpdf(pairs)))
    metrics = compute_metrics(*ragged_data)
    assert metrics["mean_error"] == pytest.approx(np.mean(products))
    assert metrics["mean_error_se"] == pytest.approx(stats.sem(products))
    assert metrics["pair_nll"] == pytest.approx(-np.mean(log_densities) / 2)


@pytest.mark.parametrize("repeat_count", [2, 5])
def test_metrics_recover_decomposition_from_repeats(repeat_count):
    y, mean = simulate_repeats(50_000, repeat_count, aleatoric=1, epistemic=0.25)
    metrics = compute_metrics(y, mean, aleatoric=2, epistemic=0.125)
    assert metrics["mean_error"] == pytest.approx(0.25, rel=0.06)
    assert metrics["epistemic_ratio"] == pytest.approx(0.5, rel=0.06)
    assert metrics["aleatoric_ratio"] == pytest.approx(2, rel=0.02)
    assert metrics["model_share"] == pytest.approx(0.2, rel=0.06)


def test_pair_nll_prefers_true_decomposition_where_nll_is_equal():
    y, mean = simulate_repeats(20_000, 2, aleatoric=1, epistemic=0.5)
    calibrated = compute_metrics(y, mean, aleatoric=1, epistemic=0.5)
    for variances in [(1.4, 0.1), (0.7, 0.8)]:
        assert compute_metrics(y, mean, *variances)["nll"] == pytest.approx(calibrated["nll"])
    for bias, *variances in [(0, 1.4, 0.1), (0, 0.7, 0.8), (0, 1, 1), (0, 1.5, 0.5), (0.2, 1, 0.5)]:
        assert compute_metrics(y, mean + bias, *variances)["pair_nll"] > calibrated["pair_nll"]


def test_epistemic_ratio_is_nan_if_mean_error_is_unresolved():
    samples = [simulate_repeats(200, 2, aleatoric=1, epistemic=0, seed=seed) for seed in range(100)]
    ratios = [compute_metrics(y, mean, 1, 0.1)["epistemic_ratio"] for y, mean in samples]
    assert np.isnan(ratios).mean() == pytest.approx(stats.norm.cdf(1), abs=0.1)


def test_epistemic_ratio_uses_true_mean_if_known():
    y, mean = simulate_repeats(50, 2, aleatoric=100, epistemic=0)
    observations = make_observations(np.arange(50), y)
    observations["true_mean"] = ("condition", "target"), np.full((50, 1), 0.5)
    scores = score(make_predictions(mean, 100, 0.5), observations)
    assert scores["epistemic_ratio"] == pytest.approx(2)


def test_mean_error_se_ignores_duplicates_within_group():
    y, mean = simulate_repeats(60, 2, aleatoric=1, epistemic=1)
    original = compute_metrics(y, mean, 1, 1)
    duplicated = compute_metrics(y.repeat(5, axis=0), mean.repeat(5), 1, 1, np.arange(60).repeat(5))
    assert duplicated["mean_error_se"] == pytest.approx(original["mean_error_se"])


def test_score_defines_only_standard_metrics_without_repeats():
    metrics = compute_metrics(*simulate_repeats(50, 1, aleatoric=1, epistemic=1), 1, 1)
    assert {name for name, value in metrics.items() if np.isfinite(value)} == {
        *("rmse", "r2", "nll", "crps"),
        *("coverage_90", "below_90", "above_90", "interval_score_90"),
        *("quantile_error", "ence", "strong_error", "chebyshev_violations"),
        *("mean_aleatoric", "sparsification_error"),
    }


def test_strong_error_detects_bias_that_ence_accepts():
    rng = np.random.default_rng(0)
    mean = rng.uniform(-1, 1, 20_000)
    true_mean = mean + 0.6 * np.sign(mean)
    y = rng.normal(true_mean, 0.8, (2, 20_000)).T  # the squared residual has the mean 1
    biased, unbiased = compute_metrics(y, mean, 0.5, 0.5), compute_metrics(y, true_mean, 0.64, 0)
    assert biased["ence"] < 0.02
    assert biased["strong_error"] == pytest.approx(0.6, abs=0.03)
    assert unbiased["strong_error"] < 0.03


def test_covariance_error_detects_epistemic_variance_at_wrong_conditions():
    epistemic = np.repeat([0.5, 1.5], 20_000)
    y, mean = simulate_repeats(40_000, 2, aleatoric=0.2, epistemic=epistemic[:, None])
    swapped = compute_metrics(y, mean, 0.2, epistemic[::-1])
    assert swapped["epistemic_ratio"] == pytest.approx(1, abs=0.03)
    assert swapped["covariance_error"] == pytest.approx(0.5, abs=0.02)
    assert compute_metrics(y, mean, 0.2, epistemic)["covariance_error"] < 0.02


def test_chebyshev_violations_equal_tail_probability():
    y, mean = simulate_repeats(40_000, 4, aleatoric=1, epistemic=0.75)  # ȳ has the variance 1
    metrics = compute_metrics(
        y, mean, aleatoric=0.2, epistemic=0.05
    )  # and is predicted to have 0.1
    assert metrics["chebyshev_violations"] == pytest.approx(2 * stats.norm.sf(1), abs=0.01)


def test_pair_diagnostics_match_their_definitions():
    y, mean = simulate_repeats(4, 2, aleatoric=1, epistemic=1)
    predictions = make_predictions(mean, 1, 1)
    ones = predictions["aleatoric"]
    predictions = predictions.assign(
        variance=2 * ones,
        second_variance=3 * ones,
        second_shift=0.25 * ones,
        covariance=ones * np.array([[1], [-1], [1], [1]]),
    )
    scores = score(predictions, make_observations(np.arange(4), y))
    grid = np.linspace(-20, 20, 4001)
    divergence = stats.entropy(stats.norm.pdf(grid, 0.5, 3**0.5), stats.norm.pdf(grid, 0, 2**0.5))
    assert scores["marginal_gap"] == pytest.approx(divergence)
    assert scores["negative_share"] == 0.25


def test_score_uses_only_conditions_that_each_seed_tested():
    predictions, observations = make_predictions(np.sin(2 * X), 0.1, 0.05), make_observations(X, Y)
    is_tested = xr.DataArray([X < 0, X > -1], {"seed": [0, 1]}, ["seed", "condition"])
    scores = score(predictions.where(is_tested).assign(fold=is_tested - 1), observations)
    for seed in (0, 1):
        expected = score(predictions.isel(condition=is_tested[seed].values), observations)
        xr.testing.assert_allclose(scores.sel(seed=seed, drop=True), expected)


def test_score_separates_held_out_region_from_other_conditions():
    epistemic, is_in_region = (X**2).round(), X > 1  # rounding creates ties
    predictions = make_predictions(np.sin(2 * X) + is_in_region, 0.1, epistemic)
    observations = make_observations(X, Y)
    scores = score(predictions.assign(in_region=("condition", is_in_region)), observations)
    inside = score(predictions.isel(condition=is_in_region), observations)
    outside = score(predictions.isel(condition=~is_in_region), observations)
    assert scores["region_auroc"] == pytest.approx(roc_auc_score(is_in_region, epistemic))
    assert scores["region_coverage_90"] == inside["coverage_90"]
    assert scores["rmse"] == outside["rmse"]


def test_sparsification_error_matches_brute_force():
    y = Y[:200, 0]
    variance = np.random.default_rng(0).uniform(size=200)

    def compute_curve(sort_keys):
        squares = y[np.argsort(sort_keys)] ** 2
        return np.sqrt([squares[:count].mean() / squares.mean() for count in range(200, 0, -10)])

    def compute_error(aleatoric):
        return compute_metrics(y[:, None], np.zeros(200), aleatoric, 0)["sparsification_error"]

    oracle_curve = compute_curve(y**2)
    assert compute_error(variance) == pytest.approx(np.mean(compute_curve(variance) - oracle_curve))
    assert compute_error(np.abs(y)) == pytest.approx(0, abs=1e-12)
    assert compute_error(1) == pytest.approx(np.mean(1 - oracle_curve))
