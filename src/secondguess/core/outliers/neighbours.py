"""Robust estimates at each condition from its nearest other conditions."""

import numpy as np
from scipy.spatial import KDTree

from secondguess.core.arrays import Floats, Indices, Mask

NEIGHBOUR_COUNT = 14
TRIMMED_FRACTION = 0.25  # of the neighbours, which may be outliers themselves
MAX_EXACT_SEARCH_SIZE = 4096  # conditions; an exact search is quadratic in many dimensions
CHUNK_SIZE = 2**18  # array elements
# Prior variances of the local polynomial's terms, relative to the residual variance.
INTERCEPT_VARIANCE, LINEAR_VARIANCE, QUADRATIC_VARIANCE = 1e4, 100.0, 100.0
MAX_FLANK_RATIO = 0.7  # of a neighbour's residual to the query's; adjacent sentinels give 1


class NeighbourSearch:
    """Nearest neighbours among the rows of the (condition, feature) array `x`."""

    def __init__(self, x: Floats) -> None:
        self.x = x
        # A tree cannot split ties.
        self._points = x + np.random.default_rng(0).normal(0, 1e-9, x.shape)
        self._cache_key, self._cached_neighbours = (b"", b""), np.empty(0, np.intp)

    def find_neighbours(self, queries: Indices, is_reference: Mask) -> Indices:
        """Return the nearest reference rows to each query, excluding the query itself.

        The last result is cached, because the screens of scatter and level often need the same.

        Args:
            queries: The indices of the rows whose neighbours are requested.
            is_reference: Which rows may be neighbours, of shape (condition,).

        Returns:
            Row indices of shape (query, neighbour): up to `NEIGHBOUR_COUNT` each, nearest first.
        """
        if (key := (queries.tobytes(), is_reference.tobytes())) != self._cache_key:
            self._cache_key, self._cached_neighbours = key, self._search(queries, is_reference)
        return self._cached_neighbours

    def _search(self, queries: Indices, is_reference: Mask) -> Indices:
        references = np.flatnonzero(is_reference)
        count = min(NEIGHBOUR_COUNT, len(references) - 1)
        tolerance = self.x.shape[1] / 2 if len(references) > MAX_EXACT_SEARCH_SIZE else 0
        tree = KDTree(self._points[references])
        # Queries in the order of the tree's leaves find their memory in the cache.
        leaf_rank = np.zeros(len(self.x), np.intp)
        leaf_rank[references[tree.indices]] = np.arange(len(references))
        order = leaf_rank[queries].argsort()
        neighbours = np.empty((len(queries), count + 1), np.intp)
        _, nearest = tree.query(self._points[queries[order]], count + 1, eps=tolerance)
        neighbours[order] = references[nearest]
        return np.where(is_reference[queries, None], neighbours[:, 1:], neighbours[:, :-1])


def compute_trimmed_max(values: Floats) -> Floats:
    """Return each row's maximum of the 2-D `values`, without its largest `TRIMMED_FRACTION`."""
    return np.sort(values, axis=1)[:, -1 - int(TRIMMED_FRACTION * values.shape[1])]


def predict_from_neighbours(
    search: NeighbourSearch, y: Floats, queries: Indices, is_reference: Mask
) -> tuple[Floats, Floats]:
    """Predict the (condition,) values `y` at each query, by trimmed local regression.

    `queries` and `is_reference` are as in `search.find_neighbours`.

    Returns:
        The mean and the standard deviation, each of shape (query,) and in the units of `y`.
    """
    x, neighbours = search.x, search.find_neighbours(queries, is_reference)
    chunk_length = max(CHUNK_SIZE // (NEIGHBOUR_COUNT * max(x.shape[1], NEIGHBOUR_COUNT)), 1)
    mean, sd = np.empty((2, len(queries)))
    residuals = np.empty(neighbours.shape)
    for start in range(0, len(queries), chunk_length):
        chunk = slice(start, start + chunk_length)
        offsets = x[neighbours[chunk]] - x[queries[chunk], None]
        mean[chunk], sd[chunk], residuals[chunk] = _fit_quadratic(offsets, y[neighbours[chunk]])
    return mean, np.maximum(sd, _estimate_misfit(y[queries] - mean, residuals[:, :2]))


def _estimate_misfit(residual: Floats, nearest_residuals: Floats) -> Floats:
    """Return the size of any peak, kink or step that the two nearest neighbours confirm.

    Either both deviate from the fit, or one lies on the flank between the fit and the query.
    """
    sizes = np.abs(nearest_residuals)
    is_on_flank = np.sign(nearest_residuals) == np.sign(residual[:, None])
    is_on_flank &= sizes < MAX_FLANK_RATIO * np.abs(residual[:, None])
    return np.maximum(sizes.min(axis=1), (sizes * is_on_flank).max(axis=1))


def _fit_quadratic(offsets: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit (query, neighbour) values by kernel ridge regression, without the worst neighbours.

    Those with the largest leave-one-out residuals are removed one at a time, each by a rank-one
    update of the precision matrix. Returns the mean and sd at offset 0, and all residuals.
    """
    gram = offsets @ offsets.mT
    gram /= gram.diagonal(axis1=1, axis2=2).mean(axis=1)[:, None, None] + 1e-12
    covariance = INTERCEPT_VARIANCE + LINEAR_VARIANCE * gram + QUADRATIC_VARIANCE * gram**2
    precision = np.linalg.inv(covariance + np.eye(y.shape[1]))

    median = np.median(y, axis=1)
    centred = y - median[:, None]
    is_kept, query_indices = np.ones(y.shape, bool), np.arange(len(y))
    for _ in range(int(TRIMMED_FRACTION * y.shape[1])):
        diagonal = np.where(is_kept, precision.diagonal(axis1=1, axis2=2), np.inf)
        scores = np.matvec(precision, centred * is_kept) ** 2 / diagonal
        worst = np.where(is_kept, scores, -1).argmax(axis=1)
        column = precision[query_indices, worst] / np.sqrt(diagonal[query_indices, worst])[:, None]
        precision -= column[:, :, None] * column[:, None]
        is_kept[query_indices, worst] = False

    coefficients = np.matvec(precision, centred * is_kept) * is_kept
    residual_variance = np.vecdot(centred, coefficients) / (is_kept.sum(axis=1) - 1)
    leverage = INTERCEPT_VARIANCE * (1 - INTERCEPT_VARIANCE * precision.sum(axis=(1, 2)))
    return (
        median + INTERCEPT_VARIANCE * coefficients.sum(axis=1),
        np.sqrt(np.abs(residual_variance * (1 + leverage))),
        centred - np.matvec(covariance, coefficients),
    )
