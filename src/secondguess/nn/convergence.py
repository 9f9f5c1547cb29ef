"""Convergence diagnostics of Markov chains (Vehtari et al. 2021).

Draws have the shape (chain, draw, quantity).
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from secondguess.core.arrays import Floats

MIN_WITHIN_VARIANCE = 1e-6  # keeps the diagnostics finite for chains that never moved


def compute_r_hat(draws: Floats) -> Floats:
    """Return the rank-normalised split R̂ of each quantity in `draws`. Chains that agree give 1."""
    within, pooled = _compute_chain_variances(_split_and_normalise(draws))
    return np.sqrt(pooled / within)


def compute_effective_sample_size(draws: Floats) -> Floats:
    """Return the bulk effective sample size of each quantity, at most the number of `draws`."""
    halves = _split_and_normalise(draws)
    chain_count, length, _ = halves.shape
    within, pooled = _compute_chain_variances(halves)
    power = np.abs(np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length, 1)) ** 2
    autocovariance = np.fft.irfft(power.mean(axis=0), axis=0)[: length // 2 * 2] / (length - 1)
    correlation = 1 - (within - autocovariance) / pooled
    # Geyer's initial monotone sequence.
    pair_sums = np.minimum.accumulate(correlation[::2] + correlation[1::2]).clip(min=0)
    return chain_count * length / np.maximum(2 * pair_sums.sum(axis=0) - 1, 1)


def _split_and_normalise(draws: Floats) -> Floats:
    """Split each chain in two, and replace each draw by the normal score of its rank."""
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    ranks = rankdata(halves.reshape(-1, halves.shape[2]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)


def _compute_chain_variances(draws: Floats) -> tuple[Floats, Floats]:
    """Return the variance of each quantity within chains, and pooled over them."""
    length = draws.shape[1]
    within = np.maximum(draws.var(axis=1, ddof=1).mean(axis=0), MIN_WITHIN_VARIANCE)
    return within, within * (length - 1) / length + draws.mean(axis=1).var(axis=0, ddof=1)
