"""Coloured noise for the simulators. It imports scipy.signal, so it is not in `__init__`."""

import numpy as np
from scipy.signal import lfilter

from secondguess.core.arrays import Floats


def sample_red_noise(
    shape: tuple[int, ...], time_constant: float, rng: np.random.Generator
) -> Floats:
    """Return stationary AR(1) noise of `shape` and unit variance.

    Its correlation along the last axis is exp(−lag / `time_constant`), with both in samples.
    """
    decay = np.exp(-1 / time_constant)
    initial_state = decay * rng.standard_normal((*shape[:-1], 1))
    white_noise = rng.standard_normal(shape)
    return lfilter([np.sqrt(1 - decay**2)], [1, -decay], white_noise, zi=initial_state)[0]
