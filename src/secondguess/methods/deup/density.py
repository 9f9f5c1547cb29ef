"""A Gaussian kernel density estimate of standardised inputs, stored as arrays."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from secondguess.core.arrays import Floats, Weights
from secondguess.core.progress import track_progress

MAX_CENTRE_COUNT = 1000  # with more conditions, a random sample of this size represents them
CHUNK_ROW_COUNT = 256


def fit_density(x: Floats, rng: np.random.Generator) -> Weights:
    """Return the centres of the kernels for the (row, feature) inputs `x`."""
    return {"centres": rng.permutation(x)[:MAX_CENTRE_COUNT]}


def compute_log_density(weights: Weights, x: Floats) -> Floats:
    """Return the log density at each row of `x`, with the bandwidth of Scott's rule."""
    centres = weights["centres"]
    centre_count, feature_count = centres.shape
    kernel_variance = centre_count ** (-2 / (feature_count + 4))
    chunks = np.array_split(x, 1 + len(x) // CHUNK_ROW_COUNT)
    log_sums = [
        logsumexp(cdist(chunk, centres, "sqeuclidean") / (-2 * kernel_variance), axis=1)
        for chunk in track_progress("estimating the density", chunks)
    ]
    log_normaliser = np.log(centre_count) + feature_count * np.log(2 * np.pi * kernel_variance) / 2
    return np.concatenate(log_sums) - log_normaliser
