"""A random field with the spectrum of turbulence: from nine cells, the centre's next value."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import NonNegativeInt

from secondguess.core.arrays import Floats
from secondguess.core.schema import Column
from secondguess.datasets.fields import FieldSettings, build_training_observations

STEP_COUNT = 54
GRID_SIZE = 96  # cells along y and along x
VELOCITY = (0.4, 0.7)  # along y and x, in cells per step
ABOUT = (
    "A Gaussian field with Kolmogorov's −5/3 spectrum, made intermittent by a smooth log-normal "
    "factor. A uniform flow advects it, and small eddies decorrelate first. No flow equation is "
    "solved."
)


class Settings(FieldSettings):
    seed: NonNegativeInt = 0
    """The seed of the field."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Sample patches from the training period of the field."""
    observations = build_training_observations(
        load_field(settings), Column(name="next value"), settings
    )
    return observations.assign_attrs(about=ABOUT, simulated=True)


def load_field(settings: Settings) -> Floats:
    """Generate the periodic, dimensionless (time, y, x) field for `settings.seed`."""
    rng = np.random.default_rng(settings.seed)
    gaussian_field = _sample_gaussian_field(5 / 3, rng)
    intermittency = np.exp(0.3 * _sample_gaussian_field(4, rng))
    return (gaussian_field * intermittency).astype(np.float32)


def _sample_gaussian_field(slope: float, rng: np.random.Generator) -> Floats:
    """Return a field of unit variance, whose energy is proportional to k to the power −`slope`.

    Each Fourier mode is an AR(1) process in time, whose phase shift advects the field.
    """
    frequencies = np.fft.fftfreq(GRID_SIZE)
    ky, kx = 2 * np.pi * np.stack(np.meshgrid(frequencies, frequencies, indexing="ij"))
    k = np.hypot(ky, kx)
    amplitude = (k**2 + (8 * np.pi / GRID_SIZE) ** 2) ** (-(slope + 1) / 4)
    transition = np.exp(-0.2 * k ** (2 / 3) - 1j * (VELOCITY[0] * ky + VELOCITY[1] * kx)) * (k > 0)
    innovations = np.fft.fft2(rng.standard_normal((STEP_COUNT, GRID_SIZE, GRID_SIZE)))
    modes = [innovations[0]]
    for innovation in innovations[1:]:
        modes.append(transition * modes[-1] + np.sqrt(1 - np.abs(transition) ** 2) * innovation)
    return np.fft.ifft2(amplitude * (k > 0) * modes).real / np.sqrt(np.mean(amplitude**2))
