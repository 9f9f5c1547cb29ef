"""A smooth surface that jumps across a curved front."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.1
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the surface, with uniform inputs in the unit square."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs({"u": (0, 1), "v": (0, 1)}, settings.conditions, rng)
    u, v = inputs.values()
    mean = np.sin(3 * u) + v / 2 + (np.hypot(u, v) > 0.8)
    about = (
        "y = sin 3u + v/2, plus 1 where u² + v² > 0.64, plus Gaussian noise of standard deviation "
        f"{settings.noise:g}."
    )
    return simulate(inputs, mean, settings.noise, settings.repeats, rng, about)
