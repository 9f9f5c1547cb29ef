"""Integration over a standard normal distribution of several dimensions."""

import numpy as np
from scipy.special import ndtri

from secondguess.core.arrays import Floats


def build_normal_points(dimension_count: int, pair_count: int) -> Floats:
    """Return 2 × `pair_count` quasi-random points (point, dimension), of equal weight.

    Antithetic pairs make their mean exactly 0, and whitening makes their covariance exactly the
    identity. `pair_count` must be at least `dimension_count`.
    """
    from scipy.stats import qmc  # slow to import

    points = ndtri(qmc.Halton(dimension_count, rng=0).random(pair_count))
    left, _, right = np.linalg.svd(np.vstack([points, -points]), full_matrices=False)
    return np.sqrt(2 * pair_count) * left @ right
