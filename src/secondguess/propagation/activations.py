"""Activation functions f, and the expectations of f, f′ and f″ under a Gaussian input.

At zero variance the expectations equal f, f′ and f″. These functions account for most of the cost
of propagation, so they work in place wherever that is equally clear.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.core.arrays import Array

PROBIT_SCALE = math.pi / 8  # the logistic function is approximately Φ(√PROBIT_SCALE · x)


class ActivationMoments(NamedTuple):
    """The expectations of an activation and of its first two derivatives."""

    mean: Array
    slope: Array
    curvature: Array


class Activation(NamedTuple):
    evaluate: Callable[[Array], Array]
    """Return f(x). The argument may be overwritten."""
    compute_moments: Callable[[Array, Array], ActivationMoments]
    """Return the expectations for a Gaussian input with the given mean and variance."""


def _compute_relu_moments(mean: Array, variance: Array) -> ActivationMoments:
    """Use the closed form, with a tanh approximation of Φ: error 0.0002, ten times as fast."""
    inverse_sd = 1 / np.sqrt(variance + 1e-24)
    z = mean * inverse_sd
    z_squared = np.square(z.clip(-8, 8, out=z))
    z *= 0.0356774 * z_squared + 0.7978846
    slope = np.tanh(z, out=z)
    slope *= 0.5
    slope += 0.5
    z_squared *= -0.5
    curvature = np.exp(z_squared, out=z_squared)
    # At zero variance, omit the delta function at the origin.
    curvature *= np.where(variance > 0, inverse_sd, 0) * (2 * math.pi) ** -0.5
    return ActivationMoments(mean * slope + variance * curvature, slope, curvature)


def _compute_tanh_moments(mean: Array, variance: Array) -> ActivationMoments:
    """Use the probit approximation: averaging a sigmoid rescales its argument (MacKay 1992)."""
    scale = 1 / np.sqrt(1 + 4 * PROBIT_SCALE * variance)
    output_mean = np.tanh(scale * mean)
    slope = 1 - np.square(output_mean)
    slope *= scale
    return ActivationMoments(output_mean, slope, -2 * scale * output_mean * slope)


def _compute_silu_moments(mean: Array, variance: Array) -> ActivationMoments:
    """Reduce SiLU to the moments of tanh.

    With u = x/2, SiLU is u + u tanh u. By Stein's lemma, E[u tanh u] = E u · E tanh u +
    var u · E tanh′ u.
    """
    u_mean, u_variance = mean * 0.5, variance * 0.25
    scale = 1 / np.sqrt(1 + PROBIT_SCALE * variance)
    tanh_mean = np.tanh(scale * u_mean)
    tanh_slope = 1 - np.square(tanh_mean)
    tanh_slope *= scale
    # Every higher derivative of tanh is a multiple of `tanh_slope`, which is factored out.
    curvature_ratio = -2 * scale * tanh_mean
    slope_coefficient = u_mean + u_variance * curvature_ratio
    gate = 1 + tanh_mean
    u_curvature = (
        2 + slope_coefficient * curvature_ratio - 2 * scale * u_variance * tanh_slope
    ) * tanh_slope
    return ActivationMoments(
        mean=u_mean * gate + u_variance * tanh_slope,
        slope=(gate + tanh_slope * slope_coefficient) * 0.5,
        curvature=u_curvature * 0.25,
    )


def _evaluate_silu(x: Array) -> Array:
    x *= 0.5
    gate = np.tanh(x)
    gate += 1
    x *= gate
    return x


ACTIVATIONS = {
    "relu": Activation(lambda x: np.maximum(x, 0, out=x), _compute_relu_moments),
    "silu": Activation(_evaluate_silu, _compute_silu_moments),
    "tanh": Activation(lambda x: np.tanh(x, out=x), _compute_tanh_moments),
}
