"""The linearised Laplace approximation to the posterior of all of a network's weights.

The curvature is the full Gauss–Newton matrix. It is handled in its dual form, as a kernel between
training conditions, the *anchors*, which is exact and smaller than the matrix between weights.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from secondguess.core.arrays import Floats
from secondguess.nn.likelihoods import decode_gaussian
from secondguess.nn.mlp import BatchedMLP

MIN_RELATIVE_PRECISION = 1e-11  # as a fraction of the largest curvature
FIXED_POINT_ITERATIONS = 100


@dataclass(frozen=True)
class JacobianFactors:
    """The Jacobian of the predicted mean with respect to the weights, in factored form.

    For each layer and row, it is the outer product of `output_gradients` and `layer_inputs`, which
    are (member, unit, row) in float64. So inner products of Jacobians need only these factors.
    """

    mean: Tensor
    """The predicted mean, (member, row)."""
    aleatoric: Tensor
    """The predicted aleatoric variance, (member, row)."""
    layer_inputs: list[Tensor]
    output_gradients: list[Tensor]

    @classmethod
    @torch.enable_grad()
    def from_inputs(cls, mlp: BatchedMLP, x: Tensor) -> Self:
        """Linearise `mlp` at the (1, feature, row) inputs `x`."""
        # With a separate bias for each row, the gradient by the biases is not summed over rows.
        bias_names = [f"bias.{layer}" for layer in range(len(mlp.parameters) // 2)]
        biases = {
            name: mlp.parameters[name].expand(-1, -1, x.shape[-1]).requires_grad_()
            for name in bias_names
        }
        layer_inputs = [x]

        def record_activations(activations: Tensor) -> Tensor:
            layer_inputs.append(activations.detach())
            return activations

        outputs = BatchedMLP(mlp.parameters | biases, mlp.activation)(x, record_activations)
        mean, aleatoric = decode_gaussian(outputs)
        output_gradients = torch.autograd.grad(mean.sum(), list(biases.values()))
        return cls(
            mean.detach(),
            aleatoric.detach(),
            [values.double() for values in layer_inputs],
            [values.double() for values in output_gradients],
        )

    def compute_kernel(self, other: Self) -> Tensor:
        """Return the inner products of the Jacobians, as (member, row of self, row of `other`)."""
        layers = zip(
            self.layer_inputs,
            other.layer_inputs,
            self.output_gradients,
            other.output_gradients,
            strict=True,
        )
        return torch.stack([(a.mT @ b + 1) * (g.mT @ h) for a, b, g, h in layers]).sum(dim=0)

    def compute_kernel_diagonal(self) -> Tensor:
        """Return the squared norm of each row's Jacobian, as (member, row)."""
        layers = zip(self.layer_inputs, self.output_gradients, strict=True)
        return torch.stack([(a.square().sum(1) + 1) * g.square().sum(1) for a, g in layers]).sum(0)


class Curvature:
    """The Gauss–Newton curvature of each member's negative log-likelihood.

    Args:
        mlp: The trained networks.
        anchors: The inputs of the training conditions, (anchor, feature).
        repeat_counts: The number of measurements that each anchor represents.
    """

    def __init__(self, mlp: BatchedMLP, anchors: Floats, repeat_counts: Floats) -> None:
        x = torch.tensor(anchors.T[None], dtype=torch.float32)
        self.jacobian = JacobianFactors.from_inputs(mlp, x)
        # The reciprocal standard error of each anchor's measured mean, (member, anchor, 1).
        self.scale = (torch.tensor(repeat_counts) / self.jacobian.aleatoric).sqrt()[..., None]

    def compute_matrix(self) -> Tensor:
        """Return the dual form of the curvature, as (member, anchor, anchor)."""
        return self.scale * self.jacobian.compute_kernel(self.jacobian) * self.scale.mT

    def optimise_prior_precision(self, squared_norms: Floats) -> Floats:
        """Return the (member, 1) precision of an isotropic prior that maximises the evidence.

        This is MacKay's fixed point: the number of well-determined weights, divided by
        `squared_norms`, the (member, 1) sum of all squared weights.
        """
        eigenvalues = (
            torch.linalg.eigvalsh(self.compute_matrix().nan_to_num(0, 0, 0)).relu().numpy()
        )
        min_precision = MIN_RELATIVE_PRECISION * (1 + eigenvalues[:, -1:])
        precision = np.ones((len(eigenvalues), 1))
        for _ in range(FIXED_POINT_ITERATIONS):
            effective_count = (eigenvalues / (eigenvalues + precision)).sum(axis=1, keepdims=True)
            precision = np.maximum(effective_count / squared_norms, min_precision)
        return precision


class LaplacePosterior:
    """The Gaussian posterior with this `curvature` and the (member, 1) `prior_precision`."""

    def __init__(self, curvature: Curvature, prior_precision: Floats) -> None:
        matrix = curvature.compute_matrix()
        self.curvature, self.prior_precision = curvature, matrix.new_tensor(prior_precision)
        matrix.diagonal(dim1=1, dim2=2).add_(self.prior_precision)
        self.cholesky_factor = torch.linalg.cholesky(matrix)

    def compute_variance(self, jacobian: JacobianFactors) -> Tensor:
        """Return the (member, row) posterior variance of the mean at the rows of `jacobian`."""
        kernel = self.curvature.scale * self.curvature.jacobian.compute_kernel(jacobian)
        whitened = torch.linalg.solve_triangular(self.cholesky_factor, kernel, upper=False)
        unexplained = jacobian.compute_kernel_diagonal() - whitened.square().sum(dim=1)
        return unexplained.relu() / self.prior_precision
