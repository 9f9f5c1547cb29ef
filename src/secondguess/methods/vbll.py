"""Variational Bayesian last layer (Harrison et al. 2024), with input-dependent noise.

A measurement is N(wᵀφ(x), σ²(x)), where φ is the last hidden layer and a constant. The features,
the noise and a Gaussian q(w) = N(m, LLᵀ) are trained together on an evidence lower bound that needs
no sampling. The epistemic variance is |Lᵀφ|².
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.nn.architecture import NetworkSize, NetworkStack, Perceptron
from secondguess.nn.data import Batch
from secondguess.nn.inference import get_mean_networks, predict_in_chunks
from secondguess.nn.likelihoods import compute_beta_nll, compute_mixture_moments, decode_gaussian
from secondguess.nn.members import Member
from secondguess.nn.mlp import BatchedMLP, Network
from secondguess.nn.objective import Objective, predict_first_output
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

INITIAL_LOG_SCALE = -3.0
CHUNK_ROW_COUNT = 4096

Hook = Callable[[Tensor], Tensor]

mean_networks = get_mean_networks


class Settings(NetworkSettings):
    learning_rate: float = Field(0.03, gt=0)
    prior_scale: float = Field(100.0, gt=0)
    """The prior variance of each weight of the last layer, times the number of those weights."""
    kl_weight: float = Field(1.0, gt=0)
    """Multiplies the divergence from the prior. 1 gives the evidence lower bound."""


@dataclass(frozen=True)
class VariationalNetworks:
    """A stack of perceptrons, whose first output's weights are m, and the rest of each q(w).

    L is a unit lower triangle times a diagonal. The triangle is then free of the posterior's scale,
    which can be far below the size of Adam's steps.
    """

    mlp: BatchedMLP
    triangle: Tensor
    """(member, feature, feature). Its entries below the diagonal are used."""
    log_scale: Tensor
    """(member, 1, feature): the logarithm of the diagonal."""
    prior_variance: float
    divergence_weight: Tensor
    """(member, 1): `kl_weight` divided by the number of training conditions."""

    def __call__(self, x: Tensor, dropout: Hook | None = None) -> Tensor:
        """Return (member, 4, row): the two Gaussian outputs, |Lᵀφ|², and the weighted KL term."""
        outputs, features = compute_features(self.mlp, x, dropout)
        factor = self.compute_factor()
        epistemic = (factor.mT @ features).square().sum(dim=1)
        divergence = self.divergence_weight * self.compute_divergence(factor)
        return torch.stack([*outputs.unbind(dim=1), epistemic, divergence.expand_as(epistemic)], 1)

    def compute_factor(self) -> Tensor:
        """Return the Cholesky factor L of the covariance, (member, feature, feature)."""
        size = self.triangle.shape[-1]
        identity = torch.eye(size, dtype=self.triangle.dtype, device=self.triangle.device)
        return (identity + self.triangle.tril(-1) / size**0.5) * self.log_scale.exp()

    def compute_divergence(self, factor: Tensor) -> Tensor:
        """Return the (member, 1) KL divergence from q(w), with this `factor`, to the prior."""
        *_, weight, bias = self.mlp.parameters.values()
        mean = torch.cat([weight[:, :1], bias[:, :1]], dim=2)
        second_moments = mean.square() + factor.square().sum(dim=1, keepdim=True)
        log_ratios = np.log(self.prior_variance) - 2 * self.log_scale
        return (second_moments / self.prior_variance + log_ratios - 1).sum(dim=2) / 2


@dataclass(frozen=True)
class VariationalPerceptron:
    """The `Architecture` of `VariationalNetworks`."""

    settings: Settings

    def get_size(self, feature_count: int) -> NetworkSize:
        size = Perceptron(self.settings).get_size(feature_count)
        return size._replace(weight_count=size.weight_count + self.settings.hidden[-1] ** 2)

    def build_stack(self, members: Sequence[Member], device: torch.device) -> NetworkStack:
        settings, size = self.settings, self.settings.hidden[-1] + 1
        mlp, dropout = Perceptron(settings).build_layers(members, device)
        bias = mlp.parameters["bias.0"]  # supplies the device and the data type
        posterior = {
            "triangle": bias.new_zeros(len(members), size, size),
            "log_scale": bias.new_full((len(members), 1, size), INITIAL_LOG_SCALE),
        }
        divergence_weights = [[settings.kl_weight / len(m.training_indices)] for m in members]
        networks = VariationalNetworks(
            mlp,
            **posterior,
            prior_variance=settings.prior_scale / size,
            divergence_weight=bias.new_tensor(divergence_weights),
        )
        return NetworkStack(
            mlp.parameters | posterior,
            partial(networks, dropout=dropout),
            networks,
            rng_state=[dropout.call_index] if dropout else [],
        )


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train networks on the bound for each of `problems`, and then solve for q(w) exactly."""
    objective = Objective(
        compute_loss,
        architecture=VariationalPerceptron(settings),
        validation_loss=compute_predictive_nll,
        predict_mean=predict_first_output,
    )
    ensembles = train_networks(problems, objective, settings, checkpoints=checkpoints)
    return [
        solve_last_layer(weights, problem, settings)
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the members' mixture at each row of `x`, with the variance of wᵀφ added."""
    factor = torch.tensor(weights["covariance_factor"])

    def predict_chunk(mlp: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        outputs, features = compute_features(mlp, chunk)
        moments = compute_mixture_moments(*decode_gaussian(outputs))
        variance = (factor.mT @ features.double()).square().sum(dim=1)
        return moments | {"epistemic": moments["epistemic"] + variance.mean(dim=0)}

    return predict_in_chunks(predict_chunk, weights, x, settings, pass_count=2)


def compute_features(
    mlp: BatchedMLP, x: Tensor, dropout: Hook | None = None
) -> tuple[Tensor, Tensor]:
    """Return the outputs of `mlp` at `x`, and the (member, feature, row) features φ."""
    layer_activations = []

    def record_activations(activations: Tensor) -> Tensor:
        layer_activations.append(dropout(activations) if dropout else activations)
        return layer_activations[-1]

    outputs = mlp(x, record_activations)
    return outputs, pad(layer_activations[-1], (0, 0, 0, 1), value=1)


def compute_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    """Return each condition's share of −2 × the bound, without its constant, weighted as β-NLL."""
    outputs, variational_outputs = network(batch.x).chunk(2, dim=1)
    mean, aleatoric = decode_gaussian(outputs)
    epistemic, divergence = variational_outputs.unbind(dim=1)
    expected_square = (batch.mean - mean).square() + batch.scatter + epistemic
    expected_nll = batch.repeat_count * compute_beta_nll(expected_square, aleatoric, 0)
    return (expected_nll + 2 * divergence) * aleatoric.detach() ** beta


def compute_predictive_nll(network: Network, batch: Batch, beta: float) -> Tensor:
    """Return the average β-NLL of each condition's repeats, with w integrated out."""
    outputs = network(batch.x)
    mean, aleatoric = decode_gaussian(outputs[:, :2])
    squared_residual = (batch.mean - mean).square() + batch.scatter
    return compute_beta_nll(squared_residual, aleatoric + outputs[:, 2], beta)


@torch.no_grad()
def solve_last_layer(weights: Weights, problem: Problem, settings: Settings) -> Weights:
    """Return `weights` with the q(w) that maximises the bound on all conditions of `problem`.

    For fixed features and noise, that is the posterior of Bayesian linear regression. It is
    computed by QR, because the normal equations are singular in float64 if the noise is tiny.
    """
    mlp = BatchedMLP.from_weights(weights, settings.activation)
    size = settings.hidden[-1] + 1
    # [R | Rm], where RᵀR is the precision.
    system = torch.eye(size, size + 1, dtype=torch.float64) * (size / settings.prior_scale) ** 0.5
    system = system.expand(settings.members, -1, -1)
    columns = torch.tensor(np.vstack([problem.x.T, problem.y.mean, problem.y.count]))
    for chunk in columns.split(CHUNK_ROW_COUNT, dim=1):
        x, sample_mean, count = chunk[:-2], chunk[-2:-1], chunk[-1]
        outputs, features = compute_features(mlp, x[None].float())
        _, aleatoric = decode_gaussian(outputs)
        rows = torch.cat([features, sample_mean.expand(settings.members, -1, -1)], dim=1)
        rows *= (count / aleatoric / settings.kl_weight).sqrt()[:, None]
        system = torch.linalg.qr(torch.cat([system, rows.mT], dim=1), mode="r").R[:, :size]

    identity = torch.eye(size, dtype=torch.float64)
    factor = torch.linalg.solve_triangular(system[..., :size], identity, upper=True)
    mean = (factor @ system[..., size:]).mT
    *_, weight, bias = mlp.parameters.values()
    weight[:, :1], bias[:, :1] = mean.split([size - 1, 1], dim=2)
    solved = {name: values.numpy() for name, values in mlp.parameters.items()}
    retained = {k: v for k, v in weights.items() if k not in ("triangle", "log_scale")}
    return retained | solved | {"covariance_factor": factor.numpy()}
