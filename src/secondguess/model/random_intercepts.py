"""The random-intercept model y = f(condition) + b(batch) + ε, with b ~ N(0, τ²) and ε ~ N(0, σ²).

f is unrestricted, so only differences between the repeats of a condition are used, and the inputs'
effect cannot be mistaken for an offset. Let Z map batches to measurements, M subtract condition
means, and ZᵀMZ have the eigenvalues λ and eigenvectors v. The contrasts u = vᵀZᵀMy/√λ are
independent, with variance σ²(1 + λγ) for γ = τ²/σ². All other contrasts have the variance σ².
Maximising their likelihood is restricted maximum likelihood (REML; Patterson and Thompson 1971).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from secondguess.core.arrays import Floats, Indices
from secondguess.core.repeats import MIN_REPEATS, Repeats

VARIANCE_RATIO_GRID = np.append(0, np.geomspace(1e-5, 1e10, 1501))  # γ, in steps of 2.3%
EIGENVALUE_TOLERANCE = 1e-10  # relative to the largest


@dataclass(frozen=True)
class RandomIntercepts:
    """A REML fit. Arrays have the shape (batch,)."""

    variance: float
    """τ²."""
    offsets: Floats
    """The best linear unbiased predictions of b."""
    whitening_offsets: Floats
    """Subtracting these leaves the variance σ² between repeats; `offsets` would leave less."""
    log_determinant: float
    """Σ log(1 + λγ), the term of −2 log-likelihood that penalises the offsets."""

    @classmethod
    def fit(cls, y: Repeats, batch: Indices, batch_count: int) -> Self | None:
        """Fit the model to `y`, whose measurements have the indices `batch`, below `batch_count`.

        Returns:
            None if τ² cannot be identified: no condition has repeats in different batches, the
            repeats are identical, or fewer than `MIN_REPEATS` degrees of freedom remain for σ².
        """
        weights = y.count[y.condition] ** -0.5
        incidence = sparse.csr_array((weights, (y.condition, batch)), (len(y.count), batch_count))
        overlap = (incidence.T @ incidence).toarray()
        np.fill_diagonal(overlap, 0)
        eigenvalues, eigenvectors = np.linalg.eigh(np.diag(overlap.sum(axis=1)) - overlap)
        is_identified = eigenvalues > EIGENVALUE_TOLERANCE * eigenvalues.max()
        eigenvalues, eigenvectors = eigenvalues[is_identified], eigenvectors[:, is_identified]
        contrast_count, total_squares = len(y.values) - len(y.count), np.sum(y.deviation**2)
        if not (0 < len(eigenvalues) <= contrast_count - MIN_REPEATS and total_squares > 0):
            return None

        totals = np.bincount(batch, y.deviation, batch_count) @ eigenvectors
        batch_squares = totals**2 / eigenvalues
        inflation = 1 + VARIANCE_RATIO_GRID[:, None] * eigenvalues
        residual_squares = max(total_squares - batch_squares.sum(), 0)
        noise_variance = (residual_squares + (batch_squares / inflation).sum(1)) / contrast_count
        log_determinant = np.log(inflation).sum(axis=1)
        best = np.argmin(contrast_count * np.log(noise_variance) + log_determinant)
        least_squares = totals / eigenvalues
        return cls(
            variance=float(VARIANCE_RATIO_GRID[best] * noise_variance[best]),
            offsets=eigenvectors @ (least_squares * (1 - 1 / inflation[best])),
            whitening_offsets=eigenvectors @ (least_squares * (1 - inflation[best] ** -0.5)),
            log_determinant=float(log_determinant[best]),
        )

    def compute_corrections(self, y: Repeats, batch: Indices) -> Floats:
        """Return the amount (measurement,) to subtract from `y` to remove its `batch` offsets.

        It removes `offsets` from the condition means, and `whitening_offsets` from the deviations.
        """
        mean_offset = y.average_by_condition(self.offsets[batch])[y.condition]
        return mean_offset + Repeats(self.whitening_offsets[batch], y.condition).deviation
