"""Repeats as consecutive parts of a recording, each reduced to the levels of a tone's harmonics."""

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import signal

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.core.settings import BaseSettings

LOBE_HALF_WIDTH = 2  # a Hann window spreads a tone over this many bins on either side
MIN_HARMONIC_SPACING = 2 * LOBE_HALF_WIDTH + 1  # bins


class HarmonicsSettings(BaseSettings):
    """The key `harmonics` of the source `recordings`."""

    fundamental: list[str] = Field(min_length=1)
    """The columns whose product, divided by `per`, is the fundamental frequency in Hz."""
    per: PositiveFloat = 1
    """The divisor of that product: 60 for revolutions per minute."""
    count: PositiveInt = 5
    """Harmonics per channel. Each is a target, named as its channel with `_1`, `_2`, … appended."""
    parts: PositiveInt = 2
    """The number of equal parts of a recording, each of which is one repeat."""
    windows: PositiveInt = 8
    """The number of Hann windows, without overlap, whose spectra are averaged in each part."""
    tolerance: float = Field(0.01, ge=0, lt=0.5)
    """The search radius around a tone's nominal frequency, as a fraction of that frequency."""
    reference: PositiveFloat = 20e-6
    """The root mean square of 0 dB; by default that of sound in air, in Pa."""


def measure_harmonics(
    samples: Floats, sampling_rate: float, settings: HarmonicsSettings, fundamental: float
) -> xr.Dataset:
    """Measure the level of each harmonic in each part and channel of a recording.

    Args:
        samples: The signals, of shape (sample, channel), in the units of `settings.reference`.
        sampling_rate: In Hz.
        settings: How the recording is divided, and how many harmonics are measured.
        fundamental: The nominal frequency of the first harmonic, in Hz.

    Returns:
        `repeats`, the levels in dB with shape (repeat, target), where the targets are ordered by
        channel and then by harmonic. The `example_` variables describe the first channel's spectra.

    Raises:
        UserError: If the recording is silent, or too short or too slowly sampled for the harmonics.
    """
    window_count = settings.parts * settings.windows
    window_length = len(samples) // window_count
    frequencies = fundamental * np.arange(1, settings.count + 1)
    if fundamental * window_length < MIN_HARMONIC_SPACING * sampling_rate:
        min_seconds = window_count * MIN_HARMONIC_SPACING / fundamental
        raise UserError(
            f"is too short for its windows: harmonics {fundamental:g} Hz apart need "
            f"{min_seconds:.3g} s for {window_count} windows, and it has "
            f"{len(samples) / sampling_rate:.3g} s"
        )
    bin_width = sampling_rate / window_length
    max_frequency = frequencies[-1] * (1 + settings.tolerance) + (LOBE_HALF_WIDTH + 1) * bin_width
    if max_frequency >= sampling_rate / 2:
        raise UserError(
            f"is sampled too slowly, at {sampling_rate:g} Hz, for a tone of {frequencies[-1]:g} Hz"
        )

    parts = samples[: window_count * window_length].T.reshape(samples.shape[1], settings.parts, -1)
    bin_frequencies, density = signal.welch(
        parts, sampling_rate, "hann", nperseg=window_length, noverlap=0
    )
    bin_power = density * bin_width / settings.reference**2  # (channel, part, bin)
    search_radii = np.minimum(
        frequencies * settings.tolerance, fundamental / 2 - LOBE_HALF_WIDTH * bin_width
    )
    tone_power = np.stack(  # (harmonic, channel, part)
        [
            _sum_peak_power(bin_power, frequency / bin_width, radius / bin_width)
            for frequency, radius in zip(frequencies, search_radii, strict=True)
        ]
    )
    if not tone_power.all():
        raise UserError("is silent, so it has no level in dB")
    levels = _convert_to_decibels(tone_power)
    return xr.Dataset(
        {
            "repeats": (("repeat", "target"), levels.T.reshape(settings.parts, -1)),
            "example_spectrum": (("part", "frequency"), _convert_to_decibels(bin_power[0])),
            "example_tones": ("harmonic", frequencies),
            "example_levels": (("harmonic", "part"), levels[:, 0]),
        },
        coords={"frequency": bin_frequencies},
    )


def _sum_peak_power(bin_power: Floats, centre: float, radius: float) -> Floats:
    """Return the power of the highest peak within `radius` bins of bin `centre`, on the last axis.

    The sum covers the peak's whole main lobe, so it is the same for a tone on or between bins.
    """
    first_bin, last_bin = round(centre - radius), round(centre + radius)
    peak_bin = first_bin + bin_power[..., first_bin : last_bin + 1].argmax(axis=-1, keepdims=True)
    lobe_bins = peak_bin + np.arange(-LOBE_HALF_WIDTH, LOBE_HALF_WIDTH + 1)
    return np.take_along_axis(bin_power, lobe_bins, axis=-1).sum(axis=-1)


def _convert_to_decibels(power: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)
