"""A smooth curve whose noise has frequent outliers."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, build_simulated_observations

DEGREES_OF_FREEDOM = 3  # the smallest integer that gives a finite variance


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 1.0
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the curve on [0, 1], with Student noise scaled to `settings.noise`."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(0, 1, settings.conditions)
    mean = (6 * x - 2) ** 2 * np.sin(12 * x - 4)
    scale = settings.noise * np.sqrt((DEGREES_OF_FREEDOM - 2) / DEGREES_OF_FREEDOM)
    y = mean[:, None] + scale * rng.standard_t(DEGREES_OF_FREEDOM, (len(x), settings.repeats))
    about = (
        f"The curve of Forrester et al. 2008, plus Student noise with {DEGREES_OF_FREEDOM} "
        f"degrees of freedom and standard deviation {settings.noise:g}."
    )
    return build_simulated_observations(
        {"x": x}, y, mean, np.full_like(x, settings.noise**2), about
    )
