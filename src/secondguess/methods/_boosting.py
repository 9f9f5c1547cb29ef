"""Ensembles of boosters that each predict a Gaussian (Malinin et al. 2021)."""

from collections.abc import Callable

import numpy as np

from secondguess.core.arrays import Floats, Weights
from secondguess.core.problem import MIN_VARIANCE, Problem, split_validation
from secondguess.core.serialization import flatten_state, get_substate

CHUNK_SIZE = 2**18  # rows × trees
EARLY_STOPPING_ROUNDS = 30  # without an improvement in the validation loss

type Rows = tuple[Floats, Floats]
"""The features and the target, with one row for each measurement."""


def split_measurements(problem: Problem, member_index: int) -> tuple[Rows, Rows, int]:
    """Return a member's training rows, its validation rows from other groups, and its seed."""
    rng = np.random.default_rng([problem.seed, member_index])
    x, y = problem.x[problem.y.condition], problem.y.values
    is_validation = split_validation(problem.group, rng)[problem.y.condition]
    training, validation = ((x[mask], y[mask]) for mask in (~is_validation, is_validation))
    return training, validation, int(rng.integers(2**31))


def fit_members(
    fit_member: Callable[[Problem, int], Weights], member_count: int, problem: Problem
) -> Weights:
    """Return the results of `fit_member(problem, member_index)`, each under its index."""
    members = {str(index): fit_member(problem, index) for index in range(member_count)}
    return flatten_state(**members)


def predict_members(
    evaluate: Callable[[Weights], Floats], member_count: int, weights: Weights
) -> dict[str, Floats]:
    """Return the moments of the members' mixture, given the `weights` of `fit_members`.

    `evaluate` maps one member's weights to its (2, row) mean and log standard deviation.
    """
    outputs = [evaluate(get_substate(weights, str(index))) for index in range(member_count)]
    means, log_sds = np.stack(outputs, axis=1)
    aleatoric = np.exp(2 * log_sds).mean(axis=0) + MIN_VARIANCE
    return {"mean": means.mean(axis=0), "aleatoric": aleatoric, "epistemic": means.var(axis=0)}
