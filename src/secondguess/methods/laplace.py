"""Linearised Laplace (MacKay 1992; Immer et al. 2021): a Gaussian over all of a network's weights.

The curvature is the full Gauss–Newton matrix, and the prior's precision maximises the evidence.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.nn.devices import enable_autograd
from secondguess.nn.inference import get_mean_networks, predict_in_chunks
from secondguess.nn.laplace import Curvature, JacobianFactors, LaplacePosterior
from secondguess.nn.likelihoods import compute_mixture_moments
from secondguess.nn.mlp import BatchedMLP
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

MAX_ANCHORS = 2000  # with more conditions, a random sample of this size represents them

Settings = NetworkSettings
mean_networks = get_mean_networks


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train Gaussian networks on each of `problems`, and fit the posterior around them."""
    ensembles = train_networks(problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints)
    return [
        weights | _fit_posterior(weights, problem, settings)
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


@enable_autograd()  # for the Jacobians
def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the members' mixture at each row of `x`, with their posterior variance added."""
    networks = BatchedMLP.from_weights(weights, settings.activation)
    curvature = Curvature(networks, weights["anchors"], weights["counts"])
    posterior = LaplacePosterior(curvature, weights["prior_precision"])

    def predict_chunk(mlp: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        jacobian = JacobianFactors.from_inputs(mlp, chunk)
        moments = compute_mixture_moments(jacobian.mean, jacobian.aleatoric)
        posterior_variance = posterior.compute_variance(jacobian).mean(dim=0)
        return moments | {"epistemic": moments["epistemic"] + posterior_variance}

    return predict_in_chunks(predict_chunk, weights, x, settings, pass_count=8)


def _fit_posterior(weights: Weights, problem: Problem, settings: Settings) -> Weights:
    """Return the arrays from which `predict` rebuilds the posterior of `weights`."""
    anchor_indices = problem.rng().permutation(len(problem.x))[:MAX_ANCHORS]
    anchors = problem.x[anchor_indices]
    repeat_counts = problem.y.count[anchor_indices] * len(problem.x) / len(anchors)
    mlp = BatchedMLP.from_weights(weights, settings.activation)
    layer_norms = [(weights[name] ** 2).sum(axis=(1, 2))[:, None] for name in mlp.parameters]
    squared_norms = reduce(np.add, layer_norms)
    precision = Curvature(mlp, anchors, repeat_counts).optimise_prior_precision(squared_norms)
    return {"anchors": anchors, "counts": repeat_counts, "prior_precision": precision}
