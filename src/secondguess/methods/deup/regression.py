"""Regression of a squared error on features, by small networks that predict its logarithm.

The loss is the gamma deviance. Its minimiser is the conditional mean, as that of the squared error
is, but the largest values do not dominate it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Indices, Weights
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.core.repeats import Repeats
from secondguess.nn.data import Batch
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

MIN_GROUP_COUNT = 10  # with fewer, the regression is a constant
MIN_FEATURE_SCALE = 1e-6  # below which a feature counts as constant
MAX_STANDARDISED_FEATURE = 10.0
LOG_RATIO_BOUNDS = (-20, 15)  # of a prediction to the average
BASE_SETTINGS = NetworkSettings(members=5, hidden=(32,), activation="tanh", weight_decay=0.1)
INHERITED_SETTINGS = {"epochs", "batch_size", "device", "cuda_graph"}


class VarianceData(NamedTuple):
    """The training data of one regression."""

    features: Floats
    """(row, feature), in any units."""
    squared_error: Floats
    """(row,) non-negative targets."""
    group: Indices
    seed: int


def fit_variance_regressions(
    datasets: Sequence[VarianceData], settings: NetworkSettings, checkpoints: CheckpointStore
) -> list[Weights]:
    """Fit a regression to each of `datasets`, with the `INHERITED_SETTINGS` of `settings`.

    The regression of an empty data set is `MIN_VARIANCE`.
    """
    results: list[Weights] = []
    problems: dict[int, Problem] = {}
    for index, (features, squared_error, group, seed) in enumerate(datasets):
        average = squared_error.sum(keepdims=True) / max(len(squared_error), 1) + MIN_VARIANCE
        weights = {"average": average}
        if len(np.unique(group)) >= MIN_GROUP_COUNT:
            weights["centre"] = features.mean(axis=0)
            scale = features.std(axis=0)
            weights["scale"] = np.where(scale > MIN_FEATURE_SCALE, scale, 1)
            ratios = Repeats((squared_error + MIN_VARIANCE) / average, np.arange(len(group)))
            problems[index] = Problem(_standardise_features(weights, features), ratios, group, seed)
        results.append(weights)

    ensembles = train_networks(
        list(problems.values()),
        Objective(_compute_loss, output_count=1),
        BASE_SETTINGS.model_copy(update=settings.model_dump(include=INHERITED_SETTINGS)),
        checkpoints=checkpoints,
    )
    for index, networks in zip(problems, ensembles, strict=True):
        results[index] |= networks
    return results


def predict_variance(weights: Weights, features: Floats) -> Floats:
    """Return the expected squared error at each row of `features`."""
    if "centre" not in weights:
        return np.full(len(features), weights["average"].item())

    def predict_chunk(network: Network, chunk: Tensor) -> dict[str, Tensor]:
        return {"ratio": _predict_log_ratio(network, chunk).exp().mean(dim=0)}

    x = _standardise_features(weights, features)
    return weights["average"] * predict_in_chunks(predict_chunk, weights, x, BASE_SETTINGS)["ratio"]


def _standardise_features(weights: Weights, features: Floats) -> Floats:
    standardised = (features - weights["centre"]) / weights["scale"]
    return standardised.clip(-MAX_STANDARDISED_FEATURE, MAX_STANDARDISED_FEATURE)


def _predict_log_ratio(network: Network, x: Tensor) -> Tensor:
    return network(x)[:, 0].clamp(*LOG_RATIO_BOUNDS)


def _compute_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    log_ratio = _predict_log_ratio(network, batch.x)
    return log_ratio + batch.mean * (-log_ratio).exp()
