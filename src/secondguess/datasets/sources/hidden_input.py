"""A curve with an input that is hidden from the models, whose error more data cannot reduce."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.2
    """The standard deviation of the noise."""
    effect: NonNegativeFloat = 0.6
    """The maximum effect of the hidden input, as a standard deviation."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate x in [−3, 3]. The true mean includes the hidden input's effect."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-3, 3, settings.conditions)
    hidden = rng.standard_normal(settings.conditions)
    mean = np.sin(2 * x) + settings.effect * hidden / (1 + np.exp(-2 * x))
    about = (
        f"y = sin 2x + {settings.effect:g} h / (1 + exp(−2x)), plus Gaussian noise of standard "
        f"deviation {settings.noise:g}. The input h is standard normal, is shared by a condition's "
        "repeats and is hidden from the models, so its effect counts as epistemic variance."
    )
    return simulate({"x": x}, mean, settings.noise, settings.repeats, rng, about)
