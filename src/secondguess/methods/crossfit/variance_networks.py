"""Small networks that regress the aleatoric and epistemic log-variances on the inputs.

They train on out-of-fold residuals, which do not vanish when a small data set is memorised. The
predicted mean is an extra feature, because variance often grows with it. Their predictions hold
only up to a constant factor, which `variance_components` estimates.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.core.serialization import flatten_state, get_substate
from secondguess.methods.crossfit.ensemble import (
    STAGE_ENDS,
    CrossValidation,
    predict_members,
    split_stages,
)
from secondguess.nn.callbacks import WeightAverages
from secondguess.nn.data import Batch
from secondguess.nn.likelihoods import compute_repeats_nll
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.stacks import train_members

ALEATORIC_OUTPUT_INDEX, EPISTEMIC_OUTPUT_INDEX = 0, 1
LOG_VARIANCE_BOUNDS = (-25, 15)
TRAINING_EXAMPLE_COUNT = 40_000  # conditions × epochs
MIN_EPOCHS, DEFAULT_MAX_EPOCHS = 10, 500
MAX_BATCHES_PER_EPOCH = 100  # a step of such small networks is mostly overhead
BATCH_SIZE_BOUNDS = (64, 1024)
BASE_SETTINGS = NetworkSettings(
    members=2, hidden=(32,), activation="tanh", learning_rate=0.02, weight_decay=0.1, beta=0
)


class VarianceNetworkFit(NamedTuple):
    weights: Weights
    out_of_fold: Floats
    """(2, condition) aleatoric and epistemic variances."""


def fit_variance_networks(
    problems: Sequence[Problem],
    means: Sequence[Floats],
    settings: NetworkSettings,
    rngs: Sequence[np.random.Generator],
    checkpoints: CheckpointStore,
) -> list[VarianceNetworkFit]:
    """Cross-validate variance networks on the residuals of each of `problems`.

    Args:
        problems: The training data.
        means: Each problem's (condition,) out-of-fold mean.
        settings: The method's settings. They select the device, and `epochs` is an upper limit.
        rngs: One generator per problem.
        checkpoints: Where training is saved and resumed.
    """
    residual_problems = map(_build_residual_problem, problems, means)
    problem_settings = [_build_settings(len(problem.x), settings) for problem in problems]
    ensembles = list(map(CrossValidation, residual_problems, problem_settings, rngs))
    results = train_members(
        [member for ensemble in ensembles for member in ensemble.members],
        Objective(_compute_loss),
        problem_settings[0],  # the others differ only in what their members hold
        partial(WeightAverages, stage_ends=STAGE_ENDS),
        checkpoints,
    )
    return [
        _select_stages(ensemble, split_stages([results[member] for member in ensemble.members]))
        for ensemble in ensembles
    ]


def predict_variance_networks(weights: Weights, x: Floats, mean: Floats) -> Floats:
    """Return the (2, row) aleatoric and epistemic variances at inputs `x` and predicted `mean`."""
    return _predict_member_variances(weights, np.column_stack([x, mean])).mean(axis=1)


def _build_residual_problem(problem: Problem, mean: Floats) -> Problem:
    """Return `problem` with `mean` as an extra feature, and unit-RMS residuals as its target."""
    residuals = problem.y.values - mean[problem.y.condition]
    y = replace(problem.y, values=residuals / np.sqrt(np.mean(residuals**2) + MIN_VARIANCE))
    return replace(problem, x=np.column_stack([problem.x, mean]), y=y)


def _build_settings(condition_count: int, settings: NetworkSettings) -> NetworkSettings:
    epochs = max(math.ceil(TRAINING_EXAMPLE_COUNT / condition_count), MIN_EPOCHS)
    epochs = min(epochs, settings.epochs or DEFAULT_MAX_EPOCHS)
    batch_size = np.clip(condition_count // MAX_BATCHES_PER_EPOCH, *BATCH_SIZE_BOUNDS).item()
    device_settings = settings.model_dump(include={"device", "cuda_graph"})
    return BASE_SETTINGS.model_copy(
        update={"epochs": epochs, "batch_size": batch_size} | device_settings
    )


def _compute_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    aleatoric, epistemic = network(batch.x).clamp(*LOG_VARIANCE_BOUNDS).exp().unbind(dim=1)
    return compute_repeats_nll(batch, 0.0, aleatoric, epistemic, beta)


def _select_stages(ensemble: CrossValidation, stages: Sequence[Weights]) -> VarianceNetworkFit:
    """Select a stage for each output, by its out-of-fold negative log-likelihood.

    The aleatoric output is scored on the scatter of the repeats, and then the epistemic output on
    the residuals of the sample means.
    """
    y, mask = ensemble.problem.y, ensemble.selection_mask
    count, squared_residual, scatter = y.count[mask], y.mean[mask] ** 2, y.scatter[mask]
    aleatoric = _convert_to_variance(ensemble.predict_stages(stages, ALEATORIC_OUTPUT_INDEX))
    epistemic = _convert_to_variance(ensemble.predict_stages(stages, EPISTEMIC_OUTPUT_INDEX))

    scatter_nll = (count - 1) * np.log(aleatoric) + count * scatter / aleatoric
    aleatoric_stage = int(scatter_nll.sum(axis=1).argmin())
    total = epistemic + (aleatoric[aleatoric_stage] / count if y.has_enough_repeats else aleatoric)
    epistemic_stage = int((np.log(total) + squared_residual / total).sum(axis=1).argmin())

    weights = flatten_state(noise=stages[aleatoric_stage], error=stages[epistemic_stage])
    variances = _predict_member_variances(weights, ensemble.problem.x)
    return VarianceNetworkFit(weights, variances.mean(axis=1, where=ensemble.holdout_mask))


def _predict_member_variances(weights: Weights, x: Floats) -> Floats:
    """Return the (2, member, row) variances, each from the weights of its selected stage."""
    log_variances = [
        predict_members(get_substate(weights, "noise"), x, BASE_SETTINGS, ALEATORIC_OUTPUT_INDEX),
        predict_members(get_substate(weights, "error"), x, BASE_SETTINGS, EPISTEMIC_OUTPUT_INDEX),
    ]
    return _convert_to_variance(np.array(log_variances))


def _convert_to_variance(log_variance: Floats) -> Floats:
    return np.exp(log_variance.clip(*LOG_VARIANCE_BOUNDS))
