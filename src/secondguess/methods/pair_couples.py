"""The pair model trained on (x, y, y): its covariance is the total variance (Theorem 2.6).

It needs no repeats and cannot separate the variances, which shows why the pair model needs them.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.nn.data import Batch
from secondguess.nn.likelihoods import compute_summary_nll
from secondguess.nn.mlp import Network
from secondguess.nn.pair import (
    PairSettings,
    extract_mean_networks,
    predict_pairs,
    train_pair_networks,
)

SEPARATES = False
Settings = PairSettings
predict = predict_pairs
mean_networks = extract_mean_networks


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train feedback networks on each of `problems`, pairing each measurement with itself."""
    loss = partial(compute_loss, settings=settings)
    return train_pair_networks(problems, loss, settings, checkpoints=checkpoints)


def compute_loss(network: Network, batch: Batch, beta: float, settings: Settings) -> Tensor:
    """Return −log p(y | x) − log p(y | y, x) for each member and row, weighted as in β-NLL."""
    outputs = settings.run_both_passes(network, batch.x, batch.first_repeat)
    means = torch.cat([batch.mean, batch.first_repeat], dim=-1)
    scatters = torch.cat([batch.scatter, torch.zeros_like(batch.scatter)], dim=-1)
    first_nll, second_nll = compute_summary_nll(outputs, means, scatters, beta).chunk(2, dim=-1)
    return first_nll + second_nll
