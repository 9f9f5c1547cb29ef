"""The pair model of several targets, whose second pass receives the whole first repeat."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.errors import NotApplicableError
from secondguess.core.joint_repeats import JointRepeats
from secondguess.core.problem import Problem
from secondguess.core.repeats import MIN_REPEATS
from secondguess.densities.cubature import build_normal_points
from secondguess.nn.data import Batch
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.joint import (
    JointGaussian,
    RepeatSummary,
    compute_joint_mixture_moments,
    count_outputs,
    get_target_count,
    move_rows_first,
)
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective
from secondguess.nn.pair import PairSettings, summarise_other_repeats


def require_complete_repeats(problems: Sequence[Problem]) -> None:
    """Raise `NotApplicableError` if too few conditions have two measurements of all targets."""
    for problem in problems:
        complete, _ = JointRepeats.from_complete_measurements(problem.y.values, problem.y.condition)
        if (count := (complete.count > 1).sum()) < min(MIN_REPEATS, len(problem.x)):
            raise NotApplicableError(
                f"a joint pair model learns from repeats that hold all targets, and {count} of "
                f"{len(problem.x)} training conditions have two (it needs {MIN_REPEATS})"
            )


def build_joint_pair_objective(target_count: int, settings: PairSettings) -> Objective:
    """Return the objective of feedback networks for `target_count` targets."""
    return Objective(
        partial(compute_joint_pair_loss, settings=settings),
        settings.extra_input_count * target_count,
        pass_count=2,
        output_count=count_outputs(target_count),
        needs_pairs=True,
    )


def compute_joint_pair_loss(
    network: Network, batch: Batch, beta: float, settings: PairSettings
) -> Tensor:
    """Return −log p(y₁ | x) − log p(y₂ | y₁, x) for the vectors y₁ and y₂, as `pair` does."""
    repeats = RepeatSummary.from_batch(batch)
    is_drawn = ~batch.deviation.isnan()
    other_count = batch.repeat_count - is_drawn.float()
    other_mean, other_scatter = summarise_other_repeats(
        batch._replace(deviation=batch.deviation.nan_to_num()), other_count
    )
    # A condition with a single measurement draws it twice.
    second_repeat = batch.second_repeat.where(other_count > 0, torch.nan)
    others = other_count.mT, other_mean.mT, other_scatter.mT, second_repeat.mT
    both = RepeatSummary(*(torch.cat(pair, dim=-1) for pair in zip(repeats, others, strict=True)))

    feedback = torch.cat([torch.full_like(repeats.drawn, torch.nan), repeats.drawn], dim=-1)
    outputs = network(_append_feedback(batch.x.tile(2), feedback, settings))
    nll = JointGaussian.from_outputs(outputs, feedback.shape[1]).compute_nll(both, beta)
    first_nll, second_nll = nll.chunk(2, dim=-1)
    return first_nll + second_nll


def predict_joint_pairs(weights: Weights, x: Floats, settings: PairSettings) -> dict[str, Floats]:
    """Return the results of `compute_joint_pair_moments` for the (row, feature) inputs `x`."""
    target_count = get_target_count(weights)
    points = torch.tensor(build_normal_points(target_count, settings.nodes * target_count))
    predict_chunk = partial(compute_joint_pair_moments, points=points, settings=settings)
    return move_rows_first(predict_in_chunks(predict_chunk, weights, x, settings, len(points)))


def compute_joint_pair_moments(
    network: Network, x: Tensor, points: Tensor, settings: PairSettings
) -> dict[str, Tensor]:
    """Integrate the second pass over the Gaussian of Y₁ that the first pass predicts.

    Args:
        network: The feedback networks.
        x: Features, (member, feature, row). A member axis of size 1 is broadcast.
        points: (point, target) points of equal weight that approximate N(0, I).
        settings: Supplies the encoding of the feedback.

    Returns:
        Both covariances as (target, other_target, row), and as (target, row) the `mean` and the
        further variances of `pair.compute_pair_moments`.
    """
    point_count, target_count = points.shape
    absent = x.new_full((len(x), target_count, x.shape[-1]), torch.nan)
    first = JointGaussian.from_outputs(network(_append_feedback(x, absent, settings)), target_count)
    factor = torch.linalg.cholesky(first.compute_covariance())  # (member, row, target, target)
    centre = first.mean.mT.double()[..., None]
    feedback = (centre + factor @ points.T).permute(0, 2, 3, 1).flatten(2).float()
    outputs = network(_append_feedback(x.tile(point_count), feedback, settings))
    second = JointGaussian.from_outputs(outputs, target_count)
    shifts = second.mean.unflatten(2, (point_count, -1)).permute(0, 3, 1, 2) - centre
    conditional = torch.zeros_like(factor)
    for block in zip(*(field.chunk(target_count, dim=-1) for field in second), strict=True):
        covariances = JointGaussian(*block).compute_covariance()  # in blocks, to limit the memory
        conditional += covariances.unflatten(1, (-1, x.shape[-1])).sum(dim=1) / point_count
    cross_covariance = shifts @ points / point_count @ factor.mT

    aleatoric, epistemic = split_covariance(factor, cross_covariance, conditional)
    moments = compute_joint_mixture_moments(first.mean, aleatoric)
    between_members = moments["epistemic_covariance"].diagonal().T  # common to both repeats
    second_variance = _get_diagonal(conditional) + shifts.var(dim=-1, correction=0).mT
    within_members = {
        "covariance": _get_diagonal(cross_covariance),
        "variance": first.variance,
        "second_variance": second_variance,
    }
    moments |= {name: v.mean(dim=0) + between_members for name, v in within_members.items()}
    moments["second_shift"] = shifts.mean(dim=-1).mT.square().mean(dim=0)
    moments["epistemic_covariance"] += epistemic.mean(dim=0).movedim(0, -1)
    return moments


def split_covariance(
    factor: Tensor, cross_covariance: Tensor, conditional: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the positive semi-definite aleatoric and epistemic covariances A and E of a pair.

    In the basis in which cov(Y₁) is the identity and the symmetrised cov(Y₁, Y₂) is diag(λ), E is
    diag(|λ|). For Gaussians, cov(Y₂ | Y₁) is then A(1 + λ), which gives A without the cancellation
    in cov(Y₁) − E. All arguments are (…, target, other_target).

    Args:
        factor: The Cholesky factor of cov(Y₁).
        cross_covariance: cov(Y₁, Y₂), or its transpose.
        conditional: The mean of cov(Y₂ | Y₁).
    """
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype)
    whitening = torch.linalg.solve_triangular(factor, identity, upper=False)
    whitened = whitening @ cross_covariance @ whitening.mT
    eigenvalues, eigenvectors = torch.linalg.eigh((whitened + whitened.mT) / 2)
    basis, fractions = factor @ eigenvectors, eigenvalues.abs()[..., None, :]
    shrinkage = (basis * (1 + fractions.clamp(max=1)).rsqrt()) @ eigenvectors.mT @ whitening
    return shrinkage @ conditional @ shrinkage.mT, (basis * fractions) @ basis.mT


def _get_diagonal(matrices: Tensor) -> Tensor:
    """Convert (member, row, target, other_target) `matrices` to (member, target, row)."""
    return matrices.diagonal(dim1=-2, dim2=-1).mT


def _append_feedback(x: Tensor, feedback: Tensor, settings: PairSettings) -> Tensor:
    """Return the features `x` with the (member, target, row) `feedback`, where NaN is absent.

    Each target has its own flag or placeholder, so a repeat that lacks some targets is usable.
    """
    flags = [(~feedback.isnan()).float()] if settings.no_answer == "flag" else []
    values = feedback.nan_to_num(settings.placeholder)
    return torch.cat([x.expand(len(feedback), -1, -1), values, *flags], dim=1)
