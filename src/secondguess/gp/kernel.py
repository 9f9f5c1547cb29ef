"""The Matérn covariance function, evaluated in blocks that stay in the cache."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from secondguess.core.arrays import Floats, Indices

JITTER = 1e-11  # relative to the signal variance; enough to factorise any of these matrices
BLOCK_SIZE = 2**14  # matrix elements


@dataclass(frozen=True)
class MaternKernel:
    """A Matérn 5/2 kernel with one length scale per feature, plus two random effects.

    The random effects, one per condition and one per group, model variation that no feature
    explains. The Matérn term alone is called the smooth component.
    """

    log_parameters: Floats
    """Logarithms of the length scales, then of the signal, condition and group variances."""

    @classmethod
    def from_defaults(cls, feature_count: int, relative_length_scale: float = 1.0) -> Self:
        """Return an unfitted kernel with length scales `relative_length_scale` · √feature_count."""
        length_scale = relative_length_scale * np.sqrt(feature_count)
        return cls(np.log([*[length_scale] * feature_count, 1.0, 0.01, 0.01]))

    @property
    def length_scales(self) -> Floats:
        return np.exp(self.log_parameters[:-3])

    @property
    def signal_variance(self) -> float:
        return np.exp(self.log_parameters[-3])

    @property
    def effect_variances(self) -> Floats:
        """The variances of the condition effect and of the group effect."""
        return np.exp(self.log_parameters[-2:])

    def compute_covariance(self, x: Floats, other_x: Floats) -> Floats:
        """Return the smooth component's covariance between two (row, feature) arrays."""
        z, other_z = self.scale_features(x), self.scale_features(other_x)
        covariance = np.empty((len(x), len(other_x)))
        for rows in _split_rows(*covariance.shape):
            covariance[rows], _ = self._evaluate_matern(cdist(z[rows], other_z))
        return covariance

    def compute_observation_covariance(
        self, x: Floats, noise_variance: Floats, group: Indices, out: Floats | None = None
    ) -> Floats:
        """Return the covariance of observations at `x`, including random effects and noise.

        Only the lower triangle is computed. The array is in Fortran order, as LAPACK requires.

        Args:
            x: (condition, feature) inputs.
            noise_variance: (condition,) variance of each observation.
            group: (condition,) group labels.
            out: A (condition, condition, 2) array in Fortran order. It receives the result, and −6
                times the smooth component's derivative in the squared distance of `scale_features`.
        """
        z, (condition_variance, group_variance) = self.scale_features(x), self.effect_variances
        covariance = np.zeros((len(x), len(x)), order="F") if out is None else out[..., 0]
        for columns in _split_rows(len(x), len(x)):
            rows = slice(columns.start, None)
            block, derivative = self._evaluate_matern(cdist(z[columns], z[rows]))
            np.add(block, group_variance, out=block, where=group[columns, None] == group[rows])
            covariance[rows, columns] = block.T
            if out is not None:
                out[rows, columns, 1] = derivative.T
        diagonal = noise_variance + condition_variance + JITTER * self.signal_variance
        covariance[np.diag_indices_from(covariance)] += diagonal
        return covariance

    def clip_variance(self, variance: Floats) -> Floats:
        """Raise a posterior `variance` to the level of its rounding error, if it is below that."""
        return np.maximum(variance, JITTER * self.signal_variance)

    def scale_features(self, x: Floats) -> Floats:
        """Return `x` in units in which the correlation at distance r is (1 + r + r²/3) exp(−r)."""
        return x / (self.length_scales / np.sqrt(5))

    def _evaluate_matern(self, distance: Floats) -> tuple[Floats, Floats]:
        """Return the covariance, which overwrites `distance`, and its terms of degree 0 and 1."""
        decay = self.log_parameters[-3] - distance
        np.exp(decay, out=decay)
        linear_term = distance * decay
        distance *= linear_term
        distance *= 1 / 3
        linear_term += decay
        distance += linear_term
        return distance, linear_term


def _split_rows(row_count: int, column_count: int) -> list[slice]:
    """Return slices of rows that have about `BLOCK_SIZE` elements each."""
    step = 1 + BLOCK_SIZE // (column_count + 1)
    return [slice(start, start + step) for start in range(0, row_count, step)]
