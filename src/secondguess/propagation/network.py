"""A trained ensemble of perceptrons as NumPy arrays, reduced to its prediction of the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from secondguess.core.arrays import Array, Weights
from secondguess.propagation.activations import ACTIVATIONS, Activation

CHUNK_SIZE = 2**15  # activations per layer; several such arrays fit in a core's private cache
MIN_CHUNK_ROW_COUNT = 16


class Moments(NamedTuple):
    """The mean and variance of the output at each row."""

    mean: Array
    variance: Array


class Layer(NamedTuple):
    """One affine layer of every member."""

    weight: Array
    """(member, output, input)."""
    bias: Array
    """(member, output, 1)."""

    def __call__(self, x: Array) -> Array:
        """Map (input, row) or (member, input, row) values to (member, output, row)."""
        y = self.weight @ x
        y += self.bias
        return y


@dataclass(frozen=True)
class MeanNetwork:
    """The first output of an ensemble's networks, averaged over its members."""

    hidden_layers: list[Layer]
    output_layer: Layer
    activation: Activation

    @classmethod
    def from_weights(cls, weights: Weights, activation: str) -> Self:
        """Build a float32 network from a method's `weights` and the name of its `activation`."""
        layer_count = sum(name.startswith("weight.") for name in weights)
        *hidden_layers, (weight, bias) = (
            Layer(
                weights[f"weight.{index}"].astype(np.float32),
                weights[f"bias.{index}"].astype(np.float32),
            )
            for index in range(layer_count)
        )
        return cls(hidden_layers, Layer(weight[:, :1], bias[:, :1]), ACTIVATIONS[activation])

    @property
    def member_count(self) -> int:
        return len(self.output_layer.weight)

    def __call__(self, x: Array) -> Array:
        """Return the output at each row of the (feature, row) array `x`."""
        return self.evaluate_preactivations(self.hidden_layers[0](x))

    def evaluate_preactivations(self, preactivations: Array) -> Array:
        """Return the (row,) output from the first layer's `preactivations`, overwriting them."""
        for layer in [*self.hidden_layers[1:], self.output_layer]:
            preactivations = layer(self.activation.evaluate(preactivations))
        return preactivations[:, 0].mean(axis=0)

    def compute_chunk_row_count(self, pass_count: int = 1) -> int:
        """Return the rows per chunk, if each row keeps `pass_count` sets of activations."""
        unit_count = max(layer.bias.size for layer in self.hidden_layers)
        return max(CHUNK_SIZE // (unit_count * pass_count), MIN_CHUNK_ROW_COUNT)

    def map_chunks(
        self, propagate_chunk: Callable[[slice], Moments], row_count: int, pass_count: int = 1
    ) -> Moments:
        """Call `propagate_chunk` on cache-sized slices of `row_count` rows; join the results."""
        moments, step = np.empty((2, row_count)), self.compute_chunk_row_count(pass_count)
        for start in range(0, row_count, step):
            rows = slice(start, start + step)
            moments[:, rows] = propagate_chunk(rows)
        return Moments(*moments)
