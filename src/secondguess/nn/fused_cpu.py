"""The training pass of SiLU perceptrons as one autograd node, for the CPU.

Autograd would evaluate each unit's exponential twice, once in each direction. This saves the
activation's derivative in the forward pass instead, and works in place.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from secondguess.nn.mlp import BatchedMLP, PooledDropout

ONE = torch.ones((), dtype=torch.float32)


def run_silu_mlp(mlp: BatchedMLP, dropout: PooledDropout | None, x: Tensor) -> Tensor:
    """Return `mlp(x, dropout)`, for an `mlp` whose activation is SiLU."""
    x = x.expand(len(mlp.parameters["bias.0"]), -1, -1)
    return _SiluMLP.apply(dropout, x, *mlp.parameters.values())


class _SiluMLP(torch.autograd.Function):
    """`parameters` are each layer's weight and bias in turn."""

    @staticmethod
    def forward(
        context: Any, dropout: PooledDropout | None, x: Tensor, *parameters: Tensor
    ) -> Tensor:
        weights, biases = parameters[::2], parameters[1::2]
        inputs, slopes = [x], []
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            x = torch.baddbmm(bias, weight, x)
            gate = x.sigmoid()
            x.mul_(gate)
            slope = torch.lerp(x, ONE, gate, out=gate)  # σ + zσ(1 − σ)
            if dropout:
                masks = dropout.draw_masks(x.shape)
                x.mul_(masks)
                slope.mul_(masks)
            inputs.append(x)
            slopes.append(slope)
        context.weights, context.inputs, context.slopes = weights, inputs, slopes
        return torch.baddbmm(biases[-1], weights[-1], x)

    @staticmethod
    @once_differentiable
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, ...]:
        gradients: list[Tensor] = []
        for layer, x in reversed(list(enumerate(context.inputs))):
            gradients[:0] = torch.bmm(delta, x.mT), delta.sum(dim=2, keepdim=True)
            if layer:
                delta = torch.bmm(context.weights[layer].mT, delta).mul_(context.slopes[layer - 1])
        needs_x_gradient = context.needs_input_grad[1]
        return None, context.weights[0].mT @ delta if needs_x_gradient else None, *gradients
