"""The epistemic fraction's confidence interval, on simulated data with a known fraction."""

from dataclasses import dataclass

import numpy as np
import pytest
from factories import make_observations, make_predictions
from scipy import stats

from secondguess import score
from secondguess.metrics.decomposition import OFFSET_SIGNIFICANCE
from secondguess.metrics.fraction_interval import compute_fraction_interval

BASE_FRACTIONS = [0, 0.055, 0.3, 0.8]


@dataclass(frozen=True)
class Design:
    condition_count: int = 30
    repeat_counts: tuple[int, ...] = (2,)
    group_size: int = 1
    noise_distribution: object = stats.norm()
    noise_sd_ratio: float = 1
    """The largest noise SD divided by the smallest."""
    error_distribution: object = stats.norm()
    """The distribution of the error of μ."""
    neighbour_weight: float = 0
    """The weight in μ of each neighbouring condition's noise, as under cross-validation."""


DESIGNS = {
    "gaussian": Design(),
    "five conditions": Design(5),
    "many conditions": Design(300),
    "unequal repeats": Design(repeat_counts=(2, 2, 3, 12)),
    "heteroscedastic": Design(noise_sd_ratio=20),
    "heteroscedastic, ten conditions": Design(10, (3,), noise_sd_ratio=20),
    "heavy-tailed noise": Design(noise_distribution=stats.t(3)),
    "skewed noise": Design(repeat_counts=(3,), noise_distribution=stats.expon(-1)),
    "heavy-tailed error of the mean": Design(error_distribution=stats.t(4)),
    "grouped": Design(60, group_size=6),
    "cross-validated": Design(60, neighbour_weight=0.1),
}


def simulate_intervals(design, base_fraction, trial_count):
    """Return the true fraction, and (low, high, p-value) by trial.

    The mean aleatoric variance is 1. `base_fraction` excludes the effect of `neighbour_weight`.
    """
    rng, condition_count = np.random.default_rng(0), design.condition_count
    counts = np.resize(design.repeat_counts, condition_count)
    group = np.arange(condition_count) // design.group_size
    sd = np.geomspace(1, design.noise_sd_ratio, condition_count)
    sd /= np.sqrt(np.mean(sd**2)) * design.noise_distribution.std()
    shape = (trial_count, condition_count, counts.max())
    noise = sd[:, None] * design.noise_distribution.rvs(shape, random_state=rng)
    noise[:, np.arange(counts.max()) >= counts[:, None]] = np.nan
    noise_mean, repeat_variance = np.nanmean(noise, axis=2), np.nanvar(noise, axis=2, ddof=1)

    base_epistemic = base_fraction / (1 - base_fraction)
    error = design.error_distribution.rvs(shape[:2], random_state=rng)[:, group]
    error *= np.sqrt(base_epistemic) / design.error_distribution.std()
    error += design.neighbour_weight * sum(np.roll(noise_mean, shift, 1) for shift in (-1, 1))
    true_epistemic = base_epistemic + 2 * design.neighbour_weight**2 * np.mean(1 / counts)
    trials = zip(noise_mean - error, repeat_variance, strict=True)
    intervals = [compute_fraction_interval(*trial, counts, group) for trial in trials]
    return true_epistemic / (1 + true_epistemic), np.transpose(intervals)


@pytest.mark.parametrize("name", DESIGNS)
def test_fraction_interval_covers_true_fraction(name):
    for base_fraction in BASE_FRACTIONS:
        true_fraction, (low, high, p_value) = simulate_intervals(DESIGNS[name], base_fraction, 400)
        is_suppressed = p_value < OFFSET_SIGNIFICANCE
        assert np.mean((low <= true_fraction) & (true_fraction <= high) & ~is_suppressed) >= 0.9
        assert is_suppressed.mean() <= 0.03
        assert high.min() > 0.01


def test_fraction_interval_is_nearly_exact_for_gaussian_errors():
    _, (low, high, _) = simulate_intervals(DESIGNS["many conditions"], 0.3, 100)
    # With two repeats, (1 + fraction) ÷ (1 − fraction) is estimated with an F-distributed factor.
    ratios = 1.3 / 0.7 / stats.f(300, 300).ppf([0.975, 0.025])
    exact_width = np.ptp((ratios - 1) / (ratios + 1))
    assert exact_width * 0.97 < np.median(high - low) < exact_width * 1.15


def test_fraction_interval_treats_groups_as_independent_units():
    rng, group = np.random.default_rng(0), np.arange(120) // 12
    y = rng.normal(size=(10, 1))[group] + rng.normal(size=(120, 2))
    predictions = make_predictions(np.zeros(120), 1, 1)
    ungrouped, grouped = (
        score(predictions, make_observations(np.arange(120), y, group=group_ids)).squeeze()
        for group_ids in (None, group)
    )
    assert grouped["model_share_low"] < ungrouped["model_share_low"] < ungrouped["model_share"]
    assert grouped["model_share_high"] > ungrouped["model_share_high"] > ungrouped["model_share"]


@pytest.mark.parametrize(
    ("residual", "variance", "group", "expected"),
    [
        ([1, 2], [0, 0], [0, 1], (1, 1)),
        ([1, 2], [1, 1], [0, 0], (0, 1)),
        ([0, 0], [0, 0], [0, 1], (np.nan, np.nan)),
        ([], [], [], (np.nan, np.nan)),
    ],
)
def test_fraction_interval_handles_degenerate_data(residual, variance, group, expected):
    counts = np.full(len(group), 2)
    interval = compute_fraction_interval(np.array(residual), np.array(variance), counts, group)
    np.testing.assert_equal(interval[:2], expected)
