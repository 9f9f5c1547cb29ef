"""The training data of a stack, and the batches that are gathered from them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secondguess.core.arrays import Floats, Indices
from secondguess.core.joint_repeats import JointRepeats
from secondguess.core.problem import Problem
from secondguess.nn.members import Member
from secondguess.nn.sampling import build_sampler


class Batch(NamedTuple):
    """Conditions with their repeats summarised, so that 500 repeats cost the same as 2.

    `x` is (member, feature, row), and the other fields are (member, row). For joint targets they
    are (member, row, target), and a deviation is NaN where the drawn repeat lacks the target.
    """

    x: Tensor
    repeat_count: Tensor
    mean: Tensor
    scatter: Tensor
    """The mean squared deviation of the repeats from `mean`."""
    deviation: Tensor
    """One randomly drawn repeat, minus `mean`."""
    second_deviation: Tensor | None = None
    """A different repeat minus `mean`, if the objective needs pairs."""

    @property
    def first_repeat(self) -> Tensor:
        return self.mean + self.deviation

    @property
    def second_repeat(self) -> Tensor:
        assert self.second_deviation is not None, "the objective must set needs_pairs"
        return self.mean + self.second_deviation


class BatchLoader:
    """Holds all problems of a stack in tables on `device`, and gathers batches from them.

    Drawing indices is separate from gathering, so that only gathering is part of a CUDA graph.
    With `needs_pairs`, each row gets two different repeats of its condition instead of one.
    """

    def __init__(self, members: Sequence[Member], needs_pairs: bool, device: torch.device) -> None:
        self.members, self.device = members, device
        self.draws_per_row = 2 if needs_pairs else 1
        self.sampler = build_sampler(members, self.draws_per_row, device)

        problems = list(dict.fromkeys(member.problem for member in members))
        summaries = list(map(_summarise_conditions, problems))
        self.summaries = self._upload_tables(summaries, np.float32)
        self.deviations = self._upload_tables([p.y.deviation for p in problems], np.float32)
        self.repeat_counts = self._upload_tables([p.y.count for p in problems], np.int64)
        self.repeat_offsets = self.repeat_counts.cumsum(dim=0) - self.repeat_counts
        offsets = dict(zip(problems, accumulate(map(len, summaries), initial=0), strict=False))
        self.problem_offsets = torch.tensor([[offsets[m.problem]] for m in members], device=device)

    def draw_training_indices(self, epochs: slice) -> list[Tensor]:
        """Return the (step, member, row) arguments of `gather_batches` for `epochs`."""
        return self._compute_table_indices(*self.sampler.draw_epochs(epochs))

    def draw_validation_batch(self) -> tuple[Batch, Tensor]:
        """Return all validation conditions as one padded batch, and a mask of the unpadded rows."""
        sizes = np.array([len(member.validation_indices) for member in self.members])
        batch = self.draw_evaluation_batch([member.validation_indices for member in self.members])
        return batch, torch.as_tensor(np.arange(sizes.max()) < sizes[:, None], device=self.device)

    def draw_evaluation_batch(self, condition_indices: Sequence[Indices]) -> Batch:
        """Return a batch of each member's `condition_indices`, cyclically padded to one length.

        Every call draws the same repeats, so that the losses of different rounds are comparable.
        """
        rows = np.arange(max(map(len, condition_indices)))
        conditions, variates = [], []
        for member, indices in zip(self.members, condition_indices, strict=True):
            draws = member.create_evaluation_rng().random((self.draws_per_row, len(indices)))
            conditions.append(indices[rows % len(indices)])
            variates.append(draws[:, rows % len(indices)])
        table_indices = self._compute_table_indices(
            torch.as_tensor(np.stack(conditions)[None], device=self.device),
            torch.as_tensor(np.stack(variates, axis=1)[:, None], device=self.device),
        )
        return self.gather_batches(*table_indices)[0]

    def gather_batches(self, condition_indices: Tensor, *repeat_indices: Tensor) -> list[Batch]:
        """Return one batch for each step of the (step, member, row) indices."""
        columns = torch.embedding(self.summaries, condition_indices).mT.contiguous()
        if self.deviations.ndim == 1:
            x, statistics = columns[:, :, :-3], columns[:, :, -3:].unbind(dim=2)
            return list(map(Batch, x, *statistics, *map(self.deviations.take, repeat_indices)))
        x, by_target = columns.tensor_split([-3 * self.deviations.shape[1]], dim=2)
        deviations = (torch.embedding(self.deviations, indices) for indices in repeat_indices)
        return list(map(Batch, x, *by_target.mT.chunk(3, dim=-1), *deviations))

    def _compute_table_indices(self, conditions: Tensor, variates: Tensor) -> list[Tensor]:
        """Map a sampler's draws to indices of the conditions, and of each drawn repeat.

        The second repeat differs from the first, unless the condition has only one.
        """
        conditions = conditions + self.problem_offsets
        offset, count = self.repeat_offsets.take(conditions), self.repeat_counts.take(conditions)
        first = (variates[0] * count).long()
        if self.draws_per_row == 1:
            return [conditions, offset + first]
        second = (first + 1 + (variates[1] * (count - 1)).long()) % count
        return [conditions, offset + first, offset + second]

    def _upload_tables(self, tables: Sequence[np.ndarray], dtype: type[np.generic]) -> Tensor:
        return torch.as_tensor(np.concatenate(tables, dtype=dtype), device=self.device)


def _summarise_conditions(problem: Problem) -> Floats:
    """Return a row for each condition: its features, then the count, mean and scatter of y."""
    y = problem.y
    count = y.measured_count if isinstance(y, JointRepeats) else y.count
    return np.column_stack([problem.x, count, y.mean, y.scatter])
