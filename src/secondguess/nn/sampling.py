"""The random order of each member's conditions, drawn on the host or on a GPU."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from secondguess.nn.members import Member

SAMPLER_WINDOW_COUNT = 2**21


class Sampler(Protocol):
    """The source of a stack's condition orders, and of the variates that select repeats."""

    def draw_epochs(self, epochs: slice) -> tuple[Tensor, Tensor]:
        """Draw the batches of `epochs`, which must be requested in order.

        Returns:
            Indices into each member's problem, (step, member, row); and uniform variates in
            [0, 1), (variate, step, member, row).
        """


def build_sampler(members: Sequence[Member], variate_count: int, device: torch.device) -> Sampler:
    """Return the faster sampler on `device`. Each row of a batch gets `variate_count` variates."""
    if device.type == "cpu":
        return HostSampler(members, variate_count)
    return DeviceSampler(members, variate_count, device)


class HostSampler:
    """A `Sampler` that draws every number from the members' NumPy generators."""

    def __init__(self, members: Sequence[Member], variate_count: int) -> None:
        self.members, self.variate_count = members, variate_count

    def draw_epochs(self, epochs: slice) -> tuple[Tensor, Tensor]:
        epoch_count = epochs.stop - epochs.start
        conditions = [member.draw_batch_indices(epoch_count) for member in self.members]
        shape = self.variate_count, *conditions[0].shape
        variates = [member.rng.random(shape) for member in self.members]
        return torch.as_tensor(np.stack(conditions, 1)), torch.as_tensor(np.stack(variates, 2))


class DeviceSampler:
    """A `Sampler` that shuffles all members' conditions at once on `device`, by sorting keys.

    torch's generator would tie a member's numbers to its position in the stack. So each member and
    epoch reads a window on one fixed pool, at an offset drawn from the member's generator.
    """

    def __init__(self, members: Sequence[Member], variate_count: int, device: torch.device) -> None:
        _, self.batch_size, batches_per_epoch, epoch_count = members[0].shape
        self.rows_per_epoch = batches_per_epoch * self.batch_size
        window_size = (1 + variate_count) * self.rows_per_epoch
        pool = _draw_pool(SAMPLER_WINDOW_COUNT + window_size, device)
        self.windows = pool.unfold(0, window_size, 1)
        offsets = [m.rng.integers(SAMPLER_WINDOW_COUNT, size=epoch_count) for m in members]
        self.offsets = torch.as_tensor(np.stack(offsets, axis=1), device=device)

        padded = [np.resize(member.training_indices, self.rows_per_epoch) for member in members]
        self.conditions = torch.as_tensor(np.stack(padded), device=device)
        sizes = torch.tensor([[len(member.training_indices)] for member in members], device=device)
        rows = torch.arange(self.rows_per_epoch, device=device)
        self.is_padding, self.wrapped_rows = rows >= sizes, rows % sizes

    def draw_epochs(self, epochs: slice) -> tuple[Tensor, Tensor]:
        windows = self.windows[self.offsets[epochs]]
        numbers = windows.unflatten(-1, (-1, self.rows_per_epoch)).movedim(-2, 0)
        sort_keys, variates = numbers[0], numbers[1:]
        order = sort_keys.masked_fill(self.is_padding, torch.inf).argsort(stable=True)
        order = order.gather(-1, self.wrapped_rows.expand_as(order))
        conditions = self.conditions.expand_as(order).gather(-1, order)
        return self._split_batches(conditions), self._split_batches(variates)

    def _split_batches(self, values: Tensor) -> Tensor:
        """Reshape (…, epoch, member, row of the epoch) to (…, step, member, row of the batch)."""
        return values.unflatten(-1, (-1, self.batch_size)).transpose(-2, -3).flatten(-4, -3)


@lru_cache(maxsize=1)
def _draw_pool(size: int, device: torch.device) -> Tensor:
    return torch.as_tensor(np.random.default_rng(0).random(size, np.float32), device=device)
