"""Propagation by moment tuples, as published: all units are treated as independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from secondguess.core.arrays import Array
from secondguess.propagation.activations import Activation
from secondguess.propagation.network import Layer, MeanNetwork, Moments


@dataclass(frozen=True)
class MomentTuple:
    """The elementwise first and second moments of a stored value, signal + error."""

    mean: Array
    """The mean of the signal."""
    variance: Array
    """The variance of the signal."""
    bias: Array
    """The mean of the error."""
    error_variance: Array
    covariance: Array
    """The covariance of the signal and the error."""

    @property
    def stored_moments(self) -> Moments:
        """The mean and variance of signal + error."""
        return Moments(
            self.mean + self.bias, self.variance + self.error_variance + 2 * self.covariance
        )

    def apply_scale(self, scale: Array | float) -> Self:
        """Return the exact moments after multiplication by `scale`."""
        variance, error_variance, covariance = (scale**2 * m for m in self._second_moments)
        return type(self)(
            scale * self.mean, variance, scale * self.bias, error_variance, covariance
        )

    def apply_layer(self, layer: Layer) -> Self:
        """Return the moments after the affine `layer`, which are exact for independent units."""
        squared_weight = layer.weight**2
        variance, error_variance, covariance = (squared_weight @ m for m in self._second_moments)
        return type(self)(
            layer(self.mean), variance, layer.weight @ self.bias, error_variance, covariance
        )

    def apply_activation(self, activation: Activation) -> Self:
        """Return the moments after `activation`, assuming a Gaussian signal and error.

        The activation is replaced by its second-order Taylor series about the signal's mean.
        """
        zero_variance = np.zeros((), self.mean.dtype)
        value, slope, curvature = activation.compute_moments(self.mean, zero_variance)
        stored_variance = self.stored_moments.variance
        stored_covariance = self.variance + self.covariance  # with the signal
        stored_slope, quadratic = slope + curvature * self.bias, curvature**2 / 2

        mean = value + curvature * self.variance / 2
        variance = slope**2 * self.variance + quadratic * self.variance**2
        bias = slope * self.bias + curvature * (stored_variance - self.variance + self.bias**2) / 2
        covariance = (
            slope * stored_slope * stored_covariance + quadratic * stored_covariance**2 - variance
        )
        output_variance = stored_slope**2 * stored_variance + quadratic * stored_variance**2
        error_variance = output_variance - variance - 2 * covariance
        return type(self)(mean, variance, bias, error_variance, covariance)

    def apply_network(self, network: MeanNetwork) -> Self:
        """Return the (member, 1, row) moments of each member's output."""
        moments = self
        for layer in network.hidden_layers:
            moments = moments.apply_layer(layer).apply_activation(network.activation)
        return moments.apply_layer(network.output_layer)

    @property
    def _second_moments(self) -> tuple[Array, Array, Array]:
        return self.variance, self.error_variance, self.covariance


def propagate(network: MeanNetwork, x: Array, factor: Array) -> Moments:
    """Return the output's moments at the (feature, row) inputs `x`, under the error `factor @ ξ`.

    `x` is known, so the signal has no variance. Only the diagonal of the error covariance is used.
    """
    error_variance = np.square(factor).sum(axis=1, keepdims=True)
    zeros = 0 * error_variance

    def propagate_chunk(rows: slice) -> Moments:
        inputs = MomentTuple(x[:, rows], zeros, zeros, error_variance, zeros)
        mean, variance = (moment[:, 0] for moment in inputs.apply_network(network).stored_moments)
        return Moments(mean.mean(axis=0), variance.mean(axis=0) / network.member_count)

    return network.map_chunks(propagate_chunk, x.shape[1])
