"""The fused CPU pass, against autograd."""

import numpy as np
import pytest
import torch

from secondguess.nn.fused_cpu import run_silu_mlp
from secondguess.nn.mlp import BatchedMLP, PooledDropout, concatenate_weights, initialise_weights


@pytest.mark.parametrize("dropout_rate", [0, 0.3])
@pytest.mark.parametrize("widths", [(1, 5, 2), (3, 8, 4, 6, 3)])
@pytest.mark.parametrize(("input_member_count", "input_scale"), [(1, 1), (3, 1), (3, 1000)])
def test_fused_pass_matches_autograd(widths, dropout_rate, input_member_count, input_scale):
    rng = np.random.default_rng(0)
    weights = concatenate_weights([initialise_weights(widths, rng) for _ in range(3)])
    mlp = BatchedMLP.from_weights(weights, "silu")
    x = input_scale * torch.tensor(rng.normal(size=(input_member_count, widths[0], 7))).float()
    leaves = [values.requires_grad_() for values in (x, *mlp.parameters.values())]
    output_gradient = torch.tensor(rng.normal(size=(3, widths[-1], 7))).float()

    def differentiate(run_pass):
        rngs = [np.random.default_rng(seed) for seed in range(3)]
        outputs = run_pass(PooledDropout(dropout_rate, 56, rngs, "cpu") if dropout_rate else None)
        return outputs, *torch.autograd.grad(outputs, leaves, output_gradient)

    actual = differentiate(lambda dropout: run_silu_mlp(mlp, dropout, x))
    expected = differentiate(lambda dropout: mlp(x, dropout))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5 * input_scale)
