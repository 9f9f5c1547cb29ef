"""The interface between the training loop and the networks that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from secondguess.nn.fused_cpu import run_silu_mlp
from secondguess.nn.members import Member
from secondguess.nn.mlp import (
    BatchedMLP,
    Network,
    PooledDropout,
    concatenate_weights,
    initialise_weights,
)
from secondguess.nn.settings import NetworkSettings


@dataclass(frozen=True)
class NetworkStack:
    """The networks of a stack in training. Parameters and buffers have members on the first axis.

    Training updates all tensors in place, so the two functions must refer to these very tensors.
    """

    parameters: dict[str, Tensor]
    """The tensors that the optimiser updates."""
    run_training_pass: Network
    """The forward pass of a step, with any dropout and batch statistics."""
    run_evaluation_pass: Network
    """The deterministic forward pass, for validation."""
    buffers: dict[str, Tensor] = field(default_factory=dict)
    """Floating-point tensors that have no gradient, and are returned with the parameters."""
    rng_state: Sequence[Tensor] = ()
    """Any other tensors that a training pass mutates. Only checkpoints hold them."""

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.parameters | self.buffers


class NetworkSize(NamedTuple):
    """The size of one network, which determines how many share a stack and on which device."""

    weight_count: int
    max_width: int
    """The activations of the largest layer for one row."""
    total_width: int
    """The activations of all hidden layers for one row."""


class Architecture(Protocol):
    """A kind of network. Its `repr` is part of a checkpoint's key, so it must be reproducible."""

    def get_size(self, feature_count: int) -> NetworkSize:
        """Return the size of a network for a problem with `feature_count` features."""

    def build_stack(self, members: Sequence[Member], device: torch.device) -> NetworkStack:
        """Initialise a network for each of `members`, from its own `rng` alone."""


@dataclass(frozen=True)
class Perceptron:
    """The default `Architecture`, with the `hidden`, `activation` and `dropout` of `settings`.

    The other fields are those of the `Objective`.
    """

    settings: NetworkSettings
    extra_input_count: int = 0
    pass_count: int = 1
    output_count: int = 2

    def get_size(self, feature_count: int) -> NetworkSize:
        layers = pairwise(self._get_widths(feature_count))
        weight_count = sum(fan_in * fan_out for fan_in, fan_out in layers)
        return NetworkSize(weight_count, max(self.settings.hidden), sum(self.settings.hidden))

    def build_stack(self, members: Sequence[Member], device: torch.device) -> NetworkStack:
        mlp, dropout = self.build_layers(members, device)
        run_training_pass = self._select_training_pass(mlp, dropout, device)
        rng_state = [dropout.call_index] if dropout else []
        return NetworkStack(mlp.parameters, run_training_pass, mlp, rng_state=rng_state)

    def build_layers(
        self, members: Sequence[Member], device: torch.device
    ) -> tuple[BatchedMLP, PooledDropout | None]:
        """Initialise the perceptrons of `members`, and their dropout if its rate is positive."""
        settings, shape = self.settings, members[0].shape
        widths = self._get_widths(shape.feature_count)
        weights = concatenate_weights([initialise_weights(widths, m.rng) for m in members])
        mlp = BatchedMLP.from_weights(weights, settings.activation, device)
        if not settings.dropout:
            return mlp, None
        mask_size = max(settings.hidden) * shape.batch_size * self.pass_count
        return mlp, PooledDropout(settings.dropout, mask_size, [m.rng for m in members], device)

    def _select_training_pass(
        self, mlp: BatchedMLP, dropout: PooledDropout | None, device: torch.device
    ) -> Network:
        """Return the fastest implementation of `mlp` with `dropout` on `device`."""
        if device.type == "cpu" and mlp.activation == "silu":
            return partial(run_silu_mlp, mlp, dropout)
        if device.type == "cuda" and self.settings.compile and not dropout:
            from secondguess.nn.fused import fuse_mlp  # only CUDA builds of torch include Triton

            return fuse_mlp(mlp)
        return partial(mlp, hook=dropout)

    def _get_widths(self, feature_count: int) -> list[int]:
        return [feature_count + self.extra_input_count, *self.settings.hidden, self.output_count]
