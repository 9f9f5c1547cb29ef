"""DEUP (Lahlou et al. 2023): a predictor of out-of-sample error, minus the aleatoric variance.

The main predictor is a deep ensemble. Copies of it, each trained without one fold, give every
condition an out-of-sample squared error. The error predictor regresses that on features of the
condition relative to the copy: the density of its training inputs, and its members' variance. At
prediction, the same features are computed relative to the main predictor.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from pydantic import Field

from secondguess.core.arrays import Floats, Mask, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import MIN_VARIANCE, Problem, draw_fold_masks
from secondguess.core.serialization import flatten_state, get_substate
from secondguess.methods.deup.density import compute_log_density, fit_density
from secondguess.methods.deup.regression import (
    VarianceData,
    fit_variance_regressions,
    predict_variance,
)
from secondguess.nn.inference import get_mean_networks, predict_mixture
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

MIN_GROUP_COUNT = 4  # so that the copy without the larger of two folds can still stop early

mean_networks = get_mean_networks


class Settings(NetworkSettings):
    members: int = Field(5, ge=1)
    """Networks in the main predictor, and in each of its copies."""
    learning_rate: float = Field(0.03, gt=0)
    folds: int = Field(3, ge=2)
    """The number of copies of the main predictor, each of which holds out one fold."""
    use_inputs: bool = True
    """Whether the error predictor gets the inputs, beside the density and the variances."""

    @property
    def network_count(self) -> int:
        return (self.folds + 1) * self.members


class PredictorOutputs(NamedTuple):
    """What the main predictor, or one copy, gives the error predictor. Each field is (row,)."""

    mean: Floats
    model_variance: Floats
    log_density: Floats


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train the main, the aleatoric and the error predictor of each of `problems`."""
    if (group_count := min(len(np.unique(p.group)) for p in problems)) < MIN_GROUP_COUNT:
        raise NotApplicableError(
            f"deup needs at least {MIN_GROUP_COUNT} training conditions in different groups, "
            f"and there are {group_count}"
        )
    fold_masks = [draw_fold_masks(p.group, settings.folds, p.rng()) for p in problems]
    subproblems = [
        problem.select_conditions(~mask)
        for problem, masks in zip(problems, fold_masks, strict=True)
        for mask in masks
    ]
    predictors = iter(_fit_predictors([*problems, *subproblems], settings, checkpoints))
    main_predictors = list(islice(predictors, len(problems)))
    aleatoric_predictors = fit_variance_regressions(
        list(map(_build_aleatoric_data, problems)), settings, checkpoints.create_scope("aleatoric")
    )
    error_data = [
        build_error_data(problem, masks, list(islice(predictors, len(masks))), aleatoric, settings)
        for problem, masks, aleatoric in zip(
            problems, fold_masks, aleatoric_predictors, strict=True
        )
    ]
    error_predictors = fit_variance_regressions(
        error_data, settings, checkpoints.create_scope("error")
    )
    fitted = zip(main_predictors, aleatoric_predictors, error_predictors, strict=True)
    return [main | flatten_state(aleatoric=aleatoric, error=e) for main, aleatoric, e in fitted]


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean and both variances at each row of `x`.

    The difference of two estimates can be negative, so the model variance is its lower bound.
    """
    outputs = _run_predictor(weights, x, settings)
    aleatoric = predict_variance(get_substate(weights, "aleatoric"), x)
    features, offset = _build_error_features(x, outputs, aleatoric, settings)
    total = offset * predict_variance(get_substate(weights, "error"), features)
    epistemic = np.maximum(total - aleatoric, outputs.model_variance)
    return {"mean": outputs.mean, "aleatoric": aleatoric, "epistemic": epistemic}


def build_error_data(
    problem: Problem,
    fold_masks: Mask,
    copies: Sequence[Weights],
    aleatoric_predictor: Weights,
    settings: Settings,
) -> VarianceData:
    """Return each condition's features and mean squared error, under the copy that held it out.

    `copies` has one predictor for each row of the (fold, condition) array `fold_masks`.
    """
    columns = np.empty((len(PredictorOutputs._fields), len(problem.x)))
    for mask, weights in zip(fold_masks, copies, strict=True):
        columns[:, mask] = _run_predictor(weights, problem.x[mask], settings)
    outputs = PredictorOutputs(*columns)
    aleatoric = predict_variance(aleatoric_predictor, problem.x)
    features, offset = _build_error_features(problem.x, outputs, aleatoric, settings)
    squared_error = (problem.y.mean - outputs.mean) ** 2 + problem.y.scatter
    return VarianceData(features, squared_error / offset, problem.group, problem.seed)


def _fit_predictors(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore
) -> list[Weights]:
    """Return an ensemble and the density of its training inputs for each of `problems`."""
    ensembles = train_networks(problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints)
    return [
        weights | flatten_state(density=fit_density(problem.x, problem.rng()))
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


def _run_predictor(weights: Weights, x: Floats, settings: Settings) -> PredictorOutputs:
    moments = predict_mixture(weights, x, settings)
    log_density = compute_log_density(get_substate(weights, "density"), x)
    return PredictorOutputs(moments["mean"], moments["epistemic"] + MIN_VARIANCE, log_density)


def _build_aleatoric_data(problem: Problem) -> VarianceData:
    """Return the sample variances of the repeated conditions; none if there are too few repeats."""
    mask = (problem.y.count > 1) & problem.has_enough_repeats
    return VarianceData(
        problem.x[mask], problem.y.variance[mask], problem.group[mask], problem.seed
    )


def _build_error_features(
    x: Floats, outputs: PredictorOutputs, aleatoric: Floats, settings: Settings
) -> tuple[Floats, Floats]:
    """Return the error predictor's (row, feature) inputs, and the (row,) factor of its output.

    The factor is the aleatoric plus the model variance. Errors in the aleatoric estimate then
    mostly cancel in the subtraction, and the result grows with the model variance beyond the data.
    """
    features = [outputs.log_density, np.log(outputs.model_variance), np.log(aleatoric)]
    inputs = [x] if settings.use_inputs else []
    return np.column_stack([*features, *inputs]), aleatoric + outputs.model_variance
