"""Paired differences between methods, and the coverage of their confidence intervals."""

import numpy as np
import pytest
import xarray as xr
from factories import make_observations, make_predictions, simulate_wave
from scipy import stats

from secondguess.metrics.aggregation import score_methods
from secondguess.metrics.comparison import PairedLossAccumulator

X, Y = simulate_wave(300)


def compute_paired_interval(differences, group):
    """Return (mean, low, high) of two methods whose losses differ by (seed, condition) values."""
    accumulator = PairedLossAccumulator(2, group)
    common_losses = np.random.default_rng(0).normal(size=len(group))
    for seed_differences in differences:
        baseline_losses = np.where(np.isnan(seed_differences), np.nan, common_losses)
        accumulator.add_seed(np.stack([baseline_losses + seed_differences, baseline_losses]))
    estimate = accumulator.estimate_differences()
    return tuple(values[0, 1] for values in (estimate.mean, *estimate.compute_bounds()))


def estimate_coverage(
    seed_count,
    group_count,
    seed_sd=0.0,
    group_sd=0.0,
    group_size=1,
    tested_fraction=1.0,
    is_skewed=False,
):
    """Return the fraction of simulated intervals that contain the true difference, zero."""
    rng, group = np.random.default_rng(0), np.arange(group_count).repeat(group_size)

    def draw_noise(*shape):
        return rng.chisquare(2, shape) / 2 - 1 if is_skewed else rng.normal(size=shape)

    is_covered = []
    for _ in range(600):
        differences = (
            seed_sd * draw_noise(seed_count, 1)
            + group_sd * draw_noise(group_count)[group]
            + draw_noise(seed_count, len(group))
        )
        differences[rng.random(differences.shape) > tested_fraction] = np.nan
        _, low, high = compute_paired_interval(differences, group)
        is_covered.append(low <= 0 <= high)
    return np.mean(is_covered)


@pytest.mark.parametrize(
    ("seed_count", "group_count", "options"),
    [
        (5, 100, {}),
        (5, 100, {"seed_sd": 1}),
        (5, 100, {"group_sd": 2}),
        (10, 100, {"seed_sd": 0.3, "group_sd": 1}),
        (3, 25, {"seed_sd": 0.3, "group_sd": 1}),
        (5, 12, {"group_sd": 1, "group_size": 8}),
        (1, 50, {"group_sd": 1}),
        (20, 300, {"seed_sd": 0.1, "group_sd": 1, "tested_fraction": 0.1}),
        (5, 100, {"seed_sd": 0.1, "group_sd": 1, "is_skewed": True}),
    ],
    ids=str,
)
def test_paired_interval_has_nominal_coverage(seed_count, group_count, options):
    assert 0.92 <= estimate_coverage(seed_count, group_count, **options) <= 0.995


def test_paired_interval_matches_t_test_for_one_seed():
    differences = np.random.default_rng(0).normal(0.3, 1, 20)
    _, *bounds = compute_paired_interval(differences[None], np.arange(20))
    assert bounds == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())


def test_paired_interval_is_unbounded_for_one_group():
    interval = compute_paired_interval(np.ones((3, 9)), np.zeros(9, int))
    assert interval == pytest.approx((1, -np.inf, np.inf))


def test_score_methods_difference_equals_pair_nll_difference():
    predictions = {
        method: make_predictions(amplitude * np.sin(2 * X), 0.1, 0.05).expand_dims(seed=[0])
        for method, amplitude in {"exact": 1, "biased": 0.5}.items()
    }
    scores = score_methods(predictions, make_observations(X, Y), [0])
    exact, biased = scores["exact"].squeeze(), scores["biased"].squeeze()
    assert exact["difference"][1] == pytest.approx((exact["pair_nll"] - biased["pair_nll"]).item())
    assert exact["difference_high"][1] == pytest.approx(-biased["difference_low"][0].item())
    assert exact["difference_high"][1] < 0


def test_score_methods_is_independent_of_batch_size(monkeypatch):
    seeds, observations = [4, 5, 6], make_observations(X, Y)
    means = np.sin(2 * X) + np.random.default_rng(0).normal(0, 0.1, (2, 3, 300))
    predictions = {
        method: xr.concat(
            [make_predictions(mean, 0.1, 0.05) for mean in seed_means], xr.Variable("seed", seeds)
        )
        for method, seed_means in zip("ab", means, strict=True)
    }
    expected = score_methods(predictions, observations, seeds)
    monkeypatch.setattr("secondguess.metrics.aggregation.MAX_LOSSES_IN_MEMORY", 1)
    chunked = {method: values.chunk(seed=1) for method, values in predictions.items()}
    xr.testing.assert_identical(score_methods(chunked, observations, seeds)["a"], expected["a"])
