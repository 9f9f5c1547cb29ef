"""The Hermite functions ψₖ(z) = hₖ(z) exp(−z²/2), which are orthonormal on the real line.

`terms` is the number of basis functions, starting from ψ₀. An array of coefficients, with k on its
last axis, represents the series Σ cₖψₖ.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import binom, roots_hermite

from secondguess.core.arrays import Floats


class TruncatedBasis(NamedTuple):
    """A truncated SVD: `(left * singular) @ right` approximates `functions(z, terms)`."""

    left: Floats
    """(point, rank) left singular vectors."""
    singular: Floats
    """(rank,) singular values, in descending order."""
    right: Floats
    """(rank, term) right singular vectors."""


def functions(z: ArrayLike, terms: int) -> Floats:
    """Return ψₖ(z) for k below `terms`, with k on a new last axis."""
    z = np.asarray(z, float)
    return np.stack(list(_iter_basis(z, terms, np.exp(-(z**2) / 2))), axis=-1)


def truncated(z: ArrayLike, terms: int, tolerance: float = 1e-12) -> TruncatedBasis:
    """Return the truncated singular value decomposition of `functions(z, terms)`.

    The rank is low on a short interval. If it is full, the points may need rescaling.

    Args:
        z: One-dimensional evaluation points.
        terms: The number of basis functions.
        tolerance: Singular values below this fraction of the largest are dropped.
    """
    left, singular, right = np.linalg.svd(functions(z, terms), full_matrices=False)
    is_retained = singular > tolerance * singular[0]
    return TruncatedBasis(left[:, is_retained], singular[is_retained], right[is_retained])


def integrals(terms: int) -> Floats:
    """Return ∫ψₖ over the real line: √(2√π · C(k, k/2) / 2ᵏ) for even k, and 0 for odd k."""
    k = np.arange(terms)
    return np.where(k % 2, 0, np.sqrt(2 * np.sqrt(np.pi) * binom(k, k // 2) * 0.5**k))


def derivative_matrix(terms: int) -> Floats:
    """Return the (terms, terms) matrix that differentiates a series; its last cₖ must be 0."""
    lowering = _build_lowering_matrix(terms)
    return lowering - lowering.T


def build_position_matrix(terms: int) -> Floats:
    """Return the (terms, terms) matrix that multiplies a series by z; its last cₖ must be 0."""
    lowering = _build_lowering_matrix(terms)
    return lowering + lowering.T


def evaluate_series(coefficients: Floats, z: Floats, with_envelope: bool = True) -> Floats:
    """Return Σ cₖψₖ(z), or the polynomial Σ cₖhₖ(z) if `with_envelope` is false.

    The leading axes of `coefficients` broadcast against `z`.
    """
    envelope = np.exp(-(z**2) / 2) if with_envelope else np.ones_like(z)
    basis = _iter_basis(z, coefficients.shape[-1], envelope)
    return np.asarray(sum(coefficients[..., k] * values for k, values in enumerate(basis)))


def integrate_series(coefficients: Floats) -> tuple[Floats, Floats]:
    """Return the antiderivative of the series with these `coefficients`.

    Returns:
        The total integral t and the coefficients r for which the integral from −∞ to z is
        t · Φ(z) + Σ rₖψₖ(z), where Φ is the standard normal CDF.
    """
    terms = coefficients.shape[-1]
    return coefficients @ integrals(terms), coefficients @ _build_antiderivative_matrix(terms)


@cache
def compute_quadrature(node_count: int) -> tuple[Floats, Floats]:
    """Return Gauss–Hermite nodes and weights for ∫f over the real line.

    The rule is exact if f is exp(−z²) times a polynomial of degree below 2 · `node_count`.
    """
    nodes, _ = roots_hermite(node_count)
    return nodes, 1 / (functions(nodes, node_count) ** 2).sum(axis=-1)


def _iter_basis(z: Floats, terms: int, envelope: Floats) -> Iterator[Floats]:
    """Yield `envelope` · hₖ(z) for each k, by the three-term recurrence."""
    previous, current = np.zeros_like(z), envelope * np.pi**-0.25
    for k in range(terms):
        yield current
        following = np.sqrt(2 / (k + 1)) * z * current - np.sqrt(k / (k + 1)) * previous
        previous, current = current, following


def _build_lowering_matrix(terms: int) -> Floats:
    return np.diag(np.sqrt(np.arange(1, terms) / 2), 1)


@cache
def _build_antiderivative_matrix(terms: int) -> Floats:
    """Return the matrix whose row k is r for ψₖ, from ψₖ′ = √(k/2) ψₖ₋₁ − √((k + 1)/2) ψₖ₊₁."""
    matrix = np.zeros((terms, terms))
    for k in range(1, terms):
        matrix[k] = np.sqrt((k - 1) / k) * matrix[k - 2]
        matrix[k, k - 1] -= np.sqrt(2 / k)
    return matrix
