"""Training in rounds: when it stops, what it keeps, and the loss curve that it records."""

from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from scipy.stats import norm

from secondguess import fit
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.loss_curve import LOSS_CURVE, describe_unfinished_training
from secondguess.core.problem import Problem
from secondguess.core.repeats import Repeats
from secondguess.methods import ensemble
from secondguess.nn.members import Member
from secondguess.nn.optimiser import Optimiser
from secondguess.nn.rounds import RoundScore, has_converged


def simulate_problem(function, noise_sd, condition_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (condition_count, 1))
    y = function(x) + rng.normal(0, noise_sd, (condition_count, 2))
    conditions = np.arange(condition_count)
    return Problem(x, Repeats(y.ravel(), conditions.repeat(2)), conditions, seed)


def build_settings(**overrides):
    return ensemble.Settings(members=2, device="cpu", **overrides)


def get_step_count(weights):
    return weights[LOSS_CURVE][-1, 0]


SMOOTH = simulate_problem(np.sin, 0.5, 320)
STAIRCASE = simulate_problem(np.floor, 0.02, 320)


def test_each_problem_stops_on_its_own_and_reaches_the_noise_level():
    settings = build_settings()
    smooth, staircase = ensemble.fit([SMOOTH, STAIRCASE], settings)
    assert get_step_count(smooth) == 300
    assert get_step_count(staircase) == 2000

    (alone,) = ensemble.fit([SMOOTH], settings)
    for name, expected in alone.items():
        np.testing.assert_allclose(smooth[name], expected, atol=1e-3)
    x = np.linspace(-1.9, 1.9, 200)[:, None]
    prediction = ensemble.predict(smooth, x, settings)
    assert np.mean((prediction["mean"] - np.sin(x[:, 0])) ** 2) < 0.02 * 0.5**2
    assert prediction["aleatoric"].mean() == pytest.approx(0.5**2, rel=0.15)


def test_noise_free_data_get_every_round():
    problems = [simulate_problem(np.exp, 0, 40, seed) for seed in range(8)]
    settings = ensemble.Settings(members=1, hidden=(16, 16), device="cpu")
    assert {get_step_count(weights) for weights in ensemble.fit(problems, settings)} == {2000}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"epochs": 100}, 400), ({"adaptive_epochs": False, "hidden": 4}, 2000)],
)
def test_a_fixed_schedule_runs_all_its_steps(overrides, expected):
    assert get_step_count(*ensemble.fit([SMOOTH], build_settings(**overrides))) == expected


def test_interrupted_rounds_resume_exactly(tmp_path, monkeypatch):
    settings, store = build_settings(dropout=0.1), CheckpointStore(tmp_path, interval_seconds=0)
    (expected,) = ensemble.fit([SMOOTH], settings)
    step, counter = Optimiser.step, count()

    def interrupt_second_round(*arguments):
        if next(counter) == 200:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(Optimiser, "step", interrupt_second_round)
    with suppress(KeyboardInterrupt):
        ensemble.fit([SMOOTH], settings, store)
    np.testing.assert_equal(ensemble.fit([SMOOTH], settings, store)[0], expected)
    assert 0 < next(counter) - get_step_count(expected) < 25


@pytest.mark.parametrize(
    ("last_score", "step_count", "expected"),
    [
        (RoundScore(0.999, False, 5.0, 1.0), 300, False),  # perhaps a plateau
        (RoundScore(0.999, False, 5.0, 1.0), 800, True),
        (RoundScore(0.950, False, 5.0, 1.0), 800, False),
        (RoundScore(0.950, False, 1.1, 1.0), 300, True),  # at the noise floor
        (RoundScore(0.950, False, 0.0, 0.0), 300, False),  # no repeats
        (RoundScore(0.950, True, 5.0, 1.0), 300, True),
        (RoundScore(0.500, True, 1.1, 1.0), 300, False),
        (RoundScore(1.000, True, 9.0, 0.0, is_erratic=True), 800, False),
        (RoundScore(np.nan, False, np.nan, np.nan), 300, True),
    ],
)
def test_has_converged(last_score, step_count, expected):
    assert has_converged([RoundScore(1.0, False, 5.0, 1.0), last_score], step_count) == expected


def test_loss_curve_ends_at_the_likelihood_of_the_trained_network():
    problem = simulate_problem(np.sin, 0.5, 64)
    settings = ensemble.Settings(members=1, epochs=60, early_stopping=False, device="cpu")
    (weights,) = ensemble.fit([problem], settings)
    prediction = ensemble.predict(weights, problem.x.repeat(2, axis=0), settings)
    nll = -norm.logpdf(problem.y.values, prediction["mean"], prediction["aleatoric"] ** 0.5).mean()
    assert weights[LOSS_CURVE][-1] == pytest.approx([60, 2 * nll - np.log(2 * np.pi)], abs=1e-4)


def test_sample_conditions_keeps_training_and_validation_apart():
    member = Member(SMOOTH, 0, build_settings())
    training, validation = np.split(member.sample_conditions(100), 2)
    assert len(set(training) & set(member.training_indices)) == 100
    assert set(validation) == set(member.validation_indices)


def test_only_unfinished_training_is_reported():
    (unfinished,) = ensemble.fit([STAIRCASE], build_settings(epochs=8))
    (finished,) = ensemble.fit([SMOOTH], build_settings(epochs=100))
    assert "still improving at their last step, 32" in describe_unfinished_training(unfinished)
    assert not describe_unfinished_training(finished)


@pytest.mark.parametrize("curve", [np.arange(5.0), np.empty((0, 2)), np.array([[90, 1], [100, 1]])])
def test_loss_curve_of_a_plugin_gives_no_error_and_no_warning(curve):
    assert not describe_unfinished_training({LOSS_CURVE: curve})


def test_crossfit_does_not_warn_of_networks_that_have_little_weight():
    x = np.linspace(-2, 2, 100).repeat(2)[:, None]
    y = np.sin(3 * x[:, 0]) + np.random.default_rng(0).normal(0, 0.01, len(x))
    model = fit(x, y, epochs=30, members=1)
    (diagnosis,) = model.diagnoses().values()
    assert describe_unfinished_training(model.weights[0])
    assert diagnosis.figures["networks_share"] < 0.1
    assert not diagnosis.warning
