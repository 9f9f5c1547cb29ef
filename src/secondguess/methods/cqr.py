"""Conformalised quantile regression (Romano et al. 2019), calibrated on held-out groups.

Networks estimate the median and two quantiles, and one margin widens or narrows their interval.
Measurements of one group are not exchangeable with those of another, so the margin is that of
hierarchical conformal prediction (Lee et al. 2023), which weights every group equally.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from secondguess.core.arrays import Floats, Indices, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import MIN_VARIANCE, Problem, sample_groups
from secondguess.core.quantiles import format_interval_names
from secondguess.nn.data import Batch
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.mlp import BatchedMLP, Network
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

QUANTILES = True
TOLERANCE = 1e-9  # in groups, so that 0.9 × 10 needs exactly 9


class Settings(NetworkSettings):
    members: PositiveInt = 3
    """Networks whose quantiles are averaged, each with different validation groups."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The probability that the interval holds a new measurement. Scores and tables need 0.9."""
    calibration_fraction: float = Field(0.25, gt=0, lt=1)
    """The fraction of groups that sets the margin. It is raised if `coverage` needs more."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train on some groups of each of `problems`, and compute the `margin` on the others."""
    training, calibration = zip(*(split_problem(p, settings) for p in problems), strict=True)
    objective = Objective(
        partial(compute_loss, coverage=settings.coverage),
        output_count=3,
        convert_to_nats=lambda loss: math.log(loss + MIN_VARIANCE),  # an asymmetric Laplace's NLL
    )
    ensembles = train_networks(training, objective, settings, checkpoints=checkpoints)
    for weights, problem in zip(ensembles, calibration, strict=True):
        lower, _, upper = predict_quantiles(weights, problem.x, settings)[:, problem.y.condition]
        scores = np.maximum(lower - problem.y.values, problem.y.values - upper)
        margin = compute_margin(scores, problem.group[problem.y.condition], settings.coverage)
        weights["margin"] = np.array([margin])
    return ensembles


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the median, as `mean`, and the conformal interval at each row of `x`."""
    lower, median, upper = predict_quantiles(weights, x, settings)
    lower_name, upper_name = format_interval_names(settings.coverage)
    # A negative margin could make the bounds cross. Including the median only adds coverage.
    return {
        "mean": median,
        lower_name: np.minimum(lower - weights["margin"], median),
        upper_name: np.maximum(upper + weights["margin"], median),
    }


def split_problem(problem: Problem, settings: Settings) -> tuple[Problem, Problem]:
    """Return the training and the calibration groups of `problem`.

    Raises:
        NotApplicableError: If a finite margin would take more than half of the groups.
    """
    group_count = len(np.unique(problem.group))
    min_count = math.ceil(settings.coverage / (1 - settings.coverage) - TOLERANCE)
    if group_count < 2 * min_count:
        raise NotApplicableError(
            f"conformal intervals with coverage={settings.coverage} need {2 * min_count} training "
            f"groups, {min_count} of them for calibration, and there are {group_count}"
        )
    fraction = max(settings.calibration_fraction, min_count / group_count)
    is_calibration = sample_groups(problem.group, fraction, problem.rng())
    return problem.select_conditions(~is_calibration), problem.select_conditions(is_calibration)


def compute_loss(network: Network, batch: Batch, beta: float, coverage: float) -> Tensor:
    """Return the pinball loss of one repeat, summed over the three quantiles. `beta` is unused."""
    residuals = batch.first_repeat[:, None] - network(batch.x)
    lower, _, upper = residuals.unbind(dim=1)
    # At the level ½ + d, the pinball loss of a residual r is |r|/2 + d r.
    return (residuals.abs().sum(dim=1) + coverage * (upper - lower)) / 2


def predict_quantiles(weights: Weights, x: Floats, settings: Settings) -> Floats:
    """Return the (3, row) lower quantile, median and upper quantile, without the margin."""

    def predict_chunk(mlp: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        return {"quantiles": torch.sort(mlp(chunk).mean(dim=0), dim=0).values}

    return predict_in_chunks(predict_chunk, weights, x, settings)["quantiles"]


def compute_margin(scores: Floats, group: Indices, coverage: float) -> float:
    """Return a bound on the score of a new group's measurement, with probability `coverage`.

    It is that quantile of a distribution in which each of the K labels in `group` has the mass
    1/(K + 1), shared among its `scores`, and the remaining 1/(K + 1) is at infinity.
    """
    _, group_index, sizes = np.unique(group, return_inverse=True, return_counts=True)
    order = np.argsort(scores)
    cumulative_mass = np.cumsum(1 / sizes[group_index[order]])
    index = np.searchsorted(cumulative_mass, coverage * (len(sizes) + 1) - TOLERANCE)
    return float(np.append(scores[order], np.inf)[index])
