"""Bootstrap ensemble with randomised priors (Osband et al. 2018).

Each member's mean is a trained network plus a frozen random one, its prior function. It trains on
a bootstrap sample of the groups, and validates on the groups that the sample omits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from secondguess.core.arrays import Floats, Indices, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import VALIDATION_SIZE, Problem
from secondguess.core.serialization import get_substate
from secondguess.nn.architecture import NetworkSize, NetworkStack, Perceptron
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.likelihoods import compute_mixture_moments, decode_gaussian
from secondguess.nn.members import Member
from secondguess.nn.mlp import BatchedMLP, Network, concatenate_weights
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

PRIOR_PREFIX = "prior"


class Settings(NetworkSettings):
    members: int = Field(5, ge=1)
    learning_rate: float = Field(0.03, gt=0)
    prior_scale: float = Field(0.1, ge=0)
    """The approximate size of a prior function, in standard deviations of the target."""
    early_stopping: bool = True
    """Keep each member's weights with the lowest loss on its out-of-bag groups."""


@dataclass(frozen=True)
class PerceptronWithPrior:
    """The `Architecture` of perceptrons whose buffers are their prior functions."""

    settings: Settings

    def get_size(self, feature_count: int) -> NetworkSize:
        size = Perceptron(self.settings).get_size(feature_count)
        return size._replace(weight_count=2 * size.weight_count)

    def build_stack(self, members: Sequence[Member], device: torch.device) -> NetworkStack:
        stack = Perceptron(self.settings).build_stack(members, device)
        priors = [draw_prior(m.shape.feature_count, self.settings, m.rng) for m in members]
        prior = BatchedMLP.from_weights(
            concatenate_weights(priors), self.settings.activation, device
        )
        return replace(
            stack,
            run_training_pass=partial(_add_prior, stack.run_training_pass, prior),
            run_evaluation_pass=partial(_add_prior, stack.run_evaluation_pass, prior),
            buffers={f"{PRIOR_PREFIX}/{name}": w for name, w in prior.parameters.items()},
        )


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train `settings.members` networks, each with its own prior, on each of `problems`."""
    objective = replace(GAUSSIAN_OBJECTIVE, architecture=PerceptronWithPrior(settings))
    return train_networks(
        problems, objective, settings, create_member=create_member, checkpoints=checkpoints
    )


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the moments of an equal mixture of the members' Gaussians, for each row of `x`."""
    prior = BatchedMLP.from_weights(get_substate(weights, PRIOR_PREFIX), settings.activation)

    def predict_chunk(network: Network, chunk: Tensor) -> dict[str, Tensor]:
        return compute_mixture_moments(*decode_gaussian(_add_prior(network, prior, chunk)))

    return predict_in_chunks(predict_chunk, weights, x, settings, pass_count=2)


def create_member(problem: Problem, index: int, settings: NetworkSettings) -> Member:
    """Return the member `index`, which trains on its own bootstrap sample of `problem`."""
    (rng,) = np.random.default_rng([problem.seed, index]).spawn(1)
    multiplicities = draw_multiplicities(problem.group, rng)
    sample = np.repeat(np.arange(len(problem.x)), multiplicities)
    # Groups of unequal size give samples of unequal size, which could not share a stack.
    training_indices = np.resize(rng.permutation(sample), len(problem.x))
    holdout_mask = np.zeros(len(problem.x), bool)
    if settings.early_stopping:
        holdout_mask[rng.permutation(np.flatnonzero(multiplicities == 0))[:VALIDATION_SIZE]] = True
    return Member(problem, index, settings, holdout_mask, training_indices)


def draw_multiplicities(group: Indices, rng: np.random.Generator) -> Indices:
    """Return how often each condition is in a bootstrap sample of groups that omits at least one.

    Raises:
        NotApplicableError: If `group`, each condition's group, is constant.
    """
    labels, group_index = np.unique(group, return_inverse=True)
    if len(labels) < 2:
        raise NotApplicableError("a bootstrap needs at least two conditions, in different groups")
    while True:
        counts = np.bincount(rng.integers(len(labels), size=len(labels)), minlength=len(labels))
        if not counts.all():
            return counts[group_index]


def draw_prior(feature_count: int, settings: Settings, rng: np.random.Generator) -> Weights:
    """Draw one prior function, whose root mean square is near `prior_scale` on standardised inputs.

    The hidden layers have He's initialisation. With that of the trained networks, which shrinks
    every layer's activations, the prior would be nearly linear.
    """
    weights: Weights = {}
    for layer, (fan_in, fan_out) in enumerate(pairwise([feature_count, *settings.hidden, 1])):
        gain = 2**0.5 if layer < len(settings.hidden) else settings.prior_scale
        coefficients = rng.normal(0, gain / (fan_in + 1) ** 0.5, (1, fan_out, fan_in + 1))
        weights[f"weight.{layer}"], weights[f"bias.{layer}"] = np.split(coefficients, [fan_in], 2)
    return weights


def _add_prior(network: Network, prior: Network, x: Tensor) -> Tensor:
    """Return the two outputs of `network`, with the one output of `prior` added to the mean."""
    return network(x) + pad(prior(x), (0, 0, 0, 1))
