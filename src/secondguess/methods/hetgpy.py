"""hetGPy: the heteroscedastic Gaussian process of Binois et al. 2018.

The hetgpy package fits and predicts. Its model is stored as arrays, so loading unpickles nothing.
"""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.dependencies import require_package
from secondguess.core.parallel import fit_distinct_problems
from secondguess.core.problem import (
    MethodSettings,
    Problem,
    require_max_conditions,
    require_variation,
)
from secondguess.gp.process import MAX_CONDITIONS

log = logging.getLogger(__name__)

# The attributes of hetgpy's models that are stored. The second set is absent if a homoscedastic
# model fitted better.
COMMON_KEYS = ("X0", "Z0", "mult", "theta", "g", "nu_hat", "beta0", "eps")
HETEROSCEDASTIC_KEYS = ("theta_g", "Delta", "Lambda", "nmean")
HETGPY_OUTPUT_NAMES = {"mean": "mean", "aleatoric": "nugs", "epistemic": "sd2"}
CHUNK_ROW_COUNT = 500  # hetgpy computes the covariance between all the rows of one call

DETERMINISTIC = True


class Settings(MethodSettings):
    kernel: Literal["Matern5_2", "Matern3_2", "Gaussian"] = "Matern5_2"
    """The covariance function: hetGPy's `covtype`."""
    iterations: PositiveInt = 100
    """The maximum number of optimiser iterations: hetGPy's `maxit`."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Fit a hetGPy model to each of `problems`. A fit that fails has NaN weights."""
    require_package("hetgpy", "hetGPy")
    require_variation(problems, "hetGPy")
    require_max_conditions(MAX_CONDITIONS, problems, "hetGPy")
    fit_problem = partial(_fit_problem, settings=settings)
    return fit_distinct_problems(
        "fitting", fit_problem, problems, settings, checkpoints=checkpoints
    )


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean and both variances at each row of the (row, feature) array `x`."""
    model, scaled_x = _restore_model(weights, settings), _scale_to_unit_cube(x, weights["ends"])
    chunks = [
        model.predict(scaled_x[start : start + CHUNK_ROW_COUNT])
        for start in range(0, len(x), CHUNK_ROW_COUNT)
    ]
    return {
        name: np.hstack([chunk[hetgpy_name] for chunk in chunks])
        for name, hetgpy_name in HETGPY_OUTPUT_NAMES.items()
    }


def _fit_problem(problem: Problem, settings: Settings) -> Weights:
    from hetgpy import hetGP

    bounds = np.stack([problem.x.min(axis=0), problem.x.max(axis=0)])
    x = _scale_to_unit_cube(problem.x, bounds)[problem.y.condition]
    model = hetGP()
    try:
        model.mle(
            x,
            problem.y.values,
            covtype=settings.kernel,
            maxit=settings.iterations,
            settings={"trace": -1, "ignore_MLE_divide_invalid": True},
        )
    except (ValueError, IndexError) as error:  # on degenerate data; the other problems continue
        log.warning("hetGPy failed: %s", error)
        return {"ends": bounds * np.nan}
    # `mle` changes the model's class to homGP if constant noise fits better.
    keys = COMMON_KEYS + HETEROSCEDASTIC_KEYS if isinstance(model, hetGP) else COMMON_KEYS
    return {"ends": bounds} | {key: np.array(model[key], float, ndmin=1) for key in keys}


def _restore_model(weights: Weights, settings: Settings) -> Any:
    require_package("hetgpy", "hetGPy")
    from hetgpy import hetGP, homGP

    model = hetGP() if "Delta" in weights else homGP()
    options = {"covtype": settings.kernel, "trendtype": "OK", "logN": True, "SiNK": False}
    state = {key: weights[key] for key in COMMON_KEYS + HETEROSCEDASTIC_KEYS if key in weights}
    for name, value in (options | state).items():
        setattr(model, name, value)
    return model


def _scale_to_unit_cube(x: Floats, bounds: Floats) -> Floats:
    """Map the (2, feature) `bounds` to [0, 1], as hetgpy advises.

    Constant features, which hetgpy cannot fit, are dropped.
    """
    is_variable = bounds[1] > bounds[0]
    lower, upper = bounds[:, is_variable]
    return (x[:, is_variable] - lower) / (upper - lower)
