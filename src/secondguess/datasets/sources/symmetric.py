"""The paper's Figure 2: models see only |x|, so the exact variance decomposition is known."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.core.arrays import Floats
from secondguess.datasets.simulation import SimulationSettings, simulate

X_MAX = 3


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.4
    """The standard deviation of the noise at x = 0. It is 50% larger at |x| = 3."""


def compute_true_moments(x: Floats, settings: Settings) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of y at the signed `x`, each shaped like `x`."""
    return np.cos(x) + 0.5 * np.tanh(2 * x), settings.noise * (1 + np.abs(x) / (2 * X_MAX))


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate uniform x in [−`X_MAX`, `X_MAX`], and return only |x| as the input."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-X_MAX, X_MAX, settings.conditions)
    about = (
        f"y = cos x + ½ tanh 2x, plus Gaussian noise of standard deviation {settings.noise:g} "
        "(1 + |x|/6). Models see only |x|, so they cannot tell x from −x."
    )
    mean, sd = compute_true_moments(x, settings)
    return simulate({"|x|": np.abs(x)}, mean, sd, settings.repeats, rng, about)
