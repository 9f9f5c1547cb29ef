"""A stack of small perceptrons as two Triton kernels: the forward and the backward pass.

Hidden activations never reach the GPU's memory: the backward kernel recomputes them. The forward
products have float32's accuracy, and the gradients that of TF32, about three digits.

This module imports Triton, so import it only on demand.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from secondguess.nn import fused_kernels
from secondguess.nn.mlp import BatchedMLP, Network

MAX_WIDTH = 64  # of any layer, so that a member's weights and gradients fit in registers
MIN_BLOCK_SIZE = 16  # of a Triton matrix product
FORWARD_OPTIONS = {"ROW_BLOCK": 64, "num_warps": 4, "enable_fp_fusion": True}
BACKWARD_OPTIONS = {"ROW_BLOCK": 64, "num_warps": 4, "num_stages": 1, "enable_fp_fusion": True}
MIN_CAPABILITY = (8, 0)  # for TF32


def fuse_mlp(mlp: BatchedMLP) -> Network:
    """Return `mlp` as fused kernels, or unchanged if its size or its GPU does not allow them.

    The kernels require exactly two hidden layers, and no layer wider than `MAX_WIDTH`.
    """
    parameters = list(mlp.parameters.values())
    is_small = len(parameters) == 6 and all(max(p.shape[1:]) <= MAX_WIDTH for p in parameters)
    if is_small and torch.cuda.get_device_capability(parameters[0].device) >= MIN_CAPABILITY:
        return partial(run_forward, parameters=parameters, activation=mlp.activation)
    return mlp


@torch.library.custom_op("secondguess::run_forward", mutates_args=())
def run_forward(x: Tensor, parameters: list[Tensor], activation: str) -> Tensor:
    """Map (member, feature, row) `x` to (member, output, row) outputs. `x` gets no gradient.

    `parameters` are each layer's weight and bias in turn, contiguous and shaped as in `BatchedMLP`.
    """
    outputs = _allocate_outputs(x, parameters, activation)
    grid = len(x), math.ceil(x.shape[2] / FORWARD_OPTIONS["ROW_BLOCK"])
    constants = _get_constants(x, parameters, activation) | FORWARD_OPTIONS
    fused_kernels.compute_outputs[grid](x, x.stride(), tuple(parameters), outputs, **constants)
    return outputs


@torch.library.custom_op("secondguess::run_backward", mutates_args=())
def run_backward(
    x: Tensor, parameters: list[Tensor], activation: str, output_gradient: Tensor
) -> list[Tensor]:
    """Return the gradients of `parameters`, given the gradient of `run_forward`'s result."""
    gradients = _allocate_gradients(x, parameters, activation, output_gradient)
    fused_kernels.compute_gradients[(len(x),)](
        x,
        x.stride(),
        tuple(parameters),
        output_gradient.contiguous(),
        tuple(gradients),
        **_get_constants(x, parameters, activation) | BACKWARD_OPTIONS,
    )
    return gradients


@run_forward.register_fake
def _allocate_outputs(x: Tensor, parameters: list[Tensor], activation: str) -> Tensor:
    return x.new_empty(len(x), parameters[-1].shape[1], x.shape[2])


@run_backward.register_fake
def _allocate_gradients(
    x: Tensor, parameters: list[Tensor], activation: str, output_gradient: Tensor
) -> list[Tensor]:
    return [torch.empty_like(values) for values in parameters]


def _save_inputs(ctx: Any, inputs: tuple[Tensor, list[Tensor], str], output: Tensor) -> None:
    x, parameters, ctx.activation = inputs
    ctx.save_for_backward(x, *parameters)


def _compute_gradients(ctx: Any, output_gradient: Tensor) -> tuple[None, list[Tensor], None]:
    x, *parameters = ctx.saved_tensors
    return None, run_backward(x, parameters, ctx.activation, output_gradient), None


run_forward.register_autograd(_compute_gradients, setup_context=_save_inputs)


def _get_constants(x: Tensor, parameters: list[Tensor], activation: str) -> dict[str, object]:
    """Return the kernels' compile-time arguments. Each block is a width padded to a power of 2."""
    widths = x.shape[1], *(bias.shape[1] for bias in parameters[1::2])
    blocks = [max(1 << (width - 1).bit_length(), MIN_BLOCK_SIZE) for width in widths]
    return {
        **{f"WIDTH_{layer}": width for layer, width in enumerate(widths)},
        **{f"BLOCK_{layer}": block for layer, block in enumerate(blocks)},
        "ROW_COUNT": x.shape[2],
        "ACTIVATION": activation,
    }
