"""Families of distributions, on which `check_proper` tests a scoring rule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.densities.kernels import NORMAL

Quadrature = Callable[[Floats], tuple[Any, Floats]]
"""Maps a distribution's parameters to outcomes and their probabilities, of shape (outcome,)."""

Z_GRID = np.linspace(-8, 8, 801)  # quadrature nodes of continuous distributions, as normal scores
TAIL_PROBABILITY = 1e-14  # at which discrete distributions are truncated


@dataclass(frozen=True)
class Family:
    """A set of distributions, each identified by a vector of parameters.

    Attributes:
        build_quadrature: Lists all outcomes of a distribution, or approximates them.
        constrain: Maps any real vector of shape (direction,) to valid parameters.
        is_valid: Tests whether parameters lie in the interior of the family.
        directions: A basis of the tangent space, of shape (direction, parameter). Each row is about
            as long as the family's extent along it.
    """

    build_quadrature: Quadrature
    constrain: Callable[[Floats], Floats]
    is_valid: Callable[[Floats], bool]
    directions: Floats


def simplex(classes: int = 3) -> Family:
    """Return all distributions over 0, …, `classes` − 1. The parameters are the probabilities."""
    if classes < 2:
        raise UserError(f"a simplex needs at least 2 classes, got classes={classes}")
    tangents = linalg.null_space(np.ones((1, classes))).T
    return Family(
        build_quadrature=lambda q: (np.arange(classes), q),
        constrain=lambda unconstrained: special.softmax(unconstrained @ tangents),
        is_valid=lambda q: bool((q > 0).all() and abs(q.sum() - 1) < 1e-12),
        directions=tangents,
    )


def within(ranges: Mapping[str, tuple[float, float]], outcomes: Quadrature) -> Family:
    """Return a family whose parameters each lie in an open interval.

    Args:
        ranges: The (low, high) bounds of each parameter, in the order of the parameter vector.
        outcomes: Maps a parameter vector to the outcomes, in the form that the score takes, and to
            their probabilities, of shape (outcome,).

    Raises:
        UserError: If a range is infinite or empty.
    """
    low, high = np.array(list(ranges.values()), float).T
    if not (np.isfinite(high - low) & (low < high)).all():
        raise UserError(f"each parameter needs a finite range (low, high), got {dict(ranges)}")
    return Family(
        build_quadrature=outcomes,
        constrain=lambda unconstrained: low + (high - low) * special.expit(unconstrained),
        is_valid=lambda parameters: bool(((low < parameters) & (parameters < high)).all()),
        directions=np.diag(high - low),
    )


def parametric(distribution: Any, **ranges: tuple[float, float]) -> Family:
    """Return the family of a SciPy distribution, as in `parametric(stats.gamma, a=(1, 9))`.

    Args:
        distribution: A continuous or discrete distribution of `scipy.stats`.
        **ranges: The (low, high) bounds of each parameter, in the order of the parameter vector.
    """

    def build_quadrature(parameters: Floats) -> tuple[Floats, Floats]:
        frozen = distribution(**dict(zip(ranges, parameters, strict=True)))
        if hasattr(frozen, "pmf"):
            support = np.arange(frozen.ppf(TAIL_PROBABILITY), frozen.ppf(1 - TAIL_PROBABILITY) + 1)
            return support, frozen.pmf(support)
        weights = np.exp(NORMAL.log_density(Z_GRID))
        return frozen.ppf(special.ndtr(Z_GRID)), weights / weights.sum()

    return within(ranges, build_quadrature)


def gaussians() -> Family:
    """Return the Gaussian family, whose parameters are (mean, standard deviation)."""
    return parametric(stats.norm, loc=(-3, 3), scale=(0.3, 3))


def pairs() -> Family:
    """Return the family of two Gaussian repeats, whose outcomes have the shape (2, outcome).

    The parameters are (mean, aleatoric variance, epistemic variance).
    """
    nodes, weights = NORMAL.quadrature(24)
    midpoint_z, difference_z = np.reshape(np.meshgrid(nodes, nodes), (2, -1))

    def build_quadrature(parameters: Floats) -> tuple[Floats, Floats]:
        mean, aleatoric, epistemic = parameters
        midpoint = mean + np.sqrt(epistemic + aleatoric / 2) * midpoint_z
        half_difference = np.sqrt(aleatoric / 2) * difference_z
        repeats = np.stack([midpoint + half_difference, midpoint - half_difference])
        return repeats, np.outer(weights, weights).ravel()

    ranges = {"mean": (-3, 3), "aleatoric": (0.1, 4), "epistemic": (0.1, 4)}
    return within(ranges, build_quadrature)
