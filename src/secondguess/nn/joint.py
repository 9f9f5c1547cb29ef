"""Networks that predict a multivariate Gaussian of all targets.

The outputs are the means, the raw variances, and the entries below the diagonal of a Cholesky
factor of the correlation matrix. The loss is each target's own β-NLL, plus the NLL of the Gaussian
copula at fixed means and variances (inference functions for margins). Their sum at β = 0 is the
multivariate NLL, yet a strong correlation cannot change how the errors of the means are weighted.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.backbone_stack import train_with_backbone
from secondguess.nn.data import Batch
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.likelihoods import compute_beta_nll
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings

TARGET_COUNT_KEY = "target_count"
MAX_RAW_CORRELATION = 5.0  # two targets have the correlation tanh(raw), so at most 0.9999
MIN_CORRELATION_EIGENVALUE = 1e-6


class JointGaussian(NamedTuple):
    """A multivariate Gaussian for each member and row."""

    mean: Tensor
    """(member, target, row)."""
    variance: Tensor
    """(member, target, row)."""
    lower_entries: Tensor
    """(member, pair, row): a unit lower triangular matrix, by row and without its diagonal. With
    each row scaled to length 1, it is the Cholesky factor of the correlation matrix."""

    @classmethod
    def from_outputs(cls, outputs: Tensor, target_count: int) -> Self:
        """Decode a network's (member, output, row) `outputs`."""
        pair_count = outputs.shape[1] - 2 * target_count
        mean, raw_variance, raw = outputs.split([target_count, target_count, pair_count], dim=1)
        lower_entries = raw.clamp(-MAX_RAW_CORRELATION, MAX_RAW_CORRELATION).sinh()
        return cls(mean, softplus(raw_variance) + MIN_VARIANCE, lower_entries)

    def compute_nll(self, repeats: "RepeatSummary", beta: float) -> Tensor:
        """Return the (member, row) β-NLL of `repeats` per target, doubled and without its constant.

        A target without measurements has no term. The copula has none unless the drawn repeat
        holds all targets.
        """
        squared_residual = (repeats.mean - self.mean).square() + repeats.scatter
        marginal_nll = compute_beta_nll(squared_residual, self.variance, beta)
        marginal_nll = marginal_nll * (repeats.repeat_count > 0)
        mean, variance = self.mean.detach(), self.variance.detach()
        is_complete = ~repeats.drawn.isnan().any(dim=1)
        z = torch.where(is_complete[:, None], (repeats.drawn - mean) * variance.rsqrt(), 0.0)
        weight = (variance**beta).amin(dim=1) * is_complete
        return (marginal_nll.sum(dim=1) + weight * self._compute_copula_nll(z)) / mean.shape[1]

    def compute_covariance(self) -> Tensor:
        """Return the positive definite (member, row, target, other_target) matrices, in float64."""
        member_count, target_count, row_count = self.mean.shape
        identity = torch.eye(target_count, dtype=torch.float64)
        factor = identity.repeat(member_count, row_count, 1, 1)
        rows, columns = torch.tril_indices(target_count, target_count, offset=-1)
        factor[..., rows, columns] = self.lower_entries.mT.double()
        factor /= factor.norm(dim=-1, keepdim=True)
        correlation = torch.lerp(factor @ factor.mT, identity, MIN_CORRELATION_EIGENVALUE)
        sd = self.variance.mT.double().sqrt()
        return correlation * (sd[..., :, None] * sd[..., None, :])

    def _compute_copula_nll(self, z: Tensor) -> Tensor:
        """Return log det R + zᵀR⁻¹z − zᵀz, for the correlation matrix R and standardised `z`.

        The forward substitution is elementwise, because a solver calls LAPACK once for each row.
        """
        whitened, nll = z[:, :1], -z.square().sum(dim=1)
        factor_rows = self.lower_entries.split(list(range(z.shape[1])), dim=1)
        for entries, values in zip(factor_rows[1:], z.unbind(dim=1)[1:], strict=True):
            squared_norm = 1 + entries.square().sum(dim=1)
            innovation = squared_norm.sqrt() * values - (entries * whitened).sum(dim=1)
            whitened = torch.cat([whitened, innovation[:, None]], dim=1)
            nll = nll - squared_norm.log()
        return nll + whitened.square().sum(dim=1)


