"""A heteroscedastic Gaussian process, with the aleatoric variance learnt from the repeats.

The epistemic variance is the posterior variance plus the kernel's random effects. See `gp.kriging`.
"""

from collections.abc import Sequence

import numpy as np

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.outliers.isolation import apply_isolated_conditions, has_isolated_conditions
from secondguess.core.parallel import fit_distinct_problems
from secondguess.core.problem import MethodSettings, Problem, require_max_conditions
from secondguess.gp.kriging import StochasticKriging
from secondguess.gp.process import MAX_CONDITIONS, MAX_KERNEL_FIT_CONDITIONS

Settings = MethodSettings
DETERMINISTIC = True
ROBUST = True


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Fit stochastic kriging to each of `problems`, which may have `MAX_CONDITIONS` at most."""
    require_max_conditions(MAX_CONDITIONS, problems, "an exact Gaussian process")
    return fit_distinct_problems(
        "fitting",
        _fit_problem,
        problems,
        settings,
        checkpoints=checkpoints,
        is_seed_ignored=lambda problem: len(problem.x) <= MAX_KERNEL_FIT_CONDITIONS,
    )


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean and both variances at each row of the (row, feature) array `x`."""
    kriging = StochasticKriging.from_weights(weights)
    mean, smooth_variance = kriging.mean_process.predict(x)
    effect_variance = kriging.mean_process.kernel.effect_variances.sum()
    if kriging.noise_model is None:  # without repeats, the random effects count as aleatoric
        aleatoric, epistemic = np.full(len(x), effect_variance), smooth_variance
    else:
        aleatoric, epistemic = kriging.noise_model.predict(x), smooth_variance + effect_variance
    return apply_isolated_conditions(weights, x, mean, aleatoric, epistemic)


def predict_mean(weights: Weights, x: Floats, settings: Settings) -> Floats:
    """Return the `mean` of `predict`, without the cost of the variances where that is possible."""
    if has_isolated_conditions(weights):
        return predict(weights, x, settings)["mean"]
    return StochasticKriging.from_weights(weights).mean_process.predict_mean(x)


def error_covariance(weights: Weights, x: Floats) -> Floats:
    """Return the (row, row) posterior covariance of the mean at the rows of `x`."""
    return StochasticKriging.from_weights(weights).mean_process.predict_covariance(x)


def _fit_problem(problem: Problem) -> Weights:
    return StochasticKriging.fit(problem, problem.rng()).sparsify().to_weights()
