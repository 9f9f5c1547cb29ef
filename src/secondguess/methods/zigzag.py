"""ZigZag (Durasov et al. 2024): epistemic variance is the squared change under self-feedback.

With u = |f(x | f(x)) − f(x)|, the epistemic variance is u². The network is deterministic and
predicts no aleatoric variance, so that is one constant, estimated from the training data.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.nn.data import Batch
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective
from secondguess.nn.pair import FeedbackSettings
from secondguess.nn.trainer import train_networks

Settings = FeedbackSettings


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train feedback networks on each of `problems`, and estimate its aleatoric variance."""
    loss = partial(compute_loss, settings=settings)
    objective = Objective(loss, settings.extra_input_count, pass_count=2, output_count=1)
    ensembles = train_networks(problems, objective, settings, checkpoints=checkpoints)
    return [
        weights | {"noise": _estimate_aleatoric_variance(weights, problem, settings)}
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean, both variances and the two passes' `covariance` at each row of `x`."""
    moments = predict_in_chunks(partial(_predict_chunk, settings=settings), weights, x, settings)
    return moments | {"aleatoric": np.full(len(x), weights["noise"].item())}


def mean_networks(weights: Weights, settings: Settings) -> Weights:
    """Return the first pass of the networks in `weights`."""
    return settings.extract_first_pass(weights)


def compute_loss(network: Network, batch: Batch, beta: float, settings: Settings) -> Tensor:
    """Return the squared error of both passes; the second is fed its own target. β is unused."""
    outputs = settings.run_both_passes(network, batch.x, batch.first_repeat)
    first_mean, second_mean = outputs[:, 0].chunk(2, dim=-1)
    return (first_mean - batch.mean).square() + (second_mean - batch.first_repeat).square()


def _predict_chunk(network: Network, x: Tensor, settings: Settings) -> dict[str, Tensor]:
    first_mean = network(settings.append_placeholder(x))[:, 0]
    shift = network(settings.append_feedback(x, first_mean))[:, 0] - first_mean
    return {
        "mean": first_mean.mean(dim=0),
        "epistemic": shift.square().mean(dim=0) + first_mean.var(dim=0, correction=0),
        "covariance": (first_mean * shift).mean(dim=0),  # Eq. 18, of the standardised target
    }


def _estimate_aleatoric_variance(weights: Weights, problem: Problem, settings: Settings) -> Floats:
    """Return the mean sample variance of the repeats; without any, the mean squared residual."""
    y = problem.y
    if (y.count > 1).any():
        variance = y.variance[y.count > 1].mean()
    else:
        predict_chunk = partial(_predict_chunk, settings=settings)
        mean = predict_in_chunks(predict_chunk, weights, problem.x, settings)["mean"]
        variance = np.mean((y.mean - mean) ** 2)
    return np.array([variance + MIN_VARIANCE])
