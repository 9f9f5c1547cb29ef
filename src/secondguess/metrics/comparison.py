"""Differences between methods' losses, paired by seed and condition, with tests and intervals.

Seeds and groups are both samples, so the variance is two-way clustered (Cameron et al. 2011), and
is at least that of either clustering alone. The degrees of freedom are Satterthwaite's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from secondguess.core.arrays import Floats, Indices
from secondguess.core.summaries import CONFIDENCE_LEVEL

DIFFERENCE_VARIABLES = ["difference", "difference_low", "difference_high"]


class Estimate(NamedTuple):
    """Estimates whose errors have Student's distribution. The arrays have one shape."""

    mean: Floats
    standard_error: Floats
    degrees_of_freedom: Floats

    def compute_bounds(self) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the confidence interval."""
        margin = self.standard_error * stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
        with np.errstate(invalid="ignore"):
            return self.mean - margin, self.mean + margin

    def compute_p_values(self) -> Floats:
        """Return the two-sided p-value of the hypothesis that the true value is 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.where(self.mean == 0, 0, np.abs(self.mean) / self.standard_error)
        return 2 * stdtr(self.degrees_of_freedom, -statistic)


class PairedLossAccumulator:
    """Sufficient statistics of one target's losses, accumulated one seed at a time.

    The losses themselves are not kept. Each sum has one row per method, and a last row that sums
    the weights of the tested conditions. A cell is one group under one seed.

    Args:
        method_count: The number of methods.
        group_indices: Each condition's group, numbered from 0 without gaps, of shape (condition,).
        weights: Each condition's weight in the mean loss.
    """

    def __init__(
        self, method_count: int, group_indices: Indices, weights: Floats | float = 1.0
    ) -> None:
        self._method_count, self._group_indices = method_count, group_indices
        self._weights = weights
        self._seed_sums: list[Floats] = []
        self._group_sums = np.zeros((method_count + 1, group_indices.max() + 1))
        self._cell_products = np.zeros((method_count + 1, method_count + 1))
        self._cell_count = 0

    def add_seed(self, losses: Sequence[Floats]) -> None:
        """Add one seed's `losses`, of shape (method, condition); NaN if untested or failed."""
        is_untested = np.logical_and.reduce([np.isnan(row) for row in losses])
        sums = np.empty((self._method_count + 1, len(is_untested)))
        for index, values in enumerate(losses):
            np.multiply(values, self._weights, out=sums[index])
        sums[-1] = self._weights
        sums[:, np.flatnonzero(is_untested)] = 0
        if self._group_sums.shape != sums.shape:  # otherwise each condition is a group
            sums = np.array([np.bincount(self._group_indices, row) for row in sums])
        with np.errstate(invalid="ignore", over="ignore"):
            self._seed_sums.append(sums.sum(axis=1))
            self._group_sums += sums
            self._cell_products += sums @ sums.T
        self._cell_count += int(np.count_nonzero(sums[-1]))

    def estimate_means(self) -> Estimate:
        """Return each method's mean loss, of shape (method,)."""
        methods = np.arange(self._method_count)
        return self._estimate_sums(methods[:, None], np.ones((self._method_count, 1)))

    def estimate_differences(self, ideal: float | None = None) -> Estimate:
        """Return each method's mean loss minus each comparator's, of shape (method, comparator).

        With an `ideal` loss, the differences are between the means' distances from it. The diagonal
        is NaN, and so is everything if some seed tested no condition.
        """
        pairs = np.moveaxis(np.indices((self._method_count, self._method_count)), 0, -1)
        signs = np.ones(self._method_count)
        if ideal is not None:
            signs[self.estimate_means().mean < ideal] = -1
        coefficients = signs[pairs] * [1, -1]
        estimate = self._estimate_sums(pairs, coefficients)
        mean = estimate.mean - (ideal or 0) * coefficients.sum(axis=-1)
        np.fill_diagonal(mean, np.nan)
        return estimate._replace(mean=mean)

    def _estimate_sums(self, methods: Indices, coefficients: Floats) -> Estimate:
        """Estimate Σ `coefficients` × the mean losses of `methods`, over their last axis."""
        seed_sums, group_sums = np.array(self._seed_sums).T, self._group_sums
        seed_count, group_count = len(self._seed_sums), int(np.count_nonzero(group_sums[-1]))
        totals = seed_sums.sum(axis=1)
        weight = totals[-1] if seed_sums[-1].all() else np.nan
        seed_degrees, group_degrees = max(seed_count - 1, 1), max(group_count - 1, 1)
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            mean = (coefficients * totals[methods]).sum(axis=-1) / weight
            # The contrast gives a cluster's deviation from the mean.
            rows = np.insert(methods, 0, self._method_count, axis=-1)
            contrast = np.concatenate([-mean[..., None], coefficients], axis=-1) / weight
            seed_variance, group_variance, cell_variance = (
                _compute_clustered_variance(products, cluster_count, rows, contrast)
                for products, cluster_count in (
                    (seed_sums @ seed_sums.T, seed_count),
                    (group_sums @ group_sums.T, group_count),
                    (self._cell_products, self._cell_count),
                )
            )
            variance = np.maximum.reduce(
                [seed_variance + group_variance - cell_variance, seed_variance, group_variance]
            )
            degrees_of_freedom = np.fmax(
                variance**2 / (seed_variance**2 / seed_degrees + group_variance**2 / group_degrees),
                min(seed_degrees, group_degrees),
            )
        standard_error = np.sqrt(variance) if group_count > 1 else np.full_like(mean, np.inf)
        return Estimate(mean, standard_error, degrees_of_freedom)


def _compute_clustered_variance(
    products: Floats, cluster_count: int, rows: Indices, contrast: Floats
) -> Floats:
    """Return the cluster-robust variance of each `contrast` between `rows`, on their last axis.

    `products` is the sum over clusters of the outer product of each cluster's sums.
    """
    if cluster_count <= 1:
        return np.zeros(rows.shape[:-1])
    blocks = products[rows[..., :, None], rows[..., None, :]]
    sum_of_squares = np.einsum("...i,...ij,...j", contrast, blocks, contrast)
    return np.maximum(sum_of_squares, 0) * cluster_count / (cluster_count - 1)
