"""Stochastic kriging with out-of-fold predictions, as a base learner of the method `crossfit`.

This module is outside `methods.crossfit` so that the worker processes that run it do not import
torch.
"""

import json

import numpy as np

from secondguess.core.arrays import Floats, Mask, Weights
from secondguess.core.problem import FOLD_COUNT, Problem, assign_folds
from secondguess.core.serialization import flatten_state
from secondguess.gp.kriging import StochasticKriging
from secondguess.gp.process import MAX_CONDITIONS, GaussianProcess

MIN_SUBSAMPLE_SIZE = 500


def cross_validate_kriging(problem: Problem, rng: np.random.Generator) -> Weights:
    """Fit stochastic kriging to `problem`, and predict each condition without its group.

    Returns:
        A flat mapping of arrays, so that a checkpoint can store it:

        - `kriging/*`: the result of `StochasticKriging.to_weights`.
        - `mean`, `variance`, `noise_variance`: (condition,) out-of-fold predictions.
        - `in_sample_shift`: (condition,) in-sample mean minus leave-group-out mean.
        - `rng_state`: the final state of `rng`, for `restore_rng`. The caller's generator does not
          advance if a worker process or a checkpoint supplies the result.
    """
    in_subsample = _draw_subsample_mask(len(problem.x), rng)
    kriging = StochasticKriging.fit(problem.select_conditions(in_subsample), rng)
    process = kriging.mean_process
    mean, variance = _predict_out_of_fold(process, problem, in_subsample, rng)

    in_sample_shift = np.zeros(len(problem.x))
    leave_group_out_mean, _ = process.predict_leave_group_out()
    in_sample_shift[in_subsample] = process.predict_mean(process.x) - leave_group_out_mean

    kriging = kriging.sparsify()
    noise_variance = kriging.predict_noise_variance(problem.x)
    noise_variance[in_subsample] = process.noise_variance * problem.y.count[in_subsample]
    return {
        **flatten_state(kriging=kriging.to_weights()),
        "mean": mean,
        "variance": variance,
        "noise_variance": noise_variance,
        "in_sample_shift": in_sample_shift,
        "rng_state": np.array(json.dumps(rng.bit_generator.state)),
    }


def restore_rng(result: Weights) -> np.random.Generator:
    """Return the generator in the state that `cross_validate_kriging` recorded in `result`."""
    rng = np.random.default_rng(0)
    rng.bit_generator.state = json.loads(result["rng_state"].item())
    return rng


def _draw_subsample_mask(condition_count: int, rng: np.random.Generator) -> Mask:
    """Select all conditions up to `MAX_CONDITIONS`, and fewer the more there are beyond it.

    The networks dominate on large data sets, so a small process that predicts quickly suffices.
    """
    subsample_size = max(MAX_CONDITIONS**2 / condition_count, MIN_SUBSAMPLE_SIZE)
    return rng.permutation(condition_count) < subsample_size


def _predict_out_of_fold(
    process: GaussianProcess, problem: Problem, in_subsample: Mask, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the mean and variance at each condition, from a kernel fitted without its fold.

    The hyperparameters depend on the data too, so leaving out observations alone would leak.
    `process` holds the conditions of `problem` that `in_subsample` marks.
    """
    mean, variance = np.zeros((2, len(problem.x)))
    folds = assign_folds(problem.group, FOLD_COUNT, rng)
    for fold in np.unique(folds):
        in_fold = folds == fold
        holdout_mask = in_fold[in_subsample]
        training_mask = ~holdout_mask | holdout_mask.all()  # the subsample may be a single fold
        fold_process = process.refit_kernel(training_mask, rng)

        observed, unobserved = in_fold & in_subsample, in_fold & ~in_subsample
        if observed.any():
            mean[observed], variance[observed] = fold_process.predict_leave_group_out(holdout_mask)
        if unobserved.any():
            training_process = fold_process.select_conditions(training_mask).sparsify()
            mean[unobserved], variance[unobserved] = training_process.predict(problem.x[unobserved])
    return mean, variance
