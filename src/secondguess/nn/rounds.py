"""Training in rounds of growing length, until another is unlikely to lower the held-out loss.

Each round continues from the last one's weights, at a rate that decays to zero (warm restarts:
Loshchilov and Hutter 2017). So every round ends in annealed weights, whose held-out losses can be
compared. Each ensemble stops on its own held-out conditions, whatever else is in its stack.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.core.checkpoints import CheckpointStore
from secondguess.nn.callbacks import CallbackFactory
from secondguess.nn.history import build_loss_curve
from secondguess.nn.members import Member
from secondguess.nn.objective import Objective
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.stacks import MemberResult, train_members

ROUND_FRACTIONS = (0.05, 0.1, 0.25, 0.6)  # of a member's epochs
# In nats. A round must gain this much for another to follow.
MIN_GAIN, MIN_GAIN_NEAR_OPTIMUM = 0.01, 0.1
MAX_NOISE_FLOOR_RATIO = 1.3
MAX_PLATEAU_STEPS = 400


class RoundScore(NamedTuple):
    """An ensemble's held-out results after a round."""

    best_loss: float
    """The loss of the best weights of all rounds so far, in nats."""
    is_overfitted: bool
    """Whether the last weights are clearly worse than the best."""
    squared_error: float
    """Of the last mean against the sample means of repeated conditions, or NaN if unknown."""
    noise_floor: float
    """The `squared_error` of the true mean, as estimated from the scatter of the repeats."""
    is_erratic: bool = False
    """Whether `best_loss` can stall for a round, and then fall much further."""


class EnsembleTraining(ABC):
    """The `members` of one ensemble, with the best of their weights so far."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.scores: list[RoundScore] = []
        self.loss_curve: Floats = np.empty(0)

    @abstractmethod
    def select_weights(self, results: Sequence[MemberResult]) -> RoundScore:
        """Keep any of a round's weights that are better than the earlier ones, and score them."""

    def record_round(self, results: Sequence[MemberResult]) -> None:
        """Update the weights, `scores` and `loss_curve` with each member's result of a round."""
        self.scores.append(self.select_weights(results))
        curve = build_loss_curve([result.history for result in results])
        if self.loss_curve.size:
            curve[:, 0] += self.loss_curve[-1, 0]
            curve = np.concatenate([self.loss_curve, curve[1:]])
        self.loss_curve = curve


def train_in_rounds(
    ensembles: Sequence[EnsembleTraining],
    objective: Objective,
    settings: NetworkSettings,
    create_callback: CallbackFactory,
    checkpoints: CheckpointStore,
) -> None:
    """Train `ensembles`, in a single round unless `settings` leaves the number of epochs open.

    The other arguments are those of `train_members`.
    """
    results: dict[Member, MemberResult] = {}
    for index, fraction in enumerate(ROUND_FRACTIONS if settings.is_adaptive else [1.0]):
        round_members = {
            member: member.create_round(fraction, results[member].last_weights if index else None)
            for ensemble in ensembles
            for member in ensemble.members
        }
        scope = checkpoints.create_scope(f"round {index}")
        round_results = train_members(
            list(round_members.values()), objective, settings, create_callback, scope
        )
        results = {member: round_results[copy] for member, copy in round_members.items()}
        for ensemble in ensembles:
            ensemble.record_round([results[member] for member in ensemble.members])
        ensembles = [e for e in ensembles if not has_converged(e.scores, e.loss_curve[-1, 0])]


def has_converged(scores: Sequence[RoundScore], step_count: float) -> bool:
    """Whether to stop after the rounds with `scores`, which took `step_count` steps in all.

    A round without gain can be a plateau, before the networks find a fine detail. So an early stop
    needs further evidence: that the networks overfit, or that the mean has nothing left to learn.
    """
    last = scores[-1]
    if not math.isfinite(last.best_loss):
        return True
    if len(scores) == 1 or last.is_erratic:
        return False
    gain = scores[-2].best_loss - last.best_loss
    is_at_noise_floor = last.squared_error < MAX_NOISE_FLOOR_RATIO * last.noise_floor
    if is_at_noise_floor or last.is_overfitted:
        return gain < MIN_GAIN_NEAR_OPTIMUM
    return gain < MIN_GAIN and step_count > MAX_PLATEAU_STEPS
