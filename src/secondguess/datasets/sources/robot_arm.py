"""The reach of an arm of four segments: eight inputs that all interact."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate

RANGES = {f"length {segment}": (0.0, 1.0) for segment in range(1, 5)}
RANGES |= {f"angle {segment}": (0.0, 2 * np.pi) for segment in range(1, 5)}


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.05
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the distance from the arm's origin to its end, with uniform inputs."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs(RANGES, settings.conditions, rng)
    lengths, angles = np.reshape(list(inputs.values()), (2, 4, -1))
    distance = np.abs((lengths * np.exp(1j * angles.cumsum(axis=0))).sum(axis=0))
    about = (
        "The robot-arm function of An and Owen 2001, plus Gaussian noise of standard deviation "
        f"{settings.noise:g}."
    )
    return simulate(inputs, distance, settings.noise, settings.repeats, rng, about)
