"""Independent multilayer perceptrons, batched along a leading member axis, and their dropout.

Activations are (member, feature, row): with rows last, each output is contiguous.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secondguess.core.arrays import Weights

Network = Callable[[Tensor], Tensor]
"""A function from (member, feature, row) inputs to (member, output, row) outputs."""

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "silu": torch.nn.functional.silu,
    "tanh": torch.tanh_,
}

MASK_WINDOW_COUNT = 2**15  # distinct masks in each member's pool
MASK_PERIOD = 2**17  # calls after which the masks recur, applied to other rows


@dataclass(frozen=True)
class BatchedMLP:
    """A stack of perceptrons with equal layer widths and independent weights."""

    parameters: dict[str, Tensor]
    """For layer i, `weight.i` is (member, out, in) and `bias.i` is (member, out, 1)."""
    activation: str
    """A key of `ACTIVATIONS`."""

    @classmethod
    def from_weights(
        cls, weights: Weights, activation: str, device: torch.device | str = "cpu"
    ) -> Self:
        """Copy the layers in `weights` to `device` as float32, ignoring any other arrays."""
        parameters = {
            name: torch.tensor(values, dtype=torch.float32, device=device)
            for name, values in weights.items()
            if name.startswith(("weight.", "bias."))
        }
        return cls(parameters, activation)

    def __call__(self, x: Tensor, hook: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Return the (member, output, row) outputs.

        Args:
            x: Inputs, (member, feature, row). A member axis of size 1 is broadcast.
            hook: Transforms the activations of each hidden layer, as dropout does.
        """
        output_layer = len(self.parameters) // 2 - 1
        x = x.expand(len(self.parameters["bias.0"]), -1, -1)
        for layer in range(output_layer):
            x = ACTIVATIONS[self.activation](self._apply_layer(layer, x))
            if hook:
                x = hook(x)
        return self._apply_layer(output_layer, x)

    def _apply_layer(self, layer: int, x: Tensor) -> Tensor:
        weight, bias = self.parameters[f"weight.{layer}"], self.parameters[f"bias.{layer}"]
        return torch.baddbmm(bias, weight, x)


def initialise_weights(widths: Sequence[int], rng: np.random.Generator) -> Weights:
    """Draw the weights of one member from the distribution that `torch.nn.Linear` uses.

    `widths` are the sizes of all layers, including the input and the output.
    """
    weights: Weights = {}
    for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
        bound = fan_in**-0.5
        weights[f"weight.{layer}"] = rng.uniform(-bound, bound, (1, fan_out, fan_in))
        weights[f"bias.{layer}"] = rng.uniform(-bound, bound, (1, fan_out, 1))
    return weights


def concatenate_weights(stacks: Sequence[Weights]) -> Weights:
    """Join the weights of `stacks` along the member axis."""
    return {name: np.concatenate([stack[name] for stack in stacks]) for name in stacks[0]}


def draw_dropout_masks(
    rate: float, shape: tuple[int, ...], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return factors that are 0 with probability `rate`, and otherwise 1 / (1 − `rate`)."""
    return (rng.random(shape) >= rate) * np.float32(1 / (1 - rate))


class PooledDropout:
    """Dropout whose masks are random windows on a pool that each member draws once.

    New random numbers for every unit and row would cost more than the rest of a training step.

    Args:
        rate: The probability of dropping a unit.
        max_mask_size: The largest number of units × rows in any call.
        rngs: One generator for each member.
        device: The device of the activations.
    """

    def __init__(
        self,
        rate: float,
        max_mask_size: int,
        rngs: Sequence[np.random.Generator],
        device: torch.device,
    ) -> None:
        pools = [draw_dropout_masks(rate, (MASK_WINDOW_COUNT + max_mask_size,), r) for r in rngs]
        self.pools = torch.as_tensor(np.stack(pools), device=device)
        # Members can share their offsets, because their pools differ.
        offsets = np.random.default_rng(0).integers(MASK_WINDOW_COUNT, size=MASK_PERIOD)
        self.offsets = torch.as_tensor(offsets, device=device)
        self.call_index = self.offsets.new_zeros(1)

    def __call__(self, activations: Tensor) -> Tensor:
        """Apply each member's next mask to its (member, unit, row) `activations`."""
        return activations * self.draw_masks(activations.shape)

    def draw_masks(self, shape: torch.Size) -> Tensor:
        """Return each member's next mask, for activations of the (member, unit, row) `shape`."""
        _, unit_count, row_count = shape
        offset = self.offsets[self.call_index]
        self.call_index.add_(1).remainder_(MASK_PERIOD)
        masks = self.pools.unfold(1, unit_count * row_count, 1)[:, _convert_index(offset)]
        return masks.view(shape)


def _convert_index(index: Tensor) -> int | Tensor:
    """Return an int, which indexes without a copy, unless reading it would synchronise a GPU."""
    return int(index) if index.is_cpu else index
