"""Simulated regression tasks for choosing defaults and constants. No study uses them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema


class Task(NamedTuple):
    function: Callable
    """Maps (input, condition) values in [−1, 1], and one hidden standard normal per condition, to
    the true mean and the standard deviation of the noise."""
    input_count: int
    condition_count: int
    """The size of the training set."""
    repeat_count: int
    has_heavy_tails: bool = False
    """Whether the noise is Student's t with 3 degrees of freedom, instead of Gaussian."""
    has_gap: bool = False
    """Whether the middle quarter of the first input's range has no training data."""


def evaluate_dense_sweep(x, hidden):
    return 1 / np.hypot(x[0], 0.4), 0.005


def evaluate_low_noise(x, hidden):
    return np.exp(x[0]) * np.cos(3 * x[1]), 0.03


def evaluate_friedman(x, hidden):
    return 2 * np.sin(3 * x[0] * x[1]) + 2 * x[2] ** 2 + x[3] + x[4] / 2, 0.3


def evaluate_discontinuity(x, hidden):
    is_high = x[0] + x[1] * x[2] > 0
    return is_high * (2 + x[3]), 0.1 + 0.5 * is_high


def evaluate_batch_effects(x, hidden):
    return np.tanh(x[:4].sum(axis=0)) + x[4] * x[5] + 0.25 * hidden * (1 + x[0]), 0.15


def evaluate_pilot_study(x, hidden):
    return x[0] ** 2 + np.sin(2 * x[1]) + x[0] * x[2] / 2, 0.15


def evaluate_high_noise_1d(x, hidden):
    return np.sin(4 * x[0]) + x[0], 0.5 + 0.25 * x[0]


def evaluate_deterministic_solver(x, hidden):
    return np.log(2.2 + x[0] + x[1] ** 2) * np.sin(3 * x[2] + x[0]), 0.0


def evaluate_outliers(x, hidden):
    return np.exp(-3 * x[0] ** 2) + x[1] ** 3, 0.2


def evaluate_ridge_functions(x, hidden):
    return np.sin(x[:7].sum(axis=0) / 1.5) + (x[5:].sum(axis=0) / 3) ** 2, 0.1


def evaluate_step_function(x, hidden):
    return np.floor(2 * x[0] + 0.3) / 2 + np.cos(2 * x[0]), 0.1


def evaluate_weak_hidden_input(x, hidden):
    return np.sin(2 * x[0] + x[1]) + 0.12 * hidden, 0.3


def evaluate_multiplicative_noise(x, hidden):
    scale = np.exp(x[0] + x[1] * x[2])
    return scale * (1 + 0.2 * hidden), 0.25 * scale


def evaluate_large_sample(x, hidden):
    return np.abs(x[0] + x[1]) * np.cos(3 * x[2]) + x[3] / 2, 0.3


def evaluate_heavy_tails_1d(x, hidden):
    return np.exp(x[0]) * np.sin(5 * x[0]), 0.25


def evaluate_sparse_peaks(x, hidden):
    return np.cos(3 * x[0]) * np.exp(-2 * (x[1] - 0.3) ** 2) + x[1] / 3, 0.08


def evaluate_chirp(x, hidden):
    return np.sin(4 * (x[0] + 1) ** 2), 0.1


def evaluate_high_noise_2d(x, hidden):
    return np.tanh(3 * x[0] * x[1]) + x[0], 0.6


def evaluate_polynomial(x, hidden):
    return (x[0] ** 2 + x[1] - 0.5) ** 2 + (x[0] + x[1] ** 2 - 0.3) ** 2 + np.sin(5 * x[1]) / 4, 0.0


def evaluate_gap_1d(x, hidden):
    return np.sin(11 * x[0] + 1) * (1.2 + x[0]), 0.15


def evaluate_gap_2d(x, hidden):
    return np.cos(4 * x[0] + x[1]) + np.sin(3 * x[1]) * x[0], 0.05


def evaluate_curved_valley(x, hidden):
    return 15 * (x[1] + 0.4 * x[0] ** 2 + 0.6 * x[0] - 0.5) ** 2 + 2 * np.sin(9 * x[0]) + 2.1, 0.0


TASKS = {
    "dense_sweep": Task(evaluate_dense_sweep, 1, 300, 3),
    "low_noise": Task(evaluate_low_noise, 2, 100, 2),
    "friedman": Task(evaluate_friedman, 5, 200, 2),
    "discontinuity": Task(evaluate_discontinuity, 4, 500, 3),
    "batch_effects": Task(evaluate_batch_effects, 10, 800, 3),
    "pilot_study": Task(evaluate_pilot_study, 3, 30, 2),
    "high_noise_1d": Task(evaluate_high_noise_1d, 1, 400, 2),
    "deterministic_solver": Task(evaluate_deterministic_solver, 3, 120, 2),
    "outliers": Task(evaluate_outliers, 2, 300, 3, has_heavy_tails=True),
    "ridge_functions": Task(evaluate_ridge_functions, 12, 300, 2),
    "step_function": Task(evaluate_step_function, 1, 200, 2),
    "weak_hidden_input": Task(evaluate_weak_hidden_input, 2, 400, 2),
    "multiplicative_noise": Task(evaluate_multiplicative_noise, 3, 400, 3, has_heavy_tails=True),
    "large_sample": Task(evaluate_large_sample, 4, 3000, 2),
    "heavy_tails_1d": Task(evaluate_heavy_tails_1d, 1, 150, 3, has_heavy_tails=True),
    "sparse_peaks": Task(evaluate_sparse_peaks, 2, 30, 2),
    "chirp": Task(evaluate_chirp, 1, 120, 2),
    "high_noise_2d": Task(evaluate_high_noise_2d, 2, 150, 2),
    "polynomial": Task(evaluate_polynomial, 2, 80, 2),
    "gap_1d": Task(evaluate_gap_1d, 1, 150, 2, has_gap=True),
    "gap_2d": Task(evaluate_gap_2d, 2, 150, 2, has_gap=True),
    "curved_valley": Task(evaluate_curved_valley, 2, 100, 2),
}


def simulate_task(task, condition_count, seed, extent=1.0):
    """Return observations of `task` at `condition_count` random conditions, with `true_mean`.

    If `extent` exceeds 1, the first input is outside the training distribution: in the task's gap
    if it has one, or else between 1 and `extent` in magnitude.
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (task.input_count, condition_count))
    if task.has_gap:
        x[0] = x[0] / 4 if extent > 1 else np.sign(x[0]) / 4 + 3 * x[0] / 4
    elif extent > 1:
        x[0] = np.sign(x[0]) + x[0] * (extent - 1)
    mean, noise_sd = task.function(x, rng.standard_normal(condition_count))
    shape = (task.repeat_count, condition_count)
    noise = rng.standard_t(3, shape) / 3**0.5 if task.has_heavy_tails else rng.normal(size=shape)

    schema = Schema(
        inputs=[Column(name=f"x{index}") for index in range(task.input_count)],
        targets=[Column(name="y")],
    )
    y = (mean + noise_sd * noise).reshape(-1, 1)
    condition_indices = np.tile(np.arange(condition_count), task.repeat_count)
    observations = build_observations(schema, x.T, y, condition_indices)
    return observations.assign(true_mean=(("condition", "target"), mean[:, None]))
