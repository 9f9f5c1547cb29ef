"""Location-scale mixtures, the type of every predictive distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp

from secondguess.core.arrays import Floats, Indices
from secondguess.core.errors import UserError
from secondguess.densities.kernels import NORMAL, Kernel, SquaredHermite

ARCSINH_GRID = np.linspace(-7, 7, 141)  # integration nodes, as arcsinh((y − mean)/sd)
CHUNK_ROW_COUNT = 256


@dataclass(frozen=True)
class Mixture:
    """A mixture of shifted and scaled copies of `kernel`, or an array of such mixtures.

    Components are on the last axis of `weight`, `location` and `scale`. The leading axes are the
    batch shape, against which arguments broadcast as they do in SciPy's distributions.
    """

    weight: Floats
    location: Floats
    scale: Floats
    kernel: Kernel = NORMAL

    @cached_property
    def mean(self) -> Floats:
        return self.moment(1)

    @cached_property
    def sd(self) -> Floats:
        """The standard deviation."""
        return np.sqrt(self.moment(2, about=self.mean))

    def log_density(self, y: ArrayLike) -> Floats:
        """Return the logarithm of the probability density at `y`."""
        log_densities = self.kernel.log_density(self._compute_z_scores(y)) - np.log(self.scale)
        return logsumexp(log_densities, axis=-1, b=self.weight)

    def density(self, y: ArrayLike) -> Floats:
        """Return the probability density at `y`."""
        return np.exp(self.log_density(y))

    def derivative(self, y: ArrayLike, order: int = 1) -> Floats:
        """Return the density's derivative of this `order` at `y`.

        Raises:
            UserError: If this is not a Hermite density.
        """
        if not isinstance(self.kernel, SquaredHermite):
            raise UserError(
                f"derivative requires a Hermite density, got a {type(self.kernel).__name__} kernel"
            )
        derivatives = self.kernel.derivative(self._compute_z_scores(y), order)
        return self._average_components(derivatives / self.scale ** (order + 1))

    def cdf(self, y: ArrayLike) -> Floats:
        """Return P(Y ≤ y)."""
        return self._average_components(self.kernel.cdf(self._compute_z_scores(y))).clip(0, 1)

    def quantile(self, level: ArrayLike) -> Floats:
        """Return the value at which the CDF equals `level`.

        Raises:
            UserError: If any `level` is not strictly between 0 and 1.
        """
        level = np.asarray(level, float)
        if not (is_valid := (level > 0) & (level < 1)).all():
            raise UserError(
                f"a quantile's level must be above 0 and below 1, got {level[~is_valid][0]:g}"
            )
        rows = np.arange(self.mean.size).reshape(self.mean.shape)

        def compute_cdf_error(z: Floats, row: Floats, target_level: Floats) -> Floats:
            return self._flat_standardised.take(row.astype(np.intp)).cdf(z) - target_level

        bracket = -np.sqrt((1 - level) / level), np.sqrt(level / (1 - level))  # Cantelli's bounds
        root = find_root(
            compute_cdf_error, bracket, args=(rows, level), tolerances={"xatol": 1e-12}
        )
        return self.mean + self.sd * root.x

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Return `count` draws from each distribution, on a new first axis."""
        levels = np.random.default_rng(seed).uniform(1e-15, 1 - 1e-15, (count, *self.mean.shape))
        return self.quantile(levels)

    def moment(self, order: int, about: ArrayLike = 0.0) -> Floats:
        """Return E (Y − about)^order in closed form, or NaN where it does not exist."""
        offset = self.location - np.expand_dims(about, -1)
        return self._average_components(
            sum(
                math.comb(order, k) * offset ** (order - k) * self.scale**k * self.kernel.moment(k)
                for k in range(order + 1)
            )
        )

    def mean_distance(self, y: ArrayLike) -> Floats:
        """Return E |Y − y|."""
        integrated_cdfs = self.scale * self.kernel.integrate_cdf(self._compute_z_scores(y))
        return 2 * self._average_components(integrated_cdfs) + self.mean - np.asarray(y, float)

    def half_gini(self) -> Floats:
        """Return half of Gini's mean difference: ½ E |Y − Y′| = ∫ F (1 − F).

        The CRPS at y is `mean_distance(y)` minus this.
        """
        z, jacobian = np.sinh(ARCSINH_GRID), np.cosh(ARCSINH_GRID)
        integrals = np.empty(self.mean.size)
        for start in range(0, len(integrals), CHUNK_ROW_COUNT):
            rows = slice(start, start + CHUNK_ROW_COUNT)
            cdf = self._flat_standardised.take(rows).cdf(z[:, None])
            integrals[rows] = np.trapezoid((cdf * (1 - cdf)).T * jacobian, ARCSINH_GRID)
        return self.sd * integrals.reshape(self.mean.shape)

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """Return points and weights for expectations, on a new last axis.

        The rule concatenates `kernel.quadrature(nodes)` of every component.
        """
        points, weights = self.kernel.quadrature(nodes)
        points = self.location[..., None] + self.scale[..., None] * points
        weights = np.broadcast_to(self.weight[..., None] * weights, points.shape)
        return points.reshape(*self.mean.shape, -1), weights.reshape(*self.mean.shape, -1)

    def affine(self, offset: ArrayLike, factor: ArrayLike) -> Self:
        """Return the distribution of `offset` + `factor` · Y, for a positive `factor`."""
        offset, factor = np.expand_dims(offset, -1), np.expand_dims(factor, -1)
        return replace(self, location=offset + factor * self.location, scale=factor * self.scale)

    def standardised(self) -> Self:
        """Return the distribution of (Y − mean)/sd."""
        return self.affine(-self.mean, 1).affine(0, 1 / self.sd)

    def pooled(self) -> Self:
        """Reduce a (member, row) batch to each row's equally weighted mixture of its members."""
        concatenated = self._map_arrays(lambda array: np.concatenate(list(array), axis=1))
        return replace(concatenated, weight=concatenated.weight / len(self.weight))

    def take(self, rows: Indices | slice | tuple[int, ...]) -> Self:
        """Return the distributions at the index `rows` of the batch axes."""
        return self._map_arrays(lambda array: array[rows])

    @cached_property
    def _flat_standardised(self) -> Self:
        """The standardised distributions, with the batch axes flattened into one."""
        batch_ndim = self.mean.ndim
        return self.standardised()._map_arrays(
            lambda array: array.reshape(-1, *array.shape[batch_ndim:])
        )

    def _map_arrays(self, transform: Callable[[Floats], Floats]) -> Self:
        """Apply `transform` to the weights, locations, scales and any kernel parameters."""
        kernel = self.kernel
        if kernel.parameters.shape[-1]:
            kernel = replace(kernel, parameters=transform(kernel.parameters))
        weight, location, scale = map(transform, (self.weight, self.location, self.scale))
        return type(self)(weight, location, scale, kernel)

    def _compute_z_scores(self, y: ArrayLike) -> Floats:
        return (np.expand_dims(y, -1) - self.location) / self.scale

    def _average_components(self, component_values: Any) -> Floats:
        return (self.weight * component_values).sum(axis=-1)
