"""Statistical linearisation: propagation that keeps the correlations between units.

Each activation is replaced by its expected value and derivatives under the unit's Gaussian input.
All units are then functions of the same error ξ, which determines their correlations.
"""

import numpy as np

from secondguess.core.arrays import Array
from secondguess.propagation.network import MeanNetwork, Moments

MAX_FORWARD_MODE_COMPONENTS = 4  # forward mode costs 1 + k + k² passes for k components


def propagate(network: MeanNetwork, x: Array, factor: Array) -> Moments:
    """Return the output's moments: in forward mode for few error components, else in reverse mode.

    Args:
        network: The trained network.
        x: (feature, row) standardised inputs.
        factor: The error is `factor @ ξ`. It is (feature, component), or (feature, component,
            row) if each row has its own error covariance.
    """
    if factor.shape[1] <= MAX_FORWARD_MODE_COMPONENTS:
        return propagate_forward_mode(network, x, factor)
    return propagate_reverse_mode(network, x, factor)


def propagate_forward_mode(network: MeanNetwork, x: Array, factor: Array) -> Moments:
    """Propagate each unit as a quadratic in ξ: mean + gradient · ξ + (ξᵀ H ξ − tr H)/2.

    With few components the units' Hessians H add coherently, and at an extremum they account for
    all the variance. The arguments are those of `propagate`.
    """
    component_count = factor.shape[1]
    first_layer, *later_layers = [*network.hidden_layers, network.output_layer]

    def propagate_chunk(rows: slice) -> Moments:
        mean = first_layer(x[:, rows])
        gradient = _project_factor(first_layer.weight, _select_rows(factor, rows))
        hessian = np.zeros((component_count, component_count, 1, 1, 1), mean.dtype)
        for layer in later_layers:
            variance = _compute_variance(gradient, hessian)
            mean, slope, curvature = network.activation.compute_moments(mean, variance)
            hessian = layer.weight @ (slope * hessian + curvature * gradient * gradient[:, None])
            mean, gradient = layer(mean), layer.weight @ (slope * gradient)
        mean, gradient, hessian = (
            by_member[..., 0, :].mean(axis=-2) for by_member in (mean, gradient, hessian)
        )
        return Moments(mean, _compute_variance(gradient, hessian))

    return network.map_chunks(propagate_chunk, x.shape[1], pass_count=component_count)


def propagate_reverse_mode(
    network: MeanNetwork, x: Array, factor: Array, unit_noise_variance: float = 0.0
) -> Moments:
    """Linearise each unit in a forward pass, and backpropagate the output's gradient.

    The residual variance of a unit, which its linearisation does not explain, is treated as
    independent of the other units. So is `unit_noise_variance`, which is added to the output of
    every hidden unit. The cost does not grow with the number of error components. The other
    arguments are those of `propagate`.
    """
    squared_weights = [layer.weight**2 for layer in network.hidden_layers[1:]]

    def propagate_chunk(rows: slice) -> Moments:
        chunk_factor = _select_rows(factor, rows)
        hidden_mean, slopes, residual_variances = _linearise_hidden_layers(
            network, x[:, rows], chunk_factor, squared_weights, unit_noise_variance
        )
        gradient, variance = network.output_layer.weight.mT / network.member_count, np.zeros(1)
        for layer, slope, residual_variance in zip(
            network.hidden_layers[::-1], slopes[::-1], residual_variances[::-1], strict=True
        ):
            residual_variance *= gradient
            variance = variance + np.einsum("mur,mur->r", residual_variance, gradient)
            slope *= gradient
            gradient = layer.weight.mT @ slope
        error_gradient = np.einsum("fkr,fr->kr", chunk_factor, gradient.sum(axis=0))
        mean = network.output_layer(hidden_mean)[:, 0].mean(axis=0)
        return Moments(mean, variance + _compute_variance(error_gradient))

    return network.map_chunks(propagate_chunk, x.shape[1])


def independent(network: MeanNetwork, x: Array, factor: Array) -> Moments:
    """Propagate with the same activation moments as `propagate`, but without correlations.

    This ablation shows which of the two matters. `factor` is (feature, component).
    """

    def propagate_chunk(rows: slice) -> Moments:
        mean, variance = x[:, rows], np.square(factor).sum(axis=1, keepdims=True)
        for layer in network.hidden_layers:
            variance = layer.weight**2 @ variance
            mean, slope, curvature = network.activation.compute_moments(layer(mean), variance)
            variance = slope**2 * variance + (curvature * variance) ** 2 / 2
        mean = network.output_layer(mean)[:, 0]
        variance = (network.output_layer.weight**2 @ variance)[:, 0]
        return Moments(mean.mean(axis=0), variance.mean(axis=0) / network.member_count)

    return network.map_chunks(propagate_chunk, x.shape[1])


def _linearise_hidden_layers(
    network: MeanNetwork,
    x: Array,
    factor: Array,
    squared_weights: list[Array],
    unit_noise_variance: float,
) -> tuple[Array, list[Array], list[Array]]:
    """Return the last hidden layer's mean, and each layer's slopes and residual variances.

    After the first layer, the units' input variances ignore correlations. They only set the width
    of the Gaussian averages, so an error in them has a second-order effect.
    """
    mean = x
    variance = _compute_variance(_project_factor(network.hidden_layers[0].weight, factor))
    slopes, residual_variances = [], []
    for layer, next_weights in zip(network.hidden_layers, [*squared_weights, None], strict=True):
        mean, slope, curvature = network.activation.compute_moments(layer(mean), variance)
        curvature *= variance * 0.5**0.5
        residual_variance = np.square(curvature, out=curvature)
        if unit_noise_variance:
            residual_variance += unit_noise_variance
        slopes.append(slope)
        residual_variances.append(residual_variance)
        if next_weights is not None:
            variance = next_weights @ (np.square(slope) * variance + residual_variance)
    return mean, slopes, residual_variances


def _select_rows(factor: Array, rows: slice) -> Array:
    """Return `factor` as (feature, component, row), with a row axis of 1 if all rows use it."""
    return factor[..., None] if factor.ndim == 2 else factor[..., rows]


def _project_factor(weight: Array, factor: Array) -> Array:
    """Return the (component, member, unit, row) gradient in ξ of the first layer."""
    return weight @ factor.swapaxes(0, 1)[:, None]


def _compute_variance(gradient: Array, hessian: Array | None = None) -> Array:
    """Return the variance of a quadratic in ξ whose components are on the leading axes."""
    linear_variance = np.square(gradient).sum(axis=0)
    if hessian is None:
        return linear_variance
    return linear_variance + np.square(hessian).sum(axis=(0, 1)) / 2
