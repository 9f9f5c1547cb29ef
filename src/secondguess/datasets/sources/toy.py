"""The toy problem of arXiv:2503.13317: a smooth curve whose noise is concentrated near zero."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat, NonNegativeInt

from secondguess.datasets.simulation import SimulationSettings, simulate


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 1.5
    """γ, the standard deviation of the noise at x = 0."""
    beyond: NonNegativeInt = 0
    """The number of extra conditions with 6 < |x| < 9, for a split to hold out."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate uniform x in [−6, 6], followed by `settings.beyond` conditions outside it."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-6, 6, settings.conditions)
    signs = (-1) ** np.arange(settings.beyond)
    x = np.concatenate([x, np.linspace(9, 6, settings.beyond, endpoint=False) * signs])
    about = (
        f"y = x sin x, plus Gaussian noise of standard deviation {settings.noise:g} exp(−x²/2): "
        "the toy of Foglia et al., arXiv:2503.13317."
    )
    sd = settings.noise * np.exp(-(x**2) / 2)
    return simulate({"x": x}, x * np.sin(x), sd, settings.repeats, rng, about)
