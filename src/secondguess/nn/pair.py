"""Feedback networks, and the pair model's covariance and joint density.

A feedback network makes two passes. The first predicts y₁ from the features x alone. The second
also receives a value of y₁, the feedback, and predicts y₂.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.densities.shapes import as_variables
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.backbone_stack import train_with_backbone
from secondguess.nn.data import Batch
from secondguess.nn.inference import load_feature_extractor, predict_in_chunks
from secondguess.nn.joint import get_target_count
from secondguess.nn.likelihoods import (
    GaussianLikelihood,
    Likelihood,
    Loss,
    compute_mixture_moments,
    decode_gaussian,
)
from secondguess.nn.mlp import BatchedMLP, Network
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings

NON_GAUSSIAN_NODE_FACTOR = 2  # roughly how many times more quadrature nodes other densities need


class FeedbackSettings(NetworkSettings):
    """The settings of a feedback network, which determine how its inputs encode the feedback."""

    no_answer: Literal["flag", "constant", "dropped"] = "flag"
    """How the first pass encodes the absence of feedback: by a 0/1 input, by feeding back
    `constant` (the paper's Algorithm 2), or by dropping the feedback weights (Algorithm 3)."""
    constant: float = -4.0
    """The placeholder feedback of `no_answer: constant`, in standard deviations from the mean."""

    @property
    def extra_input_count(self) -> int:
        """The number of inputs for each target after the features: the feedback, and any flag."""
        return 2 if self.no_answer == "flag" else 1

    @property
    def placeholder(self) -> float:
        """The extra inputs' value in the first pass. Zero drops their weights and gradients."""
        return self.constant if self.no_answer == "constant" else 0.0

    def append_placeholder(self, x: Tensor) -> Tensor:
        """Return the first pass's inputs, for the (member, feature, row) features `x`."""
        return torch.nn.functional.pad(x, (0, 0, 0, self.extra_input_count), value=self.placeholder)

    def append_feedback(self, x: Tensor, feedback: Tensor) -> Tensor:
        """Return the second pass's inputs, for the features `x` and the (member, row) `feedback`.

        Without the flag, feedback that equals the placeholder is indistinguishable from none.
        """
        feedback = feedback[:, None]
        flag = [torch.ones_like(feedback)] if self.no_answer == "flag" else []
        return torch.cat([x.expand(len(feedback), -1, -1), feedback, *flag], dim=1)

    def run_both_passes(self, network: Network, x: Tensor, feedback: Tensor) -> Tensor:
        """Return the first pass's rows followed by the second's, from one call of `network`."""
        inputs = [self.append_placeholder(x), self.append_feedback(x, feedback)]
        return network(torch.cat(inputs, dim=-1))

    def predict_first_mean(self, network: Network, x: Tensor) -> Tensor:
        """Return the (member, row) mean of a Gaussian first pass."""
        return network(self.append_placeholder(x))[:, 0]

    def extract_first_pass(self, weights: Weights) -> Weights:
        """Return networks of the features alone, with the placeholder folded into their biases."""
        extra_input_count = self.extra_input_count * get_target_count(weights)
        feature_weight, extra_weight = np.split(weights["weight.0"], [-extra_input_count], -1)
        bias = weights["bias.0"] + self.placeholder * extra_weight.sum(axis=-1, keepdims=True)
        return weights | {"weight.0": feature_weight, "bias.0": bias}


class PairSettings(FeedbackSettings, BackboneSettings):
    """The settings of a pair model, which add the estimator of its covariance."""

    estimator: Literal["quadrature", "sampling", "printed"] = "quadrature"
    """How the covariance is integrated: centred, by quadrature or by sampling; or by sampling as
    printed in the paper's Eq. 9, which has a much higher variance."""
    nodes: int = Field(16, ge=2, le=200)
    """Gauss–Hermite nodes, for `quadrature`; with `joint`, pairs of points for each target."""
    samples: int = Field(100, ge=2, le=10_000)
    """Draws of the first repeat, for `sampling` and `printed`."""

    @property
    def likelihood(self) -> Likelihood | None:
        """The likelihood of both passes, or None for the Gaussian, which has closed forms."""
        return None


def train_pair_networks(
    problems: Sequence[Problem],
    loss: Loss,
    settings: PairSettings,
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Train feedback networks with `loss`, and return the weights for each of `problems`.

    The weights include the problem's seed, so that every row and every call uses the same draws.
    """
    objective = Objective(
        loss,
        settings.extra_input_count,
        pass_count=2,
        output_count=settings.likelihood.output_count if settings.likelihood else 2,
        needs_pairs=settings.likelihood is not None,
        predict_mean=None if settings.likelihood else settings.predict_first_mean,
    )
    ensembles = train_with_backbone(problems, objective, settings, checkpoints=checkpoints)
    return [
        weights | {"seed": np.array([problem.seed], float)}
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


def summarise_other_repeats(batch: Batch, other_count: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and scatter of each condition's `other_count` repeats that are not drawn."""
    other_count = other_count.clamp(min=1)
    shift = batch.deviation / other_count
    scatter = (batch.scatter - batch.deviation * shift) * batch.repeat_count / other_count
    return batch.mean - shift, scatter.relu()


def predict_pairs(weights: Weights, x: Floats, settings: PairSettings) -> dict[str, Floats]:
    """Return the results of `compute_pair_moments` for the (row, feature) inputs `x`."""
    rule = build_integration_rule(settings, seed=int(weights["seed"][0]))
    predict_chunk = partial(compute_pair_moments, rule=rule.float(), settings=settings)
    pass_count = rule.shape[1] * (NON_GAUSSIAN_NODE_FACTOR if settings.likelihood else 1)
    return predict_in_chunks(predict_chunk, weights, x, settings, pass_count)


def extract_mean_networks(weights: Weights, settings: PairSettings) -> Weights | None:
    """Return the first pass, or None if it is not Gaussian, so that no output is its mean."""
    return None if settings.likelihood else settings.extract_first_pass(weights)


def build_integration_rule(settings: PairSettings, seed: int) -> Tensor:
    """Return the (2, node) nodes and weights that approximate N(0, 1). Sampling uses `seed`."""
    if settings.estimator == "quadrature":
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(settings.nodes)
    else:
        (rng,) = np.random.default_rng([seed, settings.samples]).spawn(1)
        nodes, node_weights = rng.standard_normal(settings.samples), np.ones(settings.samples)
    return torch.tensor(np.stack([nodes, node_weights / node_weights.sum()]))


def compute_pair_moments(
    network: Network, x: Tensor, rule: Tensor, settings: PairSettings
) -> dict[str, Tensor]:
    """Integrate the second pass over the distribution of Y₁ that the first pass predicts.

    The centred covariance is E[(Y₁ − μ)(μ(x | Y₁) − μ)], which is invariant to an offset in y.
    The estimator `printed` computes E[Y₁ μ(x | Y₁)] − μ² instead.

    Args:
        network: The feedback networks.
        x: Features, (member, feature, row). A member axis of size 1 is broadcast.
        rule: The result of `build_integration_rule`. Only the Gaussian uses it; other densities
            have their own quadrature.
        settings: Supplies the likelihood, the estimator and the encoding of the feedback.

    Returns:
        For each row, `mean`, `aleatoric`, `epistemic` and the signed `covariance`; `variance` and
        `second_variance`, the marginal variances of Y₁ and Y₂; and `second_shift`, the squared
        difference of their means. Sampling adds the standard error `covariance_se`, and a
        non-Gaussian likelihood adds its shape variables.
    """
    outputs, likelihood = network(settings.append_placeholder(x)), settings.likelihood
    mean, variance = _compute_mean_and_variance(outputs, likelihood)
    centre, shape_variables = mean[:, None], {}
    if likelihood:
        first = likelihood.build_distribution(outputs)
        centred_rule = first.affine(-first.mean, 1).quadrature(settings.nodes)
        offsets, node_weights = (outputs.new_tensor(values).mT for values in centred_rule)
        shape_variables = {k: torch.as_tensor(v) for k, v in as_variables(first.pooled()).items()}
    else:
        nodes, node_weights = rule[:, :, None]
        offsets = variance.sqrt()[:, None] * nodes

    feedback, node_count = centre + offsets, offsets.shape[1]  # (member, node, row)
    second_outputs = network(settings.append_feedback(x.tile(node_count), feedback.flatten(1)))
    second_mean, second_variance = (
        values.view_as(offsets) for values in _compute_mean_and_variance(second_outputs, likelihood)
    )

    def integrate_nodes(values: Tensor) -> Tensor:
        return (node_weights * values).sum(dim=1)

    shifts = second_mean - centre
    is_printed = settings.estimator == "printed"
    integrand = feedback * second_mean - centre**2 if is_printed else offsets * shifts
    covariance, mean_shift = integrate_nodes(integrand), integrate_nodes(shifts)
    conditional_variance = integrate_nodes(second_variance)
    shift_variance = integrate_nodes((shifts - mean_shift[:, None]).square())

    # The prediction y₂ = y₁ has a squared error of twice the aleatoric variance, which is therefore
    # at least half the conditional variance. So it is positive even if |covariance| > variance.
    aleatoric = torch.maximum(variance - covariance.abs(), conditional_variance / 2)
    moments = compute_mixture_moments(mean, aleatoric)
    between_members = moments["epistemic"]  # common to both repeats
    within_members = {
        "epistemic": covariance.abs(),
        "covariance": covariance,
        "variance": variance,
        "second_variance": conditional_variance + shift_variance,
    }
    moments |= {name: v.mean(dim=0) + between_members for name, v in within_members.items()}
    moments["second_shift"] = mean_shift.square().mean(dim=0)
    if settings.estimator != "quadrature":
        # Members share their draws, so their terms are correlated and are averaged first.
        moments["covariance_se"] = integrand.mean(dim=0).std(dim=0) / node_count**0.5
    return moments | shape_variables


def _compute_mean_and_variance(
    outputs: Tensor, likelihood: Likelihood | None
) -> tuple[Tensor, ...]:
    if likelihood is None:
        return decode_gaussian(outputs)
    distribution = likelihood.build_distribution(outputs)
    return outputs.new_tensor(distribution.mean), outputs.new_tensor(distribution.sd**2)


@torch.no_grad()
def compute_joint_density(weights: Weights, x: Floats, y: Floats, settings: PairSettings) -> Floats:
    """Return p(y₁, y₂ | x) as a (y₁, y₂) matrix on the grid `y`, for one feature vector `x`."""
    mlp = BatchedMLP.from_weights(weights, settings.activation)
    grid = torch.tensor(y).float().expand(len(weights["bias.0"]), -1)
    features = load_feature_extractor(weights, settings)(torch.tensor(x).float()[None, :, None])
    features = features.expand(len(grid), -1, len(y))
    outputs = settings.run_both_passes(mlp, features, grid).chunk(2, dim=-1)
    likelihood = settings.likelihood or GaussianLikelihood()
    first, second = map(likelihood.build_distribution, outputs)  # each (member, y₁)
    return (first.density(y) * second.density(y[:, None, None])).mean(axis=1).T
