"""Ensembles from repeated k-fold cross-validation, in which each member holds out one fold."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.problem import FOLD_COUNT, Problem, draw_fold_masks
from secondguess.nn.inference import predict_in_chunks
from secondguess.nn.members import Member
from secondguess.nn.mlp import BatchedMLP, concatenate_weights
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.stacks import MemberResult

MAX_SELECTION_CONDITIONS = 5000
# The stages within which weights are averaged, as fractions of all epochs or of one round's.
STAGE_ENDS = (0.025, 0.05, 0.08, 0.12, 0.18, 0.26, 0.36, 0.5, 0.7, 0.9, 1.0)
ROUND_STAGE_ENDS = (0.15, 0.3, 0.5, 0.8, 1.0)


class CrossValidation:
    """The members of one problem's ensemble, and their out-of-fold predictions.

    One stage of training is selected for all members. If each member selected a stage on its
    held-out fold, its predictions on that fold would be optimistic.

    Args:
        problem: The training data.
        settings: The networks. `members` is the number of times that the folds are drawn.
        rng: Draws the folds and the selection conditions.

    Attributes:
        holdout_mask: (member, condition), true where the member does not train on the condition.
        selection_mask: (condition,), true for the conditions on which the stages are compared.
    """

    def __init__(
        self, problem: Problem, settings: NetworkSettings, rng: np.random.Generator
    ) -> None:
        self.problem, self.settings = problem, settings
        self.holdout_mask = np.concatenate(
            [draw_fold_masks(problem.group, FOLD_COUNT, rng) for _ in range(settings.members)]
        )
        self.selection_mask = rng.permutation(len(problem.x)) < MAX_SELECTION_CONDITIONS
        self.members = [
            Member(problem, index, settings, mask) for index, mask in enumerate(self.holdout_mask)
        ]

    def predict_stages(self, stages: Sequence[Weights], output_index: int) -> Floats:
        """Return one output as (stage, selection condition), averaged over held-out members."""
        x = self.problem.x[self.selection_mask]
        outputs = [predict_members(weights, x, self.settings, output_index) for weights in stages]
        return np.mean(outputs, axis=1, where=self.holdout_mask[:, self.selection_mask])


def split_stages(results: Sequence[MemberResult]) -> list[Weights]:
    """Return all members' weights at each stage, given their `results` under `WeightAverages`."""
    weights = concatenate_weights([result.weights for result in results])
    return [
        {name: array[:, stage].copy() for name, array in weights.items()}
        for stage in range(weights["bias.0"].shape[1])
    ]


def predict_members(
    weights: Weights, x: Floats, settings: NetworkSettings, output_index: int
) -> Floats:
    """Return each member's raw output `output_index` at the rows of `x`, as (member, row)."""

    def select_output(network: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        return {"output": network(chunk)[:, output_index]}

    return predict_in_chunks(select_output, weights, x, settings)["output"]
