"""Predictions of a Gaussian process's smooth component, from its covariance with fixed points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from secondguess.core.arrays import Floats
from secondguess.core.progress import track_progress
from secondguess.gp.kernel import MaternKernel

CHUNK_SIZE = 2**19  # rows × points


@dataclass(frozen=True)
class Posterior:
    """The exact posterior if `points` are the observed inputs, or else a sparse approximation.

    With k the covariance of an input with `points`, the mean is kᵀ`coefficients`. The variance is
    the prior's, minus |L⁻¹k|², plus |M⁻¹L⁻¹k|² in the sparse case.
    """

    kernel: MaternKernel
    points: Floats
    """(point, feature)."""
    coefficients: Floats
    """(point,)."""
    factor: Floats
    """L, the lower Cholesky factor of the prior covariance at `points`."""
    precision_factor: Floats | None = None
    """M, that of the posterior precision of the whitened values at inducing `points`."""

    def predict_mean(self, x: Floats) -> Floats:
        """Return the mean at each row of the (row, feature) array `x`."""
        return np.hstack([chunk @ self.coefficients for chunk in self._iter_cross_covariances(x)])

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance at each row of `x`."""
        means, variances = [], []
        for chunk in self._iter_cross_covariances(x):
            means.append(chunk @ self.coefficients)
            terms = (sign * np.vecdot(rows, rows) for sign, rows in self._iter_whitened(chunk))
            variances.append(self.kernel.signal_variance + sum(terms))
        return np.hstack(means), self.kernel.clip_variance(np.hstack(variances))

    def predict_covariance(self, x: Floats) -> Floats:
        """Return the (row, row) covariance at the rows of `x`."""
        covariance = self.kernel.compute_covariance(x, x)
        for sign, rows in self._iter_whitened(self.kernel.compute_covariance(x, self.points)):
            covariance += sign * (rows @ rows.T)
        np.fill_diagonal(covariance, self.kernel.clip_variance(covariance.diagonal()))
        return covariance

    def _iter_cross_covariances(self, x: Floats) -> Iterator[Floats]:
        """Yield the (row, point) covariance of each chunk of `x`."""
        chunks = np.array_split(x, 1 + len(x) * len(self.points) // CHUNK_SIZE)
        for chunk in track_progress("predicting with the Gaussian process", chunks):
            yield self.kernel.compute_covariance(chunk, self.points)

    def _iter_whitened(self, cross_covariance: Floats) -> Iterator[tuple[int, Floats]]:
        """Yield the sign and the (row, point) factor of each term, overwriting the one before."""
        columns = cross_covariance.T
        for sign, factor in ((-1, self.factor), (1, self.precision_factor)):
            if factor is not None:
                columns = blas.dtrsm(1, factor, columns, lower=True, overwrite_b=True)
                yield sign, columns.T
