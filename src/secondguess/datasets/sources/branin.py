"""Branin's function, by default without noise, like the output of a deterministic solver."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.0
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the function on its standard domain, with uniform inputs."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs({"u": (-5, 10), "v": (0, 15)}, settings.conditions, rng)
    u, v = inputs.values()
    quadratic = v - 5.1 * (u / (2 * np.pi)) ** 2 + 5 * u / np.pi - 6
    mean = quadratic**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(u) + 10
    about = f"The function of Branin 1972, with noise of standard deviation {settings.noise:g}."
    return simulate(inputs, mean, settings.noise, settings.repeats, rng, about)
