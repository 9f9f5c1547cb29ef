"""Deep evidential regression (Amini et al. 2020): one network predicts a prior over Gaussians.

A condition's repeats are N(μ, σ²), with μ ~ N(γ, σ²/ν) and σ² ~ InverseGamma(α, β). The network
predicts γ, ν, α and β, and maximises the marginal likelihood. That of a single measurement depends
on ν and β only through β(1 + ν)/ν (Meinert et al. 2023), so only the joint likelihood of repeats
identifies the decomposition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.densities.kernels import Student
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import as_variables
from secondguess.nn.data import Batch
from secondguess.nn.inference import get_mean_networks, predict_in_chunks
from secondguess.nn.likelihoods import (
    MIN_DEGREES_OF_FREEDOM,
    compute_mixture_moments,
    decode_gaussian,
)
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective, predict_first_output
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

mean_networks = get_mean_networks


class Settings(NetworkSettings):
    learning_rate: float = Field(0.03, gt=0)
    penalty: float = Field(0.001, ge=0)
    """λ, the weight of the regulariser: the residual times the evidence 2ν + α."""
    repeats: Literal["joint", "independent"] = "joint"
    """Whether a condition's repeats share μ and σ², or are scored separately as in the paper."""
    variant: Literal["amini", "meinert"] = "amini"
    """`meinert` takes a from the width of Student's t, and divides the residual by that width."""


@dataclass(frozen=True)
class NormalInverseGamma:
    """The distribution of a Gaussian's mean and variance. Each field is (member, row)."""

    gamma: Tensor
    nu: Tensor
    alpha: Tensor
    beta: Tensor

    @classmethod
    def from_outputs(cls, outputs: Tensor) -> Self:
        """Decode (member, 4, row) `outputs`. α is bounded so that the variances are finite."""
        gamma, nu, alpha_excess, beta = decode_gaussian(outputs)
        return cls(gamma, nu, MIN_DEGREES_OF_FREEDOM / 2 + alpha_excess, beta)

    @property
    def squared_width(self) -> Tensor:
        """The squared scale of one measurement's Student's t, which has 2α degrees of freedom."""
        return self.beta * (1 + self.nu) / (self.alpha * self.nu)

    def compute_nll(self, mean: Tensor, scatter: Tensor, count: Tensor) -> Tensor:
        """Return −log p of `count` repeats with the sample `mean` and `scatter`, given one (μ, σ²).

        For one repeat, this is the paper's Eq. 8.
        """
        half_count, shrinkage = count / 2, self.nu / (self.nu + count)
        beta_increment = half_count * (scatter + shrinkage * (mean - self.gamma).square())
        return (
            self.alpha * (beta_increment / self.beta).log1p()
            + half_count * (2 * math.pi * (self.beta + beta_increment)).log()
            - shrinkage.log() / 2
            + self.alpha.lgamma()
            - (self.alpha + half_count).lgamma()
        )


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train networks with four outputs on each of `problems`, validating without the penalty."""
    objective = Objective(
        partial(compute_loss, settings=settings),
        output_count=4,
        validation_loss=partial(compute_loss, settings=settings.model_copy(update={"penalty": 0})),
        convert_to_nats=lambda nll: nll,
        predict_mean=predict_first_output,
    )
    return train_networks(problems, objective, settings, checkpoints=checkpoints)


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean, both variances and the shape of Student's t at each row of `x`."""
    return predict_in_chunks(partial(_predict_chunk, settings=settings), weights, x, settings)


def compute_loss(network: Network, batch: Batch, beta: float, settings: Settings) -> Tensor:
    """Return the (member, row) penalised NLL, weighted by sg(width^2`beta`) as in β-NLL."""
    prior = NormalInverseGamma.from_outputs(network(batch.x))
    repeat, squared_width = batch.first_repeat, prior.squared_width
    if settings.repeats == "joint":
        loss = prior.compute_nll(batch.mean, batch.scatter, batch.repeat_count)
    else:
        loss = prior.compute_nll(repeat, torch.zeros_like(repeat), torch.ones_like(repeat))
    if settings.penalty:
        residual = repeat - prior.gamma
        error = residual.abs() if settings.variant == "amini" else residual.square() / squared_width
        loss = loss + settings.penalty * error * (2 * prior.nu + prior.alpha)
    return loss * squared_width.detach() ** beta


def _predict_chunk(network: Network, x: Tensor, settings: Settings) -> dict[str, Tensor]:
    prior = NormalInverseGamma.from_outputs(network(x).double())
    is_original = settings.variant == "amini"
    aleatoric = prior.beta / (prior.alpha - 1) if is_original else prior.squared_width
    moments = compute_mixture_moments(prior.gamma, aleatoric)
    moments["epistemic"] += (aleatoric / prior.nu).mean(dim=0)

    location, width, alpha = (
        values.numpy()[..., None]
        for values in (prior.gamma, prior.squared_width.sqrt(), prior.alpha)
    )
    members = Mixture(np.ones_like(location), location, width, Student(2 * alpha[..., None]))
    return moments | {k: torch.as_tensor(v) for k, v in as_variables(members.pooled()).items()}
