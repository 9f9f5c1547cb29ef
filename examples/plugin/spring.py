"""An example data set: a simulated spring that stiffens as it stretches."""

import numpy as np

from secondguess.plugins import SimulationSettings, simulate


class Settings(SimulationSettings):
    noise: float = 0.3


def load(files, settings):
    """For measurements, return `secondguess.read_table(files, inputs=…, targets=…)` instead."""
    rng = np.random.default_rng(settings.seed)
    stretch = rng.uniform(-2, 2, settings.conditions)
    force = stretch + stretch**3 / 2
    about = f"The force of a hardening spring, with noise of standard deviation {settings.noise}."
    return simulate({"stretch": stretch}, force, settings.noise, settings.repeats, rng, about)
