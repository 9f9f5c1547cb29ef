"""Force-balance signals of a NACA 0012 section in a low-speed wind tunnel.

The formulas are textbook aerodynamics. The constants are plausible for a small tunnel, and are not
fitted to any measurement.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from secondguess.core.arrays import Floats
from secondguess.datasets.simulators._noise import sample_red_noise

ABOUT = (
    "Simulated lift and drag coefficients of a NACA 0012 section, by angle of attack and speed: "
    "thin-airfoil lift, Kirchhoff's separated flow and Blasius friction, with turbulence, stall "
    "buffet and coloured balance noise."
)
ANGLES = np.arange(-22, 23) / 2  # degrees
SPEEDS = [4.7, 7.3, 9.1, 11.9, 14.1]  # m/s
SAMPLING_RATE = 1000  # Hz
DURATION = 10  # s

CHORD, SPAN = 0.15, 0.5  # m
THICKNESS_RATIO = 0.12  # fraction of the chord
AIR_DENSITY = 1.2  # kg/m³
KINEMATIC_VISCOSITY = 1.5e-5  # m²/s
BALANCE_NOISE_SD = np.array([[0.04], [0.01]])  # N of lift and of drag
BALANCE_CUTOFF = 50  # Hz
TURBULENCE_INTENSITY = 0.003  # fraction of the speed
EDDY_LENGTH = 0.02  # m
BUFFET_INTENSITY = 0.05  # fraction of the force, when fully stalled


def write_recordings(directory: Path) -> pd.DataFrame:
    """Save an NPY file for each speed and angle in `directory`, and return their table."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(product(SPEEDS, ANGLES), columns=["speed", "alpha"])
    table["file"] = [f"simulated-{row_index:03}.npy" for row_index in table.index]
    for speed, alpha, file_name in table.itertuples(index=False):
        np.save(directory / file_name, simulate_signals(alpha, speed, rng).T.astype(np.float32))
    return table


def compute_coefficients(alpha: Floats, speed: float) -> Floats:
    """Return the steady lift and drag coefficients, with shape (2, *alpha.shape).

    `alpha` is the angle of attack in degrees, and `speed` is in m/s.
    """
    reynolds, angle = _compute_reynolds_number(speed), np.radians(alpha)
    sqrt_attached = np.sqrt(compute_attached_fraction(alpha, speed))
    # Below a Reynolds number of about 10⁵, laminar separation reduces lift near zero incidence.
    dead_band = 1 - np.exp(-reynolds / 6e4 - (alpha / 2) ** 2)
    lift = 2 * np.pi * np.sin(angle) * dead_band * ((1 + sqrt_attached) / 2) ** 2  # Kirchhoff
    form_factor = 1 + 2 * THICKNESS_RATIO + 60 * THICKNESS_RATIO**4
    friction_drag = 2 * 1.328 / np.sqrt(reynolds) * form_factor  # Blasius
    suction_loss = lift * np.tan(angle) * (1 - sqrt_attached)
    return np.stack([lift, friction_drag + suction_loss])


def compute_attached_fraction(alpha: Floats, speed: float) -> Floats:
    """Return the fraction of the chord ahead of separation, at `alpha` degrees and `speed` m/s.

    The stall angle grows with the Reynolds number.
    """
    stall_angle = 10.5 + 2 * np.log(_compute_reynolds_number(speed) / 1e5)
    return expit((stall_angle - np.abs(alpha)) / 1.2)


def simulate_signals(alpha: float, speed: float, rng: np.random.Generator) -> Floats:
    """Return the (2, sample) lift and drag coefficients at `alpha` degrees and `speed` m/s.

    The balance's noise is a constant force, so its effect on a coefficient grows as `speed` falls.
    """
    shape = (2, SAMPLING_RATE * DURATION)
    eddy_samples = SAMPLING_RATE * EDDY_LENGTH / speed
    streamwise, transverse = TURBULENCE_INTENSITY * sample_red_noise(shape, eddy_samples, rng)
    incidence = alpha + np.degrees(transverse)
    stalled_fraction = 1 - compute_attached_fraction(incidence, speed)
    buffet = BUFFET_INTENSITY * stalled_fraction * sample_red_noise(shape[1:], eddy_samples, rng)
    balance_samples = SAMPLING_RATE / (2 * np.pi * BALANCE_CUTOFF)
    balance_noise = BALANCE_NOISE_SD * sample_red_noise(shape, balance_samples, rng)
    reference_force = AIR_DENSITY * speed**2 / 2 * CHORD * SPAN
    load_factor = (1 + streamwise) ** 2 + buffet
    return compute_coefficients(incidence, speed) * load_factor + balance_noise / reference_force


def _compute_reynolds_number(speed: float) -> float:
    return speed * CHORD / KINEMATIC_VISCOSITY
