"""The baselines for propagation: ignoring the input error, and Monte Carlo sampling."""

import numpy as np

from secondguess.core.arrays import Array
from secondguess.propagation.network import MeanNetwork, Moments

DEFAULT_SAMPLE_COUNT = 32


def plain(network: MeanNetwork, x: Array) -> Moments:
    """Return the output of one forward pass at the (feature, row) inputs `x`, with variance 0."""

    def propagate_chunk(rows: slice) -> Moments:
        mean = network(x[:, rows])
        return Moments(mean, 0 * mean)

    return network.map_chunks(propagate_chunk, x.shape[1])


def sampled(
    network: MeanNetwork,
    x: Array,
    factor: Array,
    samples: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
) -> Moments:
    """Return Monte Carlo estimates of the output's moments.

    Draws are independent within a chunk of rows and reused for every chunk, so they are generated
    and passed through the first layer only once.

    Args:
        network: The trained network.
        x: (feature, row) standardised inputs.
        factor: (feature, component) matrix; the error is `factor @ ξ`.
        samples: The number of draws per row.
        seed: The seed of the draws.
    """
    first_layer, pass_count = network.hidden_layers[0], max(samples // 4, 1)
    chunk_row_count = min(network.compute_chunk_row_count(pass_count), x.shape[1])
    rng = np.random.default_rng(seed)
    draws = rng.standard_normal((factor.shape[1], chunk_row_count * samples), np.float32)
    preactivation_errors = first_layer.weight @ factor @ draws

    def propagate_chunk(rows: slice) -> Moments:
        preactivations = first_layer(x[:, rows]).repeat(samples, axis=-1)
        preactivations += preactivation_errors[..., : preactivations.shape[-1]]
        outputs = network.evaluate_preactivations(preactivations).reshape(-1, samples)
        return Moments(outputs.mean(axis=1), outputs.var(axis=1, ddof=1))

    return network.map_chunks(propagate_chunk, x.shape[1], pass_count)
