"""Signals with a pulse at a random time, for a convolutional network, and a hidden input."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, simulate

AMPLITUDES = 0.5, 1.5
WIDTHS = 1.0, 3.0  # standard deviations, in samples
MARGIN = 8  # samples at each end, in which no pulse is centred


class Settings(SimulationSettings):
    length: int = Field(48, gt=2 * MARGIN)
    """The number of samples in each signal."""
    noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise, for a pulse of amplitude 1."""
    effect: NonNegativeFloat = 0.15
    """The effect of the hidden input for a pulse of width 1, as a standard deviation."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate signals of shape (1, length). The true mean includes the hidden input's effect."""
    rng, shape = np.random.default_rng(settings.seed), (settings.conditions, 1, 1)
    amplitude, width = rng.uniform(*AMPLITUDES, shape), rng.uniform(*WIDTHS, shape)
    centre = rng.uniform(MARGIN, settings.length - MARGIN, shape)
    signal = amplitude * np.exp(-(((np.arange(settings.length) - centre) / width) ** 2) / 2)
    hidden = rng.standard_normal(shape)
    mean = amplitude * width + settings.effect * width * hidden
    about = (
        f"Each signal has {settings.length} samples, and a Gaussian pulse of amplitude A and width "
        f"w at a random time. y = A w + {settings.effect:g} w h, plus Gaussian noise of standard "
        f"deviation {settings.noise:g} A. The input h is standard normal, is shared by a signal's "
        "repeats and is hidden from the models, so its effect counts as epistemic variance."
    )
    sd = settings.noise * amplitude.ravel()
    return simulate({"signal": signal}, mean.ravel(), sd, settings.repeats, rng, about)
