"""The increasing transforms of a target, and the moments of a back-transformed normal variable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import boxcox, expit, factorial, logit

from secondguess.core.arrays import Floats
from secondguess.densities.kernels import NORMAL

NODE_COUNT = 32  # a lognormal's variances are then accurate to 1e-3, up to a latent sd of 3
POWER_CODE = 6
MAX_EXPONENT = 300.0  # so that the square of an exponential is finite


class VarianceDecomposition(NamedTuple):
    """The law of total variance for Y, given a component U of its latent value."""

    mean: Floats
    between: Floats
    """Var E[Y | U]."""
    within: Floats
    """E Var[Y | U]."""


@dataclass(frozen=True)
class Transform:
    """An increasing map from a target's values y to latent values z."""

    code: int
    """Identifies it in the variable `support_transform` of stored predictions."""
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_derivative: Callable[[Floats], Floats]
    """log dz/dy, as a function of y."""
    domain_description: str = "finite values"
    lower: float | None = None
    upper: float | None = None
    """The ends of the domain; None is infinite. An end is excluded if `forward` is infinite."""

    def decompose_variance(
        self, mean: Floats, outer_variance: Floats, inner_variance: Floats
    ) -> VarianceDecomposition:
        """Return the moments of Y = inverse(`mean` + U + V), by Gauss–Hermite quadrature.

        U ~ N(0, `outer_variance`) and V ~ N(0, `inner_variance`) are independent, and all arrays
        are (row,). Let cₖ be the coefficients of Y in the orthonormal Hermite polynomials of U + V,
        and ρ = Var U / Var(U + V). By Mehler's formula Var E[Y | U] = Σ cₖ² ρᵏ over k ≥ 1, so one
        quadrature in one dimension suffices.
        """
        nodes, projection = _build_hermite_projection()
        variance = (outer_variance + inner_variance)[:, None]
        values = self.inverse(mean[:, None] + np.sqrt(variance) * nodes)
        centre = values[:, [NODE_COUNT // 2]]  # subtracted, so that a constant has no variance
        coefficients = (values - centre) @ projection
        with np.errstate(divide="ignore"):
            log_ratio = np.log1p(-inner_variance[:, None] / np.where(variance > 0, variance, 1))
        squares, exponents = coefficients[:, 1:] ** 2, log_ratio * np.arange(1, NODE_COUNT)
        return VarianceDecomposition(
            mean=centre[:, 0] + coefficients[:, 0],
            between=np.vecdot(squares, np.exp(exponents)),
            within=np.vecdot(squares, -np.expm1(exponents)),
        )

    def compute_moments(self, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of Y, from a latent quadrature rule on the last axis."""
        values = self.inverse(points)
        mean = np.vecdot(weights, values)
        return mean, np.vecdot(weights, (values - mean[..., None]) ** 2)


TRANSFORMS = {
    "log": Transform(
        1,
        np.log,
        lambda z: np.exp(_clip_exponent(z)),
        lambda y: -np.log(y),
        "values above 0 (log1p, sqrt and asinh accept 0)",
        lower=0.0,
    ),
    "log1p": Transform(
        2,
        np.log1p,
        lambda z: np.expm1(_clip_exponent(z)),
        lambda y: -np.log1p(y),
        "values of 0 or more",
        lower=0.0,
    ),
    "asinh": Transform(
        3, np.arcsinh, lambda z: np.sinh(_clip_exponent(z)), lambda y: -np.log(np.hypot(1, y))
    ),
    "sqrt": Transform(
        4, np.sqrt, np.square, lambda y: -np.log(4 * y) / 2, "values of 0 or more", lower=0.0
    ),
    "logit": Transform(
        5,
        logit,
        expit,
        lambda y: -np.log(y * (1 - y)),
        "values above 0 and below 1 (bounds=0,1 accepts both ends)",
        lower=0.0,
        upper=1.0,
    ),
}


def build_power_transform(power: Floats | float, offset: Floats | float) -> Transform:
    """Return the Box–Cox transform z = (rᵖ − 1)/p, or log r at p = 0, of r = (y + `offset`)/s.

    `power` is p, from 0 to 1. The scale s is `offset`, so that z is unitless, or 1 if that is 0.
    The inverse is censored at y = 0. Array arguments broadcast against y and z.
    """
    scale = np.where(np.greater(offset, 0), offset, 1.0)
    is_log, log_scale = np.equal(power, 0), np.log(scale)
    divisor = np.where(is_log, 1.0, power)

    def invert(z: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            log_ratio = np.where(is_log, z, np.log1p(np.maximum(divisor * z, -1)) / divisor)
        return np.maximum(np.exp(np.minimum(log_ratio + log_scale, MAX_EXPONENT)) - offset, 0)

    return Transform(
        POWER_CODE,
        lambda y: boxcox((y + offset) / scale, power),
        invert,
        lambda y: (power - 1) * np.log((y + offset) / scale) - log_scale,
        "values of 0 or more, and above 0 if it selects a logarithm without an offset",
        lower=0.0,
    )


def _clip_exponent(z: Floats) -> Floats:
    return np.clip(z, -MAX_EXPONENT, MAX_EXPONENT)


@cache
def _build_hermite_projection() -> tuple[Floats, Floats]:
    """Return the nodes, and the matrix (node, degree) from values at them to coefficients."""
    nodes, weights = NORMAL.quadrature(NODE_COUNT)
    norms = np.sqrt(factorial(np.arange(NODE_COUNT)))
    return nodes, weights[:, None] * hermevander(nodes, NODE_COUNT - 1) / norms
