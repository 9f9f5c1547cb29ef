"""Repeats as single samples of a recording, at instants far enough apart to be independent."""

import math

import numpy as np
import xarray as xr
from pydantic import Field
from scipy import fft

from secondguess.core.arrays import Floats, Indices
from secondguess.core.errors import UserError
from secondguess.core.settings import BaseSettings

CORRELATION_THRESHOLD = 0.1  # a smaller autocorrelation is negligible
MAX_LAG_FRACTION = 0.1  # of a recording; the estimate of a longer correlation time is unreliable
# The least ratio of mean to minimum spacing. Denser instants would approach a regular grid, which
# could alias a periodic disturbance.
MIN_SPACING_RATIO = 1.25
MAX_EXAMPLE_SAMPLES = 20_000


class InstantsSettings(BaseSettings):
    """The key `instants` of the source `recordings`."""

    count: int = Field(500, ge=2)
    """Instants per recording; fewer if that many would be too close."""
    gap: float | None = Field(None, ge=0)
    """Any two instants are more than this many seconds apart. By default, the autocorrelation
    time."""
    consecutive: bool = False
    """Take consecutive samples instead. They are not independent; this demonstrates the effect."""
    seed: int = Field(0, ge=0)
    """The seed of the instants."""


def sample_instants(
    samples: Floats, sampling_rate: float, settings: InstantsSettings, row_index: int
) -> xr.Dataset:
    """Select samples of a recording as repeats, at the same instants in all channels.

    Args:
        samples: The signals, of shape (sample, channel). Each channel is a target.
        sampling_rate: In Hz.
        settings: The number of instants and their minimum spacing.
        row_index: The recording's row in the table of conditions, which extends `settings.seed`.

    Returns:
        `repeats` of shape (repeat, target), and each target's `signal_variance` and
        `correlation_time` in seconds. The `example_` variables describe the start of the recording.

    Raises:
        UserError: If the recording is too short for two instants or for its autocorrelation time.
    """
    if len(samples) < 2:
        raise UserError(f"is too short for two instants: it has {len(samples)} samples")
    autocorrelations = np.column_stack([compute_autocorrelation(channel) for channel in samples.T])
    lags = np.array([find_decorrelation_lag(channel) for channel in autocorrelations.T])
    rng = np.random.default_rng([settings.seed, row_index])
    if settings.consecutive:
        count = min(settings.count, len(samples))
        indices = rng.integers(len(samples) - count + 1) + np.arange(count)
    else:
        gap_samples = lags.max() if settings.gap is None else settings.gap * sampling_rate
        if np.isnan(gap_samples):
            raise UserError(
                "is too short for its autocorrelation time: drift or a periodic signal keeps it "
                f"correlated for over a tenth of its {len(samples) / sampling_rate:g} s. Record "
                "longer, or set `gap`"
            )
        min_spacing = math.floor(gap_samples) + 1
        indices = sample_spaced_indices(len(samples), settings.count, min_spacing, rng)
    example = samples[:MAX_EXAMPLE_SAMPLES]
    times = np.arange(len(example)) / sampling_rate
    return xr.Dataset(
        {
            "repeats": (("repeat", "target"), samples[indices]),
            "correlation_time": ("target", lags / sampling_rate),
            "signal_variance": ("target", samples.var(axis=0)),
            "example_signal": (("time", "target"), example),
            "example_drawn": ("time", np.isin(np.arange(len(example)), indices)),
            "example_correlation": (("lag", "target"), autocorrelations[:MAX_EXAMPLE_SAMPLES]),
        },
        coords={"time": times, "lag": times[: len(autocorrelations)]},
    )


def compute_autocorrelation(samples: Floats) -> Floats:
    """Return the autocorrelation of the one-dimensional `samples`, indexed by lag from 0.

    The lags extend to twice `MAX_LAG_FRACTION` of the length. A constant signal gives zeros.
    """
    lag_count = 2 * int(MAX_LAG_FRACTION * len(samples)) + 1
    if not np.ptp(samples):
        return np.zeros(lag_count)
    fft_length = fft.next_fast_len(len(samples) + lag_count, real=True)  # so that no lag wraps
    power_spectrum = np.abs(fft.rfft(samples - samples.mean(), fft_length)) ** 2
    autocovariance = fft.irfft(power_spectrum, fft_length)[:lag_count]
    return autocovariance / autocovariance[0]


def find_decorrelation_lag(autocorrelation: Floats) -> float:
    """Return the first lag L from which `autocorrelation` stays negligible up to 2L, or else NaN.

    Checking up to 2L prevents an oscillation's zero crossing from being taken for independence.
    """
    exceedance_counts = np.cumsum(np.abs(autocorrelation) >= CORRELATION_THRESHOLD)
    lags = np.arange(1, len(autocorrelation) // 2 + 1)
    decorrelated_lags = lags[exceedance_counts[2 * lags] == exceedance_counts[lags - 1]]
    return float(decorrelated_lags[0]) if len(decorrelated_lags) else np.nan


def sample_spaced_indices(
    length: int, max_count: int, min_spacing: int, rng: np.random.Generator
) -> Indices:
    """Return up to `max_count` indices below `length`, in random order.

    The distribution is uniform over all sets whose indices differ by at least `min_spacing`.
    """
    count = min(max_count, int(length / (MIN_SPACING_RATIO * min_spacing)))
    if count < 2:
        raise UserError(
            f"is too short for two instants {min_spacing} samples apart: it has {length} samples"
        )
    # Remove the mandatory gaps, sample without any constraint, and insert the gaps again.
    reduced_length = length - (count - 1) * (min_spacing - 1)
    reduced_indices = np.sort(rng.choice(reduced_length, count, replace=False))
    return rng.permutation(reduced_indices + (min_spacing - 1) * np.arange(count))
