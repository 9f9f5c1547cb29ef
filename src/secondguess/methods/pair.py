"""The pair model (Foglia et al., arXiv:2503.13317): epistemic variance is two repeats' covariance.

One network makes two passes: from the inputs alone, and then given a first measurement. If that
measurement changes the prediction, the two repeats share a component that the model has not learnt.
"""

from collections.abc import Sequence
from functools import partial
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.joint import JointSettings
from secondguess.core.problem import Problem, require_repeats
from secondguess.nn.data import Batch
from secondguess.nn.joint import count_targets, train_joint_networks
from secondguess.nn.joint_pair import (
    build_joint_pair_objective,
    predict_joint_pairs,
    require_complete_repeats,
)
from secondguess.nn.likelihoods import (
    DEFAULT_COMPONENT_COUNT,
    DEFAULT_TERM_COUNT,
    MAX_TERM_COUNT,
    DensityName,
    Likelihood,
    build_likelihood,
    compute_summary_nll,
)
from secondguess.nn.mlp import Network
from secondguess.nn.pair import (
    PairSettings,
    compute_joint_density,
    extract_mean_networks,
    predict_pairs,
    summarise_other_repeats,
    train_pair_networks,
)

predict = predict_pairs
predict_joint = predict_joint_pairs
mean_networks = extract_mean_networks
joint_density = compute_joint_density


class Settings(JointSettings, PairSettings):
    density: DensityName = "gaussian"
    """The likelihood of both passes: `gaussian`, `student`, a Gaussian `mixture`, or `hermite`."""
    components: int = Field(DEFAULT_COMPONENT_COUNT, ge=2, le=16)
    """Gaussians in a `mixture`."""
    terms: int = Field(DEFAULT_TERM_COUNT, ge=2, le=MAX_TERM_COUNT)
    """Hermite functions in each of the two series of `hermite`."""

    @property
    def likelihood(self) -> Likelihood | None:
        if self.density == "gaussian":
            return None
        return build_likelihood(self.density, self.components, self.terms)

    @model_validator(mode="after")
    def _check_estimator(self) -> Self:
        """Reject sampling, which is implemented only for the Gaussian."""
        if self.likelihood and self.estimator != "quadrature":
            raise ValueError(
                f"the density {self.density!r} needs the estimator 'quadrature', "
                f"not {self.estimator!r}"
            )
        return self

    @model_validator(mode="after")
    def _check_joint(self) -> Self:
        for name, required in (("density", "gaussian"), ("estimator", "quadrature")):
            if self.joint and (value := getattr(self, name)) != required:
                raise ValueError(f"`joint` needs the {name} {required!r}, not {value!r}")
        return self


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train feedback networks on the pairs of repeats in each of `problems`."""
    require_repeats(problems)
    if settings.joint:
        require_complete_repeats(problems)
        objective = build_joint_pair_objective(count_targets(problems), settings)
        return train_joint_networks(problems, objective, settings, checkpoints)
    loss = partial(compute_loss, settings=settings)
    return train_pair_networks(problems, loss, settings, checkpoints=checkpoints)


def compute_loss(network: Network, batch: Batch, beta: float, settings: Settings) -> Tensor:
    """Return −log p(y₁ | x) − log p(y₂ | y₁, x) for each member and row, weighted as in β-NLL.

    y₁ is the batch's drawn repeat. With a Gaussian, the first term is averaged over all repeats,
    and the second over all but y₁. A condition that was measured once has no second term.
    """
    outputs = settings.run_both_passes(network, batch.x, batch.first_repeat)
    if likelihood := settings.likelihood:  # it has no sufficient statistics, so y₂ is drawn too
        repeats = torch.cat([batch.first_repeat, batch.second_repeat], dim=-1)
        nll = likelihood.compute_nll(outputs, repeats, beta)
    else:
        other_mean, other_scatter = summarise_other_repeats(batch, batch.repeat_count - 1)
        means = torch.cat([batch.mean, other_mean], dim=-1)
        scatters = torch.cat([batch.scatter, other_scatter], dim=-1)
        nll = compute_summary_nll(outputs, means, scatters, beta)
    first_nll, second_nll = nll.chunk(2, dim=-1)
    return first_nll + second_nll * (batch.repeat_count > 1)
