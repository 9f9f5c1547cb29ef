"""The levels of harmonics, measured on synthetic tones."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from secondguess.core.errors import UserError
from secondguess.datasets.signals.harmonics import HarmonicsSettings, measure_harmonics

SAMPLING_RATE = 4096
TIME = np.arange(16 * 1024) / SAMPLING_RATE  # 16 windows, whose bins are 4 Hz wide
SETTINGS = HarmonicsSettings(fundamental=["hz"], count=3)


def synthesise_tone(frequency, level, phase=0.0):
    """Return a sine of `frequency` Hz, whose sound pressure level is `level` dB."""
    return np.sqrt(2) * 20e-6 * 10 ** (level / 20) * np.sin(2 * np.pi * frequency * TIME + phase)


def measure_levels(samples, fundamental):
    channels = samples.reshape(len(samples), -1)
    return measure_harmonics(channels, SAMPLING_RATE, SETTINGS, fundamental)["repeats"].values


@given(st.floats(30, 600), st.floats(0, 6), st.floats(-0.009, 0.009))
@example(102.0, 0.0, 0.0)  # exactly between two bins
def test_measure_harmonics_is_accurate_to_a_tenth_of_a_decibel(fundamental, phase, relative_offset):
    frequency = fundamental * (1 + relative_offset)
    samples = 5 + sum(
        synthesise_tone(k * frequency, level, k * phase) for k, level in [(1, 80), (2, 60), (3, 70)]
    )
    np.testing.assert_allclose(measure_levels(samples, fundamental), [[80, 60, 70]] * 2, atol=0.1)


def test_measure_harmonics_separates_parts_and_channels():
    stepped_tone = synthesise_tone(102, 60) * np.where(TIME < 2, 1, 10)
    levels = measure_levels(np.column_stack([stepped_tone, synthesise_tone(204, 50)]), 102)
    np.testing.assert_allclose(levels[:, [0, 4]], [[60, 50], [80, 50]], atol=0.01)


def test_measure_harmonics_ignores_tone_between_harmonics():
    levels = measure_levels(synthesise_tone(306, 50) + synthesise_tone(340, 70), 102)
    np.testing.assert_allclose(levels[:, 2], 50, atol=0.1)


@pytest.mark.parametrize(
    ("samples", "fundamental", "message"),
    [
        (synthesise_tone(100, 60)[:2000], 100, "too short for its windows.*need 0.8 s"),
        (synthesise_tone(100, 60)[:5], 100, "too short for its windows"),
        (synthesise_tone(100, 60), 700, "sampled too slowly"),
        (0 * TIME, 100, "silent"),
    ],
)
def test_measure_harmonics_rejects_unmeasurable_signal(samples, fundamental, message):
    with pytest.raises(UserError, match=message):
        measure_levels(samples, fundamental)
