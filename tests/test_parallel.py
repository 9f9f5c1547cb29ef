"""Parallel fits of separate problems."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from factories import make_observations, simulate_wave
from joblib import parallel_config

from secondguess.core import parallel
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.preprocessing import build_problem
from secondguess.core.problem import MethodSettings


@pytest.fixture
def problems():
    observations = make_observations(*simulate_wave())
    return [build_problem(observations, "y0", seed)[0] for seed in range(3)]


def test_fit_each_problem_preserves_order_and_sums_concurrent_durations(problems, monkeypatch):
    barrier, thread_state = threading.Barrier(3, timeout=30), threading.local()
    monkeypatch.setattr(parallel, "CLOCK", parallel.SerialClock())
    monkeypatch.setattr(parallel.time, "perf_counter", lambda: getattr(thread_state, "seconds", 0))

    def fit(problem, seconds):
        barrier.wait()
        thread_state.seconds = seconds
        return {"seed": problem.seed}

    with parallel_config("threading", n_jobs=3):
        weights = parallel.fit_each_problem("fit", fit, problems, MethodSettings(), [1, 2, 4])
    assert weights == [{"seed": 0}, {"seed": 1}, {"seed": 2}]
    assert parallel.CLOCK.get_time() == 7


def test_fit_each_problem_restores_separate_results_for_equal_problems(problems, tmp_path):
    store, fitted_values = CheckpointStore(tmp_path, interval_seconds=0), []

    def fit(problem, value):
        fitted_values.append(value)
        return {"value": np.array(value)}

    for _ in range(2):
        weights = parallel.fit_each_problem(
            "fit", fit, [problems[0]] * 2, MethodSettings(), [1, 2], checkpoints=store
        )
        assert weights == [{"value": 1}, {"value": 2}]
    assert fitted_values == [1, 2]


@pytest.mark.parametrize(("is_seed_ignored", "expected_fit_count"), [(True, 2), (False, 4)])
def test_fit_distinct_problems_fits_equal_data_once(
    problems, monkeypatch, is_seed_ignored, expected_fit_count
):
    problems.insert(1, replace(problems[0], x=problems[0].x + 1))
    fitted_problems = []
    monkeypatch.setattr(parallel, "CLOCK", parallel.SerialClock())
    monkeypatch.setattr(parallel.time, "perf_counter", lambda: len(fitted_problems))

    def fit(problem):
        fitted_problems.append(problem)
        return {"sum": problem.x.sum()}

    weights = parallel.fit_distinct_problems(
        "fit", fit, problems, MethodSettings(), is_seed_ignored=lambda problem: is_seed_ignored
    )
    assert weights == [{"sum": problem.x.sum()} for problem in problems]
    assert len(fitted_problems) == expected_fit_count
    assert parallel.CLOCK.get_time() == len(problems)
