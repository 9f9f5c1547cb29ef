"""A wave on a slope, wide enough for splits to hold out a gap in it or both of its ends."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise at x = 0. It increases with x."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the curve, with uniform x in [−9, 9]."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-9, 9, settings.conditions)
    about = (
        "y = cos(1.7x + x²/10) + x/4, plus Gaussian noise of standard deviation "
        f"{settings.noise:g} (1 + tanh(x/3)/2)."
    )
    mean = np.cos(1.7 * x + x**2 / 10) + x / 4
    sd = settings.noise * (1 + np.tanh(x / 3) / 2)
    return simulate({"x": x}, mean, sd, settings.repeats, rng, about)
