"""The losses of a stack during training, on fixed samples of each member's conditions."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from secondguess.core.arrays import Floats
from secondguess.nn.data import BatchLoader
from secondguess.nn.likelihoods import Loss
from secondguess.nn.mlp import Network

SAMPLE_SIZE = 64  # of each member's training conditions, and of its held-out conditions
MAX_INTERVAL_COUNT = 16
MIN_STEPS_PER_INTERVAL = 50


class LossHistory:
    """Records `loss` of `network` at β = 0, before training and at up to 16 later epochs.

    Attributes:
        steps: (point,) the steps completed at each point.
        losses: (member, point, sample) mean losses on the training sample, and on any held-out one.
    """

    def __init__(self, network: Network, loss: Loss, loader: BatchLoader) -> None:
        self.network, self.loss = network, loss
        members, shape = loader.members, loader.members[0].shape
        self.batch = loader.draw_evaluation_batch(
            [member.sample_conditions(SAMPLE_SIZE) for member in members]
        )
        callback_count = math.ceil(shape.epoch_count / shape.epochs_per_callback)
        interval_count = min(shape.step_count / MIN_STEPS_PER_INTERVAL, MAX_INTERVAL_COUNT)
        interval = shape.epochs_per_callback * math.ceil(callback_count / interval_count)
        self.epochs = [*range(0, shape.epoch_count, interval), shape.epoch_count]
        self.steps = np.array(self.epochs) * shape.batches_per_epoch
        sample_count = self.batch.mean.shape[1] // SAMPLE_SIZE
        self.losses: Tensor = self.batch.mean.new_zeros(
            len(members), len(self.epochs), sample_count
        )

    @torch.no_grad()
    def record_losses(self, completed_epochs: int) -> None:
        """Evaluate the networks, if there is a point at `completed_epochs`."""
        if completed_epochs in self.epochs:
            losses = self.loss(self.network, self.batch, 0.0).unflatten(1, (-1, SAMPLE_SIZE))
            self.losses[:, self.epochs.index(completed_epochs)] = losses.mean(dim=2)

    def get_curves(self) -> list[Floats]:
        """Return each member's (point, column) curve, with the columns of `LOSS_CURVE`."""
        return [np.column_stack([self.steps, losses]) for losses in self.losses.numpy(force=True)]


def build_loss_curve(member_curves: Sequence[Floats]) -> Floats:
    """Return the median of `member_curves`, at the steps of the first.

    It is finite even where a loss overflowed, because non-finite weights mean a diverged fit.
    """
    steps, overflow = member_curves[0][:, 0], np.finfo(np.float32).max
    resampled = [
        [np.interp(steps, curve[:, 0], losses) for losses in curve[:, 1:].clip(max=overflow).T]
        for curve in member_curves
    ]
    return np.column_stack([steps, np.median(np.nan_to_num(resampled, nan=overflow), axis=0).T])
