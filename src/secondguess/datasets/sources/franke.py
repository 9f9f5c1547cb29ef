"""Franke's surface: two hills, a slope and a dip, over two inputs."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.05
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the surface, with its unit square scaled to [0, 9]²."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs({"u": (0, 9), "v": (0, 9)}, settings.conditions, rng)
    u, v = inputs.values()
    mean = (
        0.75 * np.exp(-((u - 2) ** 2 + (v - 2) ** 2) / 4)
        + 0.75 * np.exp(-((u + 1) ** 2) / 49 - (v + 1) / 10)
        + 0.5 * np.exp(-((u - 7) ** 2 + (v - 3) ** 2) / 4)
        - 0.2 * np.exp(-((u - 4) ** 2) - (v - 7) ** 2)
    )
    about = (
        "The test surface of Franke 1979, plus Gaussian noise of standard deviation "
        f"{settings.noise:g}."
    )
    return simulate(inputs, mean, settings.noise, settings.repeats, rng, about)
