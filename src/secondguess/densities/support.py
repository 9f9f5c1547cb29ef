"""The support of a predictive distribution, and the variables of a prediction that store it.

A method predicts an unbounded *latent* distribution. A measurement is a latent value that is
back-transformed, if the target has a transform, and then censored at the bounds: the probability
beyond a bound lies exactly on it.

Without a transform, the latent mean and variance are `mean` and `aleatoric + epistemic`. With one,
they are `latent_mean` and `latent_var`. The `shape_*` variables give the latent shape.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.densities.mixture import Mixture
from secondguess.densities.transforms import TRANSFORMS, Transform, build_power_transform

SUPPORT_VARIABLES = (
    "support_lower",
    "support_upper",
    "support_transform",
    "support_power",
    "support_offset",
)
LATENT_VARIABLES = ("latent_mean", "latent_var")
MOMENT_NODE_COUNT = 128  # censoring is not smooth, so quadrature converges slowly


@dataclass(frozen=True)
class Support:
    """The bounds and the transform of each distribution in a batch."""

    lower: Floats
    upper: Floats
    """The bounds, in the target's units. They may be infinite."""
    transform_code: Floats
    """A `Transform.code`, or 0 for none."""
    power: Floats
    offset: Floats
    """The parameters of a power transform, where there is one."""

    @classmethod
    def from_variables(cls, variables: Mapping[Any, Any]) -> Self | None:
        """Read the `SUPPORT_VARIABLES`; None if there are none. An absent or NaN one is unset."""
        if not any(name in variables for name in SUPPORT_VARIABLES):
            return None

        def read_variable(name: str, default: float) -> Floats:
            values = np.broadcast_to(variables.get(name, np.nan), np.shape(variables["mean"]))
            return np.where(np.isnan(values), default, values)

        return cls(
            read_variable("support_lower", -np.inf),
            read_variable("support_upper", np.inf),
            read_variable("support_transform", 0),
            read_variable("support_power", 1),
            read_variable("support_offset", 0),
        )

    @property
    def has_transform(self) -> bool:
        """Whether any distribution of the batch has a transform."""
        return bool(self.transform_code.any())

    def take(self, rows: Indices | slice | tuple[int, ...]) -> Self:
        """Return the supports at the index `rows` of the batch axes."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def contains(self, y: ArrayLike) -> Mask:
        """Return whether `y` is within the bounds, or on one."""
        y = np.asarray(y, float)
        return ~((y < self.lower) | (y > self.upper))

    def from_latent(self, latent: Floats) -> Floats:
        """Return the measurement that each `latent` value gives."""
        y = self._apply_transforms(lambda transform: transform.inverse, latent, latent)
        is_censored = [latent <= self.to_latent(self.lower), latent >= self.to_latent(self.upper)]
        return np.select(is_censored, [self.lower, self.upper], np.clip(y, self.lower, self.upper))

    def to_latent(self, y: ArrayLike) -> Floats:
        """Return the transform of `y`, which is infinite outside the transform's domain."""
        y = np.asarray(y, float)
        latent = self._apply_transforms(lambda transform: transform.forward, y, y)
        return np.where(np.isnan(latent), np.sign(y) * np.where(y == 0, 1, np.inf), latent)

    def compute_log_jacobian(self, y: ArrayLike) -> Floats:
        """Return the logarithm of the transform's derivative at `y`; 0 where it is undefined."""
        y = np.asarray(y, float)
        values = self._apply_transforms(lambda transform: transform.log_derivative, y, 0.0)
        return np.where(np.isfinite(values), values, 0.0)

    def _apply_transforms(
        self,
        get_function: Callable[[Transform], Callable[[Floats], Floats]],
        values: Floats,
        default: Floats | float,
    ) -> Floats:
        """Apply a function of each transform to `values`; `default` where there is no transform."""
        result = np.asarray(default)
        for transform in (*TRANSFORMS.values(), build_power_transform(self.power, self.offset)):
            if (mask := self.transform_code == transform.code).any():
                with np.errstate(divide="ignore", invalid="ignore"):
                    result = np.where(mask, get_function(transform)(values), result)
        return result


def get_latent_values(variables: Mapping[Any, Any], name: str, default: Floats) -> Floats:
    """Return the latent variable `name`, or `default` where it is absent or NaN."""
    values = np.asarray(variables.get(name, np.nan))
    return np.where(np.isnan(values), default, values)


@dataclass(frozen=True)
class CensoredDistribution:
    """A batch of `latent` distributions, each back-transformed and censored by `support`.

    Arguments broadcast against the batch shape, as those of `Mixture` do.
    """

    latent: Mixture
    support: Support

    @cached_property
    def mean(self) -> Floats:
        return self.moment(1)

    @cached_property
    def sd(self) -> Floats:
        """The standard deviation."""
        return np.sqrt(self.moment(2, about=self.mean))

    def log_density(self, y: ArrayLike) -> Floats:
        """Return the logarithm of the density at `y`, without the point masses on the bounds."""
        latent = self.support.to_latent(y)
        is_valid = self.support.contains(y) & ~np.isinf(latent)
        log_density = self.latent.log_density(np.where(is_valid, latent, 0.0))
        return np.where(is_valid, log_density + self.support.compute_log_jacobian(y), -np.inf)

    def density(self, y: ArrayLike) -> Floats:
        """Return the probability density at `y`, without the point masses on the bounds."""
        return np.exp(self.log_density(y))

    def derivative(self, y: ArrayLike, order: int = 1) -> Floats:
        """Return the derivative of this `order` of a Hermite density at `y`."""
        if self.support.has_transform:
            raise UserError("derivative is not available for a target with a `transform`")
        return np.where(self.support.contains(y), self.latent.derivative(y, order), 0.0)

    def cdf(self, y: ArrayLike) -> Floats:
        """Return P(Y ≤ y)."""
        y = np.asarray(y, float)
        latent = self.support.to_latent(y)
        is_zero = (y < self.support.lower) | np.isneginf(latent)
        is_one = y >= self.support.upper
        levels = self.latent.cdf(np.where(is_zero | is_one, 0.0, latent))
        return np.select([is_zero, is_one], [0.0, 1.0], levels)

    def quantile(self, level: ArrayLike) -> Floats:
        """Return the least value at which the CDF reaches `level`, strictly between 0 and 1."""
        return self.support.from_latent(self.latent.quantile(level))

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Floats:
        """Return `count` draws from each distribution, on a new first axis."""
        return self.support.from_latent(self.latent.sample(count, seed))

    def moment(self, order: int, about: ArrayLike = 0.0) -> Floats:
        """Return E (Y − about)^order, by quadrature."""
        points, weights = self.quadrature(MOMENT_NODE_COUNT)
        return (weights * (points - np.expand_dims(about, -1)) ** order).sum(axis=-1)

    def quadrature(self, nodes: int) -> tuple[Floats, Floats]:
        """Return points and weights for expectations, on a new last axis."""
        points, weights = self.latent.quadrature(nodes)
        return np.moveaxis(self.support.from_latent(np.moveaxis(points, -1, 0)), 0, -1), weights

    def take(self, rows: Indices | slice | tuple[int, ...]) -> Self:
        """Return the distributions at the index `rows` of the batch axes."""
        return type(self)(self.latent.take(rows), self.support.take(rows))
