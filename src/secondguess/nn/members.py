"""A member of an ensemble: its training and validation conditions, and its schedule.

A member's random numbers come from its own generator alone, so that its training does not depend
on the other members of its stack.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from secondguess.core.arrays import Indices, Mask, Weights
from secondguess.core.problem import Problem, split_validation
from secondguess.nn.settings import NetworkSettings

DEFAULT_STEP_COUNT = 2000
MIN_DEFAULT_EPOCHS = 20
MAX_STEPS_PER_CALLBACK = 25  # rounded up to whole epochs
MIN_CALLBACK_COUNT = 16  # small data sets overfit within the first few steps of a short schedule
BATCH_SIZE_MULTIPLE = 16


class TrainingShape(NamedTuple):
    """The sizes on which members must agree to train in one stack."""

    feature_count: int
    batch_size: int
    batches_per_epoch: int
    epoch_count: int

    @property
    def step_count(self) -> int:
        return self.batches_per_epoch * self.epoch_count

    @property
    def epochs_per_callback(self) -> int:
        steps_per_callback = min(MAX_STEPS_PER_CALLBACK, self.step_count / MIN_CALLBACK_COUNT)
        return math.ceil(steps_per_callback / self.batches_per_epoch)


class Member:
    """One network's training and validation conditions, schedule and random generator.

    Args:
        problem: The data to train on.
        index: The member's index in its ensemble. With the problem's seed, it seeds `rng`.
        settings: Supplies `batch_size`, `epochs` and `early_stopping`.
        holdout_mask: The conditions to exclude from training. By default, a random validation
            set with early stopping, and otherwise none.
        training_indices: The conditions to train on, which may recur. By default, all others.
    """

    def __init__(
        self,
        problem: Problem,
        index: int,
        settings: NetworkSettings,
        holdout_mask: Mask | None = None,
        training_indices: Indices | None = None,
    ) -> None:
        self.problem, self.index = problem, index
        self.rng = np.random.default_rng([problem.seed, index])
        if holdout_mask is None:
            holdout_mask = (
                split_validation(problem.group, self.rng)
                if settings.early_stopping
                else np.zeros(len(problem.x), bool)
            )
        if training_indices is None:
            training_indices = np.flatnonzero(~holdout_mask)
        self.training_indices = training_indices
        self.initial_weights: Weights | None = None
        self.validation_indices = np.flatnonzero(holdout_mask)

        # Rounding up gives folds of nearly equal size one shape, so that they share a stack.
        training_size = len(self.training_indices)
        rounded_size = BATCH_SIZE_MULTIPLE * math.ceil(training_size / BATCH_SIZE_MULTIPLE)
        batch_size = min(settings.batch_size, rounded_size)
        batches_per_epoch = math.ceil(training_size / batch_size)
        epoch_count = settings.epochs or max(
            MIN_DEFAULT_EPOCHS, math.ceil(DEFAULT_STEP_COUNT / batches_per_epoch)
        )
        self.shape = TrainingShape(problem.x.shape[1], batch_size, batches_per_epoch, epoch_count)

    def create_round(self, fraction: float, initial_weights: Weights | None) -> Self:
        """Return a copy that trains `initial_weights` for `fraction` of the epochs.

        It shares `rng`, so that it continues the random sequence.
        """
        member = copy.copy(self)
        member.shape = self.shape._replace(epoch_count=math.ceil(fraction * self.shape.epoch_count))
        member.initial_weights = initial_weights
        return member

    def create_evaluation_rng(self) -> np.random.Generator:
        """Return a generator that is independent of `rng`, and starts alike in every round."""
        return np.random.default_rng([self.problem.seed, self.index, 0, 3])

    def sample_conditions(self, size: int) -> Indices:
        """Return `size` training conditions, followed by as many held-out ones if there are any.

        A smaller set is repeated.
        """
        rng = self.create_evaluation_rng()
        subsets = self.training_indices, self.validation_indices
        samples = [rng.choice(s, min(size, len(s)), replace=False) for s in subsets if len(s)]
        return np.concatenate([np.resize(sample, size) for sample in samples])

    def draw_batch_indices(self, epoch_count: int) -> Indices:
        """Return the (step, row) condition indices of `epoch_count` shuffled epochs.

        The last batch of an epoch is padded with conditions from its first.
        """
        orders = self.rng.permuted(np.tile(self.training_indices, (epoch_count, 1)), axis=1)
        rows = np.arange(self.shape.batches_per_epoch * self.shape.batch_size)
        return orders[:, rows % len(self.training_indices)].reshape(-1, self.shape.batch_size)
