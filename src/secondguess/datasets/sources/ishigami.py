"""Ishigami's function: three inputs, one of which acts only together with another."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.5
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the function with a = 7 and b = 0.1, on uniform inputs in [−π, π]³."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs(dict.fromkeys("uvw", (-np.pi, np.pi)), settings.conditions, rng)
    u, v, w = inputs.values()
    mean = np.sin(u) * (1 + w**4 / 10) + 7 * np.sin(v) ** 2
    about = (
        "The function of Ishigami and Homma 1990, plus Gaussian noise of standard deviation "
        f"{settings.noise:g}."
    )
    return simulate(inputs, mean, settings.noise, settings.repeats, rng, about)
