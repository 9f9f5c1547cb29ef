"""SWAG (Maddox et al. 2019): a Gaussian over the weights, fitted to the optimiser's iterates.

A trained network continues at a constant learning rate. The mean of its iterates, their variances
and their latest deviations define a Gaussian with a diagonal plus low-rank covariance. The saved
weights are samples from it, which predict as an ensemble's members do.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from secondguess.core.arrays import Array, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.loss_curve import LOSS_CURVE
from secondguess.core.problem import Problem
from secondguess.nn.architecture import NetworkStack
from secondguess.nn.callbacks import Callback
from secondguess.nn.data import BatchLoader
from secondguess.nn.inference import get_mean_networks, predict_mixture
from secondguess.nn.likelihoods import Loss
from secondguess.nn.members import Member
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_ensembles, train_networks

DEFAULT_ITERATE_COUNT = 30
WARM_UP_STEPS = 25

predict = predict_mixture
mean_networks = get_mean_networks


class Settings(NetworkSettings):
    learning_rate: float = Field(0.03, gt=0)
    collection_rate: float = Field(0.003, gt=0)
    """The constant learning rate at which iterates are collected."""
    collection_epochs: int | None = Field(None, ge=1)
    """The length of the collection. By default `epochs`, or else enough for 30 iterates."""
    rank: int = Field(20, ge=2)
    """The number of latest iterates in the low-rank part of the covariance."""
    covariance_scale: float = Field(0.5, gt=0)
    """Multiplies the sum of the diagonal and the low-rank covariance."""
    samples: int = Field(30, ge=2)
    """Networks drawn from each member's Gaussian."""


class IterateMoments(Callback):
    """Accumulates the moments of the iterates, from the initial one, as the paper's Algorithm 1.

    For each parameter, the result is (member, 2 + k, …): the mean, the variance, and the deviations
    of the latest k ≤ `rank` iterates from the running mean.
    """

    def __init__(self, networks: NetworkStack, loss: Loss, loader: BatchLoader, rank: int) -> None:
        super().__init__(networks, loss, loader)
        self.rank = rank
        # A tensor, so that checkpoints restore it; on the CPU, so that reading it is free.
        self.update_count = torch.zeros((), dtype=torch.int64)
        self.moments = {
            name: torch.stack([w.detach(), *[torch.zeros_like(w)] * (1 + rank)], dim=1)
            for name, w in networks.parameters.items()
        }

    def update_state(self, progress: float) -> None:
        column = 2 + int(self.update_count) % self.rank
        self.update_count += 1
        step_size = 1 / (int(self.update_count) + 1)
        for name, values in self.networks.parameters.items():
            mean, variance, deviation = (self.moments[name][:, i] for i in (0, 1, column))
            # Welford's update, because E[θ²] − E[θ]² cancels in float32.
            previous_deviation = values - mean
            mean += step_size * previous_deviation
            deviation.copy_(values - mean)
            variance.lerp_(previous_deviation * deviation, step_size)

    def get_state(self) -> list[Tensor]:
        return [self.update_count, *self.moments.values()]

    def get_weights(self) -> dict[str, Tensor]:
        stop = 2 + min(int(self.update_count), self.rank)
        return {name: moments[:, :stop] for name, moments in self.moments.items()}


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train networks on each of `problems`, collect their iterates, and sample their Gaussians."""
    pretrained = train_networks(
        problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints.create_scope("pretraining")
    )
    schedule = partial(_compute_rate_factor, settings.collection_rate / settings.learning_rate)
    moments = train_ensembles(
        list(map(partial(_create_collecting_members, settings=settings), problems, pretrained)),
        replace(GAUSSIAN_OBJECTIVE, rate_schedule=schedule),
        settings,
        partial(IterateMoments, rank=settings.rank),
        checkpoints=checkpoints.create_scope("collection"),
    )
    return [
        weights | sample_networks(problem_moments, settings, problem.rng())
        for problem, weights, problem_moments in zip(problems, pretrained, moments, strict=True)
    ]


def sample_networks(moments: Weights, settings: Settings, rng: np.random.Generator) -> Weights:
    """Draw `settings.samples` networks for each member from the `moments` of `IterateMoments`.

    With k deviations D, the covariance is `covariance_scale` × (diag(variance) + DDᵀ/(k − 1)).
    """
    member_count, column_count = moments["bias.0"].shape[:2]
    rank = column_count - 2
    # Shared by all layers, which correlates them.
    loadings = rng.normal(0, max(rank - 1, 1) ** -0.5, (member_count, settings.samples, rank))

    def sample_parameter(values: Array) -> Array:
        mean, variance, deviations = np.split(values, [1, 2], axis=1)
        low_rank = np.einsum("msk,mkoi->msoi", loadings, deviations)
        diagonal = np.sqrt(variance) * rng.standard_normal(low_rank.shape)
        samples = mean + settings.covariance_scale**0.5 * (diagonal + low_rank)
        return np.concatenate(samples, dtype=values.dtype)

    return {name: sample_parameter(v) for name, v in moments.items() if name != LOSS_CURVE}


def _create_collecting_members(
    problem: Problem, pretrained: Weights, settings: Settings
) -> list[Member]:
    """Return members that continue the `pretrained` ensemble, and hold out no conditions."""
    holdout_mask = np.zeros(len(problem.x), bool)
    epochs_per_iterate = Member(problem, 0, settings, holdout_mask).shape.epochs_per_callback
    default_epochs = settings.epochs or DEFAULT_ITERATE_COUNT * epochs_per_iterate
    settings = settings.model_copy(update={"epochs": settings.collection_epochs or default_epochs})
    members = [Member(problem, index, settings, holdout_mask) for index in range(settings.members)]
    for index, member in enumerate(members):
        member.initial_weights = {k: v[[index]] for k, v in pretrained.items() if k != LOSS_CURVE}
    return members


def _compute_rate_factor(constant_factor: float, step: int, step_count: int) -> float:
    """Return `constant_factor`, after a short warm-up in which Adam estimates its moments."""
    return constant_factor * min((step + 1) / WARM_UP_STEPS, 1.0)
