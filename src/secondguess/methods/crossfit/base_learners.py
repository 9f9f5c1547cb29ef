"""The two learners of the mean, networks and a Gaussian process, with out-of-fold predictions."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.loss_curve import LOSS_CURVE
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import MIN_VARIANCE, MethodSettings, Problem
from secondguess.core.serialization import get_substate
from secondguess.gp.cross_validation import cross_validate_kriging, restore_rng
from secondguess.methods.crossfit.ensemble import (
    ROUND_STAGE_ENDS,
    STAGE_ENDS,
    CrossValidation,
    predict_members,
    split_stages,
)
from secondguess.nn.callbacks import WeightAverages
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.mlp import BatchedMLP
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.rounds import EnsembleTraining, RoundScore, train_in_rounds
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.stacks import MemberResult

MEAN_OUTPUT_INDEX = 0
OVERFITTING_MARGIN = 0.01  # nats; small, because the weights and the members are averaged


class MeanVariance(NamedTuple):
    """A learner's prediction of the mean at each row."""

    mean: Floats
    variance: Floats
    """The learner's uncalibrated variance. It shows where the error is large, but not how large."""


class NetworkFit(NamedTuple):
    """The networks of one problem, and their predictions at its training conditions."""

    weights: Weights
    out_of_fold: MeanVariance
    in_sample_shift: Floats
    """How far the mean moves when the condition's group is added to the training data."""

    @property
    def has_diverged(self) -> bool:
        return not np.isfinite(np.array(self.out_of_fold)).all()


class GaussianProcessFit(NamedTuple):
    """The Gaussian process of one problem. The first three fields are as in `NetworkFit`."""

    weights: Weights
    out_of_fold: MeanVariance
    in_sample_shift: Floats
    noise_variance: Floats
    """The out-of-fold variance of one measurement at each training condition."""
    rng: np.random.Generator
    """The problem's generator, in its state after this fit."""


def fit_networks(
    problems: Sequence[Problem],
    settings: NetworkSettings,
    rngs: Sequence[np.random.Generator],
    checkpoints: CheckpointStore,
) -> list[NetworkFit]:
    """Cross-validate networks on each of `problems`, with its generator in `rngs`."""
    ensembles = [
        MeanEnsemble(CrossValidation(problem, settings, rng))
        for problem, rng in zip(problems, rngs, strict=True)
    ]
    stage_ends = ROUND_STAGE_ENDS if settings.is_adaptive else STAGE_ENDS
    create_callback = partial(WeightAverages, stage_ends=stage_ends)
    train_in_rounds(ensembles, GAUSSIAN_OBJECTIVE, settings, create_callback, checkpoints)
    return [ensemble.summarise_fit() for ensemble in ensembles]


def predict_networks(weights: Weights, x: Floats, settings: NetworkSettings) -> MeanVariance:
    """Return the mean and the sample variance of all members' predictions at each row of `x`."""

    def summarise_members(network: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        member_means = network(chunk)[:, MEAN_OUTPUT_INDEX].double()
        mean = member_means.mean(dim=0)
        return {"mean": mean, "sum_of_squares": (member_means - mean).square().sum(dim=0)}

    summary = predict_in_chunks(summarise_members, weights, x, settings)
    member_count = len(weights["bias.0"])
    return MeanVariance(summary["mean"], summary["sum_of_squares"] / (member_count - 1))


def fit_gaussian_processes(
    problems: Sequence[Problem],
    settings: MethodSettings,
    rngs: Sequence[np.random.Generator],
    checkpoints: CheckpointStore,
) -> list[GaussianProcessFit]:
    """Cross-validate a Gaussian process on each of `problems`, with its generator in `rngs`.

    Continue with the `rng` of each result: those in `rngs` may or may not have advanced.
    """
    results = fit_each_problem(
        "fitting the Gaussian process",
        cross_validate_kriging,
        problems,
        settings,
        rngs,
        checkpoints=checkpoints,
    )
    return [
        GaussianProcessFit(
            weights=get_substate(result, "kriging"),
            out_of_fold=MeanVariance(result["mean"], result["variance"]),
            in_sample_shift=result["in_sample_shift"],
            noise_variance=result["noise_variance"],
            rng=restore_rng(result),
        )
        for result in results
    ]


class MeanEnsemble(EnsembleTraining):
    """Keeps the stage of least out-of-fold squared error; without early stopping, the last."""

    def __init__(self, folds: CrossValidation) -> None:
        super().__init__(folds.members)
        self.folds, self.best_loss = folds, np.inf
        self.weights: Weights = {}

    def select_weights(self, results: Sequence[MemberResult]) -> RoundScore:
        y, mask = self.folds.problem.y, self.folds.selection_mask
        stages = split_stages(results)[0 if self.folds.settings.early_stopping else -1 :]
        squared_errors = (self.folds.predict_stages(stages, MEAN_OUTPUT_INDEX) - y.mean[mask]) ** 2
        losses = np.log(squared_errors.mean(axis=1) + MIN_VARIANCE) / 2
        if not self.weights or losses.min() < self.best_loss:
            self.weights, self.best_loss = stages[losses.argmin()], losses.min()
        degrees_of_freedom = y.count[mask] - 1
        return RoundScore(
            best_loss=self.best_loss,
            is_overfitted=losses[-1] > self.best_loss + OVERFITTING_MARGIN,
            squared_error=squared_errors[-1] @ (degrees_of_freedom > 0),
            noise_floor=np.sum(y.scatter[mask] / degrees_of_freedom.clip(min=1)),
        )

    def summarise_fit(self) -> NetworkFit:
        """Return the selected weights, and their predictions at the training conditions."""
        settings, holdout_mask = self.folds.settings, self.folds.holdout_mask
        x = self.folds.problem.x
        member_means = predict_members(self.weights, x, settings, MEAN_OUTPUT_INDEX)
        mean = member_means.mean(axis=0, where=holdout_mask)
        # A single held-out member per condition has no variance, so all members are used instead.
        variance = member_means.var(axis=0, ddof=1, where=holdout_mask | (settings.members == 1))
        in_sample_mean = member_means.mean(axis=0, where=~holdout_mask)
        return NetworkFit(
            self.weights | {LOSS_CURVE: self.loss_curve},
            MeanVariance(mean, variance),
            in_sample_mean - mean,
        )
