"""Parallel fitting of models that cannot be batched, such as Gaussian processes."""

import time
from collections.abc import Callable, Sequence

from joblib import Parallel, delayed
from joblib import hash as hash_content

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import MethodSettings, Problem
from secondguess.core.progress import track_progress


class SerialClock:
    """A clock that runs as if parallel fits were sequential, so that methods' costs compare."""

    def __init__(self) -> None:
        self.offset_seconds = 0.0

    def get_time(self) -> float:
        """Return the time in seconds, from an arbitrary origin."""
        return time.perf_counter() + self.offset_seconds

    def set_time(self, seconds: float) -> None:
        """Make the clock continue from `seconds`."""
        self.offset_seconds = seconds - time.perf_counter()


CLOCK = SerialClock()


def fit_each_problem(
    task: str,
    fit: Callable[..., Weights],
    problems: Sequence[Problem],
    settings: MethodSettings,
    *arguments: Sequence[object],
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Return the result of `fit` for each problem, in the order of `problems`.

    Inside `joblib.parallel_config`, the fits run in its worker processes.

    Args:
        task: The label of the progress lines.
        fit: Called with one problem, followed by that problem's entry of each of `arguments`.
        problems: The problems to fit.
        settings: The settings that `fit` uses. They are part of each checkpoint's key.
        arguments: Further positional arguments of `fit`, each with one entry per problem.
        checkpoints: Where results are saved. A problem with a saved result is not fitted again.
    """
    entries = [
        checkpoints.create_checkpoint([problem], task, settings, index)
        for index, problem in enumerate(problems)
    ]
    restored = enumerate(entry.load() for entry in entries)
    results = {index: weights for index, weights in restored if weights is not None}
    pending = [index for index in range(len(problems)) if index not in results]
    calls = list(zip(problems, *arguments, strict=True))

    serial_time = CLOCK.get_time()
    parallel = Parallel(return_as="generator")
    timed_fits = parallel(delayed(_time_fit)(fit, *calls[index]) for index in pending)
    for index, (weights, seconds) in zip(track_progress(task, pending), timed_fits, strict=True):
        entries[index].save_if_due(weights.copy, is_final=True)
        results[index] = weights
        serial_time += seconds
    CLOCK.set_time(serial_time)
    return [results[index] for index in range(len(problems))]


def fit_distinct_problems(
    task: str,
    fit: Callable[[Problem], Weights],
    problems: Sequence[Problem],
    settings: MethodSettings,
    *,
    is_seed_ignored: Callable[[Problem], bool] = lambda problem: True,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Return what `fit_each_problem` would, but fit problems that differ only in their seed once.

    `is_seed_ignored` returns whether the result of `fit` for a problem is the same for every seed.
    `CLOCK` advances as if every problem had been fitted.
    """
    keys = [
        hash_content((p.x, p.y.values, p.y.count, p.group, None if is_seed_ignored(p) else p.seed))
        for p in problems
    ]
    distinct = dict(zip(keys, problems, strict=True))
    start_time = CLOCK.get_time()
    results = fit_each_problem(task, fit, [*distinct.values()], settings, checkpoints=checkpoints)
    CLOCK.set_time(start_time + (CLOCK.get_time() - start_time) * len(problems) / len(distinct))
    weights_by_key = dict(zip(distinct, results, strict=True))
    return [weights_by_key[key] for key in keys]


def _time_fit(fit: Callable[..., Weights], *arguments: object) -> tuple[Weights, float]:
    """Return the result of `fit(*arguments)`, and its duration in seconds."""
    start_time = time.perf_counter()
    return fit(*arguments), time.perf_counter() - start_time
