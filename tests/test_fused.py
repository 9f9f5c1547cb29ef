"""The fused kernels, against torch's own layers and autograd in double precision.

Without a GPU, they run in Triton's interpreter.
"""

import numpy as np
import pytest
import torch

from secondguess.nn.mlp import BatchedMLP, concatenate_weights, initialise_weights

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    ("widths", "activation", "row_count", "tolerance"),
    [
        ([3, 64, 64, 2], "silu", 128, 5e-3),
        ([1, 20, 33, 5], "tanh", 70, 5e-3),
        ([64, 64, 64, 64], "silu", 200, 5e-3),
        ([17, 8, 8, 1], "relu", 16, 5e-2),  # rounding flips the sign of a few pre-activations
    ],
)
def test_fused_outputs_and_gradients_match_autograd(widths, activation, row_count, tolerance):
    pytest.importorskip("triton", reason="Triton comes only with a CUDA build of torch")
    from secondguess.nn.fused import run_forward

    torch.manual_seed(0)
    members = [initialise_weights(widths, np.random.default_rng(seed)) for seed in range(7)]
    mlp = BatchedMLP.from_weights(concatenate_weights(members), activation, DEVICE)
    parameters = [values.requires_grad_() for values in mlp.parameters.values()]
    reference = BatchedMLP({name: w.double() for name, w in mlp.parameters.items()}, activation)
    x = torch.randn(7, widths[0] + 3, row_count, device=DEVICE)[:, :-3]  # strided, as a batch is
    output_gradient = torch.randn(7, widths[-1], row_count, device=DEVICE)

    actual, expected = run_forward(x, parameters, activation), reference(x.double())
    assert compute_relative_error(actual, expected) < 1e-5
    gradients = [torch.autograd.grad(y, parameters, output_gradient) for y in (actual, expected)]
    assert max(map(compute_relative_error, *gradients)) < (tolerance if DEVICE == "cuda" else 1e-5)
