"""Any scikit-learn estimator whose `predict` takes `return_std`, which gives a total variance.

The estimator is fitted to every measurement, with standardised features and target.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import field_serializer
from pydantic_core import to_jsonable_python

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.code_references import format_reference, is_file_reference
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.errors import NotApplicableError, UserError
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import MIN_VARIANCE, MethodSettings, Problem
from secondguess.core.repeats import MIN_REPEATS
from secondguess.methods._estimators import (
    build_estimator,
    deserialize_estimator,
    serialize_estimator,
    trust_content,
)
from secondguess.methods._estimators import trust_types as trust_types

SEPARATES = False
MIN_NOISE_RATIO = 0.7  # predicted variance ÷ the repeats' variance; below it, noise is left out


class Settings(MethodSettings):
    estimator: Any = "sklearn.linear_model.BayesianRidge"
    """A class or a function that returns the estimator, by dotted name or as `FILE.py:name`. From
    Python, also the class, function or estimator itself."""
    parameters: dict[str, Any] = {}
    """Its arguments. A mapping with the key `class` is built likewise, such as a kernel."""
    std_includes_noise: bool = True
    """False if the standard deviation is only the mean's; the repeats' variance is then added."""

    @field_serializer("estimator", when_used="json")
    def _serialize_estimator(self, estimator: Any) -> str:
        is_dotted_name = isinstance(estimator, str) and not is_file_reference(estimator)
        return estimator if is_dotted_name else format_reference(estimator)

    @field_serializer("parameters", when_used="json")
    def _serialize_parameters(self, parameters: dict[str, Any]) -> Any:
        return to_jsonable_python(parameters, fallback=repr, inf_nan_mode="strings")


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Fit the estimator to each of `problems`."""
    build_estimator(settings.estimator, settings.parameters, 0)  # this process needs its imports
    if not settings.std_includes_noise and not all(p.has_enough_repeats for p in problems):
        raise NotApplicableError(
            f"std_includes_noise=false needs {MIN_REPEATS} repeats, to estimate the noise"
        )
    fit_problem = partial(_fit_problem, settings=settings)
    results = fit_each_problem("fitting", fit_problem, problems, settings, checkpoints=checkpoints)
    for weights in results:
        trust_content(weights["estimator"])
    deserialize_estimator(results[0]["estimator"])  # fail before the model is saved
    return results


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean, and the total variance as `epistemic`, at each row of `x`."""
    mean, variance = _predict_moments(deserialize_estimator(weights["estimator"]), x)
    aleatoric = np.full(len(x), MIN_VARIANCE)
    return {"mean": mean, "aleatoric": aleatoric, "epistemic": variance + weights["added_variance"]}


def diagnose(weights: Weights) -> Diagnosis:
    """Warn if the total variance in `weights` was well below that of the training repeats."""
    if "noise_ratio" not in weights:
        return Diagnosis({}, "")
    ratio = weights["noise_ratio"].item()
    warning = (
        f"the estimator's variance is {ratio:.2g} times that of the repeats, so it seems to leave "
        "out the noise; model the noise (such as by a WhiteKernel), or set std_includes_noise=false"
    )
    return Diagnosis({"noise_ratio": ratio}, warning if ratio < MIN_NOISE_RATIO else "")


def _fit_problem(problem: Problem, settings: Settings) -> Weights:
    seed, y = int(problem.rng().integers(2**32)), problem.y
    estimator = build_estimator(settings.estimator, settings.parameters, seed)
    name = type(estimator).__name__
    try:
        estimator.fit(problem.x[y.condition], y.values)
    except TypeError as error:  # scikit-learn's error for an invalid parameter is one
        raise UserError(f"estimator: {error}") from None
    except ValueError as error:
        raise NotApplicableError(f"{name} cannot fit these data: {error}") from None
    _, variance = _predict_moments(estimator, problem.x)

    noise_variance = (y.deviation**2).sum() / max(len(y.values) - len(y.count), 1)
    added_variance = _get_fixed_noise(estimator) if settings.std_includes_noise else noise_variance
    weights = {"estimator": serialize_estimator(estimator), "added_variance": added_variance}
    if y.has_enough_repeats and noise_variance > MIN_VARIANCE:
        weights["noise_ratio"] = (variance.mean() + added_variance) / noise_variance
    return {key: np.atleast_1d(values) for key, values in weights.items()}


def _predict_moments(estimator: Any, x: Floats) -> tuple[Floats, Floats]:
    """Return the (row,) mean and variance that `estimator` predicts at `x`."""
    try:
        mean, sd = estimator.predict(x, return_std=True)
    except TypeError as error:
        raise UserError(
            f"estimator: the `predict` of {type(estimator).__name__} must take return_std=True, "
            f"and return the mean and the standard deviation ({error})"
        ) from None
    return np.ravel(mean), np.ravel(sd) ** 2


def _get_fixed_noise(estimator: Any) -> float:
    """Return the variance that a Gaussian process's `alpha` assumes, and its `predict` omits.

    It is 0 for any other `estimator`. `normalize_y` has no effect on a standardised target.
    """
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.pipeline import Pipeline

    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    is_process = isinstance(estimator, GaussianProcessRegressor)
    return float(np.mean(estimator.alpha)) if is_process else 0.0