class RepeatSummary(NamedTuple):
    """The repeats that one pass predicts. Each field is (member, target, row), as in `Batch`."""

    repeat_count: Tensor
    mean: Tensor
    scatter: Tensor
    drawn: Tensor
    """One of the repeats, with NaN for the targets that it lacks."""

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Return all repeats of the conditions in `batch`."""
        return cls(batch.repeat_count.mT, batch.mean.mT, batch.scatter.mT, batch.first_repeat.mT)


def count_targets(problems: Sequence[Problem]) -> int:
    """Return the number of targets, which all joint `problems` of one fit share."""
    return int(problems[0].y.values.shape[1])


def count_outputs(target_count: int) -> int:
    """Return the number of outputs that describe a Gaussian of `target_count` targets."""
    return 2 * target_count + target_count * (target_count - 1) // 2


def get_target_count(weights: Weights) -> int:
    """Return the number of targets that the networks in `weights` predict."""
    return int(weights[TARGET_COUNT_KEY][0]) if TARGET_COUNT_KEY in weights else 1


def train_joint_networks(
    problems: Sequence[Problem],
    objective: Objective,
    settings: BackboneSettings,
    checkpoints: CheckpointStore,
) -> list[Weights]:
    """Train as `train_with_backbone` does, and record the number of targets in the weights."""
    ensembles = train_with_backbone(problems, objective, settings, checkpoints=checkpoints)
    target_count = np.array([count_targets(problems)])
    return [weights | {TARGET_COUNT_KEY: target_count} for weights in ensembles]


def select_mean_output(weights: Weights, target_index: int) -> Weights:
    """Return the networks in `weights`, with the mean of one target as their only output."""
    last_layer = sum(name.startswith("weight.") for name in weights) - 1
    names = f"weight.{last_layer}", f"bias.{last_layer}"
    return weights | {name: weights[name][:, [target_index]] for name in names}


def compute_joint_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    """Return the `Loss` of a network that predicts a `JointGaussian` in one pass."""
    gaussian = JointGaussian.from_outputs(network(batch.x), batch.mean.shape[-1])
    return gaussian.compute_nll(RepeatSummary.from_batch(batch), beta)


def compute_joint_mixture_moments(means: Tensor, covariances: Tensor) -> dict[str, Tensor]:
    """Return the `mean` and both covariances of an equal mixture, with rows on the last axis.

    `means` is (member, target, row), and `covariances` is (member, row, target, other_target).
    """
    mean = means.double().mean(dim=0)
    deviations = means - mean
    return {
        "mean": mean,
        "aleatoric_covariance": covariances.mean(dim=0).movedim(0, -1),
        "epistemic_covariance": (deviations[:, :, None] * deviations[:, None]).mean(dim=0),
    }


def predict_joint_mixture(
    weights: Weights, x: Floats, settings: NetworkSettings
) -> dict[str, Floats]:
    """Return the moments of an equal mixture of the members' Gaussians, for each row of `x`."""

    def predict_chunk(network: Network, chunk: Tensor) -> dict[str, Tensor]:
        gaussian = JointGaussian.from_outputs(network(chunk), get_target_count(weights))
        return compute_joint_mixture_moments(gaussian.mean, gaussian.compute_covariance())

    return move_rows_first(predict_in_chunks(predict_chunk, weights, x, settings))


def move_rows_first(arrays: dict[str, Floats]) -> dict[str, Floats]:
    """Return the (…, row) `arrays` as (row, …)."""
    return {name: np.moveaxis(values, -1, 0) for name, values in arrays.items()}
