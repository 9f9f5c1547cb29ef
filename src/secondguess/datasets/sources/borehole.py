"""The flow of water through a borehole: smooth, in eight inputs of very unequal effect."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat

from secondguess.datasets.simulation import SimulationSettings, sample_uniform_inputs, simulate

RANGES = {
    "radius": (0.05, 0.15),
    "radius of influence": (100, 50_000),
    "upper transmissivity": (63_070, 115_600),
    "upper head": (990, 1110),
    "lower transmissivity": (63.1, 116),
    "lower head": (700, 820),
    "length": (1120, 1680),
    "conductivity": (9855, 12_045),
}


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 2.0
    """The standard deviation of the noise."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the flow in m³ per year, with each input uniform within `RANGES`."""
    rng = np.random.default_rng(settings.seed)
    inputs = sample_uniform_inputs(RANGES, settings.conditions, rng)
    # The standard symbols, in the order of RANGES.
    r_w, r, t_u, h_u, t_l, h_l, length, k_w = inputs.values()
    log_radius_ratio = np.log(r / r_w)
    resistance = log_radius_ratio * (1 + t_u / t_l) + 2 * length * t_u / (r_w**2 * k_w)
    flow = 2 * np.pi * t_u * (h_u - h_l) / resistance
    about = (
        "The borehole function of Harper and Gupta 1983, plus Gaussian noise of standard deviation "
        f"{settings.noise:g}."
    )
    return simulate(inputs, flow, settings.noise, settings.repeats, rng, about)
