"""The two ways in which a method trains ensembles: with early stopping, or with a callback."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.loss_curve import LOSS_CURVE
from secondguess.core.problem import Problem
from secondguess.nn.callbacks import BestWeights, CallbackFactory, LastWeights
from secondguess.nn.history import build_loss_curve
from secondguess.nn.members import Member
from secondguess.nn.mlp import concatenate_weights
from secondguess.nn.objective import Objective
from secondguess.nn.rounds import EnsembleTraining, RoundScore, train_in_rounds
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.stacks import MemberResult, train_members

OVERFITTING_MARGIN = 0.05  # nats; the best of many fluctuating losses is lower by chance
# On nearly noise-free data, a network's variance collapses long before its mean has converged.
MAX_NOISE_FREE_ERROR = 0.1  # of the standardised target
MIN_NOISE_FREE_RATIO = 5  # of the squared error to the noise floor


def train_networks(
    problems: Sequence[Problem],
    objective: Objective,
    settings: NetworkSettings,
    *,
    create_member: Callable[[Problem, int, NetworkSettings], Member] = Member,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Train `settings.members` networks on each of `problems`, with early stopping if it is set.

    `create_member` receives a member's index, and splits the problem for it. The other arguments,
    and the result, are as in `train_ensembles`.
    """
    members = [[create_member(p, i, settings) for i in range(settings.members)] for p in problems]
    if not settings.early_stopping:
        return train_ensembles(members, objective, settings, LastWeights, checkpoints=checkpoints)
    ensembles = [EarlyStoppingEnsemble(group, objective.convert_to_nats) for group in members]
    create_callback = partial(BestWeights, predict_mean=objective.predict_mean)
    train_in_rounds(ensembles, objective, settings, create_callback, checkpoints)
    return [ensemble.get_weights() for ensemble in ensembles]


def train_ensembles(
    ensembles: Sequence[Sequence[Member]],
    objective: Objective,
    settings: NetworkSettings,
    create_callback: CallbackFactory,
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Train the members of all `ensembles` for all their epochs, as `train_members` describes.

    Returns:
        The weights of each ensemble, with members on the first axis, and its `LOSS_CURVE`. A
        member that diverged is all NaN.
    """
    members = [member for ensemble in ensembles for member in ensemble]
    results = train_members(members, objective, settings, create_callback, checkpoints)
    return [
        concatenate_weights([results[member].weights for member in ensemble])
        | {LOSS_CURVE: build_loss_curve([results[member].history for member in ensemble])}
        for ensemble in ensembles
    ]


class EarlyStoppingEnsemble(EnsembleTraining):
    """Each member keeps the weights that `BestWeights` scores lowest on its validation set."""

    def __init__(
        self, members: Sequence[Member], convert_to_nats: Callable[[float], float]
    ) -> None:
        super().__init__(members)
        self.convert_to_nats = convert_to_nats
        self.best_results: Sequence[MemberResult] = []

    def select_weights(self, results: Sequence[MemberResult]) -> RoundScore:
        self.best_results = [
            min(earlier, result, key=lambda candidate: candidate.scores["best_loss"])
            for earlier, result in zip(self.best_results or results, results, strict=True)
        ]
        best_loss = self.convert_to_nats(_average_scores(self.best_results, "best_loss"))
        last_loss = self.convert_to_nats(_average_scores(results, "last_loss"))
        squared_error = _average_scores(results, "squared_error")
        noise_floor = _average_scores(results, "noise_floor")
        is_accurate = _average_scores(results, "unexplained_variance") < MAX_NOISE_FREE_ERROR
        return RoundScore(
            best_loss=best_loss,
            is_overfitted=last_loss > best_loss + OVERFITTING_MARGIN,
            squared_error=squared_error,
            noise_floor=noise_floor,
            is_erratic=is_accurate and squared_error >= MIN_NOISE_FREE_RATIO * noise_floor,
        )

    def get_weights(self) -> Weights:
        """Return the best weights, with members on the first axis, and the `LOSS_CURVE`."""
        weights = concatenate_weights([result.weights for result in self.best_results])
        return weights | {LOSS_CURVE: self.loss_curve}


def _average_scores(results: Sequence[MemberResult], name: str) -> float:
    return sum(result.scores.get(name, math.nan) for result in results) / len(results)
