"""The families of a mixture's components, at location 0 and scale 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from secondguess.core.arrays import Floats
from secondguess.densities import hermite

DENSITY_EPSILON = 1e-12  # added to a squared polynomial, so that its logarithm is finite at a root
MAX_NORMAL_SCORE = 7  # the probability beyond it is 1e-12


@dataclass(frozen=True)
class Kernel(ABC):
    """The distribution of a standardised component Z. Methods are named as in `Mixture`."""

    parameters: Floats
    """Shape parameters, on the last axis. The leading axes broadcast against z."""

    @abstractmethod
    def log_density(self, z: Floats) -> Floats:
        """Return the logarithm of the density at `z`."""

    @abstractmethod
    def cdf(self, z: Floats) -> Floats:
        """Return P(Z ≤ z)."""

    @abstractmethod
    def integrate_cdf(self, z: Floats) -> Floats:
        """Return the integral of the CDF from −∞ to `z`, which is E max(z − Z, 0)."""

    @abstractmethod
    def moment(self, order: int) -> Floats | float:
        """Return the raw moment of this `order`, or NaN where it does not exist."""

    @abstractmethod
    def quadrature(self, node_count: int) -> tuple[Floats, Floats]:
        """Return nodes and weights for expectations, on a new last axis.

        The rule is as accurate as a Gauss–Hermite rule of `node_count` nodes is for a Gaussian.
        """


class Normal(Kernel):
    """The standard normal distribution, which has no parameters."""

    def log_density(self, z: Floats) -> Floats:
        return -(z**2 + np.log(2 * np.pi)) / 2

    def cdf(self, z: Floats) -> Floats:
        return special.ndtr(z)

    def integrate_cdf(self, z: Floats) -> Floats:
        return z * self.cdf(z) + np.exp(self.log_density(z))

    def moment(self, order: int) -> float:
        return 0 if order % 2 else math.prod(range(1, order, 2))

    def quadrature(self, node_count: int) -> tuple[Floats, Floats]:
        nodes, weights = np.polynomial.hermite_e.hermegauss(node_count)
        return nodes, weights / weights.sum()


NORMAL = Normal(np.empty(0))


class Student(Kernel):
    """Student's t distribution. Its one parameter is the degrees of freedom, ν > 2."""

    @property
    def degrees_of_freedom(self) -> Floats:
        return self.parameters[..., 0]

    def log_density(self, z: Floats) -> Floats:
        nu = self.degrees_of_freedom
        return -(nu + 1) / 2 * np.log1p(z**2 / nu) - np.log(nu) / 2 - special.betaln(0.5, nu / 2)

    def cdf(self, z: Floats) -> Floats:
        return special.stdtr(self.degrees_of_freedom, z)

    def integrate_cdf(self, z: Floats) -> Floats:
        nu = self.degrees_of_freedom
        return z * self.cdf(z) + (nu + z**2) / (nu - 1) * np.exp(self.log_density(z))

    def moment(self, order: int) -> Floats:
        nu = np.where(self.degrees_of_freedom > order, self.degrees_of_freedom, np.nan)
        ratio_to_normal = math.prod(nu / (nu - k) for k in range(2, order + 1, 2))
        return NORMAL.moment(order) * ratio_to_normal + 0 * nu  # keeps ν's shape and NaNs

    def quadrature(self, node_count: int) -> tuple[Floats, Floats]:
        """Return the Gauss–Hermite rule, with each node mapped to the same quantile of t."""
        nodes, weights = NORMAL.quadrature(node_count)
        tail_probabilities = special.ndtr(-np.minimum(np.abs(nodes), MAX_NORMAL_SCORE))
        return -np.sign(nodes) * special.stdtrit(self.parameters, tail_probabilities), weights


class SquaredHermite(Kernel):
    """The density (Σ aₖψₖ(z))² + (Σ bₖψₖ(z))². The parameters are a, then b; ‖a‖² + ‖b‖² = 1."""

    @property
    def coefficients(self) -> Floats:
        """The parameters as (…, 2, term): one row for a and one for b."""
        return self.parameters.reshape(*self.parameters.shape[:-1], 2, self.term_count)

    @property
    def term_count(self) -> int:
        return self.parameters.shape[-1] // 2

    def log_density(self, z: Floats) -> Floats:
        polynomials = hermite.evaluate_series(self.coefficients, z[..., None], with_envelope=False)
        a, b = np.moveaxis(polynomials, -1, 0)
        return 2 * np.log(np.hypot(np.hypot(a, b), DENSITY_EPSILON**0.5)) - z**2

    def cdf(self, z: Floats) -> Floats:
        t = 2**0.5 * z
        total, remainder = hermite.integrate_series(self._density_coefficients)
        return total * NORMAL.cdf(t) + hermite.evaluate_series(remainder, t)

    def integrate_cdf(self, z: Floats) -> Floats:
        t = 2**0.5 * z
        total, remainder = hermite.integrate_series(self._density_coefficients)
        second_total, second_remainder = hermite.integrate_series(remainder)
        return (
            total * NORMAL.integrate_cdf(t)
            + second_total * NORMAL.cdf(t)
            + hermite.evaluate_series(second_remainder, t)
        ) / 2**0.5

    def moment(self, order: int) -> Floats:
        terms = self.term_count
        power = np.linalg.matrix_power(hermite.build_position_matrix(terms + order), order)
        product = np.tensordot(self.coefficients, power[:terms, :terms], 1)
        return (product * self.coefficients).sum(axis=(-2, -1))

    def quadrature(self, node_count: int) -> tuple[Floats, Floats]:
        nodes, weights = hermite.compute_quadrature(node_count + self.term_count - 1)
        return nodes, weights * self._tabulate_density(nodes)

    def derivative(self, z: Floats, order: int) -> Floats:
        """Return the density's derivative of this `order` at `z`, by Leibniz's rule."""
        matrix = hermite.derivative_matrix(self.term_count + order)
        powers = (np.linalg.matrix_power(matrix, k)[:, : self.term_count] for k in range(order + 1))
        derivatives = [
            hermite.evaluate_series(self.coefficients @ power.T, z[..., None]) for power in powers
        ]
        products = [
            math.comb(order, k) * derivatives[k] * derivatives[order - k] for k in range(order + 1)
        ]
        return np.sum(products, axis=(0, -1))

    def _tabulate_density(self, nodes: Floats) -> Floats:
        """Return every distribution's density at all `nodes`, on a new last axis."""
        series = np.tensordot(self.coefficients, hermite.functions(nodes, self.term_count).T, 1)
        return (series**2).sum(axis=-2)

    @cached_property
    def _density_coefficients(self) -> Floats:
        """The density of √2 · Z, which is itself a Hermite series of 2 · term_count − 1 terms."""
        terms = 2 * self.term_count - 1
        nodes, weights = hermite.compute_quadrature(terms)
        weighted_density = weights * self._tabulate_density(nodes / 2**0.5) / 2**0.5
        return np.tensordot(weighted_density, hermite.functions(nodes, terms), 1)
