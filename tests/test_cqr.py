"""Conformalised quantile regression, against MAPIE and the coverage that theory guarantees."""

import numpy as np
import pytest
import torch
from factories import make_inputs, make_observations, simulate_wave
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from secondguess import fit, interval
from secondguess.core.errors import NotApplicableError
from secondguess.core.preprocessing import build_problem
from secondguess.methods import cqr
from secondguess.nn.data import Batch


def test_margin_matches_mapie_without_repeats():
    x, y = simulate_wave(199, repeats=1)
    x, y = x[:, None], y[:, 0]
    estimators = [
        QuantileRegressor(quantile=level, alpha=0).fit(x[99:], y[99:])
        for level in (0.05, 0.95, 0.5)
    ]
    reference = ConformalizedQuantileRegressor(estimators, confidence_level=0.9, prefit=True)
    reference.conformalize(x[:99], y[:99])
    _, bounds = reference.predict_interval(x[:99], symmetric_correction=True)
    lower, upper, _ = (estimator.predict(x[:99]) for estimator in estimators)
    margin = cqr.compute_margin(np.maximum(lower - y[:99], y[:99] - upper), np.arange(99), 0.9)
    np.testing.assert_allclose(np.column_stack([lower - margin, upper + margin]), bounds[..., 0])


@pytest.mark.parametrize("group_count", [9, 12, 40])
def test_margin_covers_a_new_group_despite_dependent_repeats(group_count):
    """A group's scores are almost equal, and groups with low scores have the most repeats."""
    rng = np.random.default_rng(0)
    coverages, pooled_coverages = [], []
    for levels in rng.uniform(size=(1000, group_count)):
        group = np.arange(group_count).repeat(1 + (20 * (1 - levels)).astype(int))
        scores = levels[group] + rng.normal(0, 1e-3, len(group))
        coverages.append(cqr.compute_margin(scores, group, 0.9))  # a uniform score's CDF
        pooled_coverages.append(cqr.compute_margin(scores, np.arange(len(group)), 0.9))
    assert 0.89 < np.mean(coverages) < 0.9 + 2 / (group_count + 1)
    assert np.mean(pooled_coverages) < 0.8


def test_margin_of_too_few_groups_is_infinite():
    assert cqr.compute_margin(np.arange(80.0), np.arange(8).repeat(10), 0.9) == np.inf


def test_loss_is_the_pinball_loss():
    outputs, y = np.split(np.random.default_rng(0).normal(size=(1, 4, 50)), [3], axis=1)
    batch = Batch(None, None, torch.tensor(y[:, 0]), None, deviation=0)
    actual = cqr.compute_loss(lambda x: torch.tensor(outputs), batch, 0, coverage=0.8).mean()
    levels = zip(outputs[0], (0.1, 0.5, 0.9), strict=True)
    expected = sum(mean_pinball_loss(y[0, 0], output, alpha=level) for output, level in levels)
    assert actual.item() == pytest.approx(expected)


def test_split_keeps_groups_together_and_calibrates_on_enough():
    x, y = simulate_wave(54)
    problem, _ = build_problem(make_observations(x, y, group=np.arange(54) // 3), "y0", 0, None)
    training, calibration = cqr.split_problem(problem, cqr.Settings())
    assert len(set(calibration.group)) == len(set(training.group)) == 9
    assert not set(calibration.group) & set(training.group)
    with pytest.raises(NotApplicableError, match=r"need 38 training groups.*there are 18"):
        cqr.split_problem(problem, cqr.Settings(coverage=0.95))


def test_intervals_follow_skewed_noise_of_varying_scale():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.2, 2, 1500)
    observations = make_observations(x, x[:, None] * rng.exponential(size=(1500, 2)))
    predictions = fit(observations, "cqr", members=1, epochs=30, coverage=0.8).predict(
        make_inputs([0.5, 1.5])
    )
    bounds = interval(predictions, 0.8).squeeze()
    np.testing.assert_allclose(bounds["lower"], -np.log(0.9) * np.array([0.5, 1.5]), atol=0.07)
    np.testing.assert_allclose(bounds["upper"], -np.log(0.1) * np.array([0.5, 1.5]), rtol=0.15)
