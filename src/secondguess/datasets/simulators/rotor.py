"""Far-field microphone signals of a small hovering rotor in an anechoic room.

The formulas are textbook aeroacoustics. The constants are plausible for a drone's rotor, and are
not fitted to any measurement.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import jv

from secondguess.core.arrays import Floats
from secondguess.core.dependencies import require_package
from secondguess.datasets.simulators._noise import sample_red_noise

ABOUT = (
    "Simulated sound of a small rotor, by number of blades, speed and microphone angle from the "
    "rotor's plane: Gutin's steady loading tones and Lowson's unsteady ones, with shaft tones and "
    "broadband noise."
)
BLADE_COUNTS = [2, 3, 4, 5]
SPEEDS = range(1000, 8001, 500)  # rpm
ANGLES = np.arange(-60, 61, 10)  # degrees, one for each microphone; negative is downstream
SAMPLING_RATE = 10_240  # Hz
DURATION = 4  # s

RADIUS, CHORD, MICROPHONE_DISTANCE = 0.125, 0.02, 1.6  # m
AIR_DENSITY = 1.2  # kg/m³
SPEED_OF_SOUND = 343  # m/s
FIGURE_OF_MERIT = 0.6
# The first loading harmonic, as a fraction of the steady load. The k-th has 1/k² of it.
UNSTEADY_LOAD_FRACTION = 0.1
BLADE_IMBALANCE = 0.01  # the difference between blades' loads, which radiates at every shaft order
ORDER_COUNT = 32  # shaft orders; the highest stays below half the sampling rate
SPEED_FLUCTUATION, AMPLITUDE_FLUCTUATION = 0.0005, 0.1  # relative standard deviations
FLUCTUATION_TIME_CONSTANT = 0.5  # s
ROOM_NOISE_SD = 2e-4  # Pa


def write_recordings(directory: Path) -> pd.DataFrame:
    """Save an HDF5 file for each blade count and speed in `directory`, and return their table.

    The table has one row for each microphone of each file.
    """
    require_package("h5py", "the simulator rotor")
    import h5py

    rng = np.random.default_rng(0)
    rows = []
    for blade_count, rpm in product(BLADE_COUNTS, SPEEDS):
        file_name = f"simulated-{blade_count}-{rpm}.h5"
        with h5py.File(directory / file_name, "w") as file:
            file["pressure"] = simulate_signals(blade_count, rpm, rng).T.astype(np.float32)
        rows += [(blade_count, rpm, angle, file_name, index) for index, angle in enumerate(ANGLES)]
    return pd.DataFrame(rows, columns=["blades", "rpm", "angle", "file", "microphone"])


def compute_tone_pressures(
    blade_count: int, rpm: float, unsteady_load_fraction: float = UNSTEADY_LOAD_FRACTION
) -> Floats:
    """Return the root-mean-square pressure in Pa, by microphone and by shaft order from 1.

    The load acts at 0.8 of the radius. Its harmonics, the first of which is
    `unsteady_load_fraction` of the steady load, have random phases, so their powers add.
    """
    omega, load_radius = rpm * np.pi / 30, 0.8 * RADIUS
    thrust_coefficient = 0.012 * (blade_count / 2) ** 0.7
    thrust = thrust_coefficient * AIR_DENSITY * np.pi * RADIUS**2 * (omega * RADIUS) ** 2
    torque = thrust * RADIUS * np.sqrt(thrust_coefficient / 2) / FIGURE_OF_MERIT
    mach = omega * load_radius / SPEED_OF_SOUND

    # The axes are (microphone, shaft order, loading harmonic k).
    angle = np.radians(ANGLES)[:, None, None]
    order = np.arange(1, ORDER_COUNT + 1)[:, None]
    k = np.arange(-2 * ORDER_COUNT, 2 * ORDER_COUNT + 1)
    load = np.where(k == 0, 1, unsteady_load_fraction / np.maximum(k**2, 1))
    force = thrust * np.sin(angle) - (order - k) / order * torque / (load_radius * mach)
    modes = load * force * jv(order - k, order * mach * np.cos(angle))
    scale = order * omega / (2 * np.sqrt(2) * np.pi * SPEED_OF_SOUND * MICROPHONE_DISTANCE)
    blade_interference = np.where(order % blade_count, BLADE_IMBALANCE, 1)
    return np.linalg.norm(scale * blade_interference * modes, axis=-1)


def simulate_signals(blade_count: int, rpm: float, rng: np.random.Generator) -> Floats:
    """Return the pressure in Pa from `blade_count` blades at `rpm`, by microphone and sample."""
    sample_count = SAMPLING_RATE * DURATION
    time_constant = FLUCTUATION_TIME_CONSTANT * SAMPLING_RATE
    mean_omega = rpm * np.pi / 30
    speed_noise = sample_red_noise((sample_count,), time_constant, rng)
    omega = mean_omega * (1 + SPEED_FLUCTUATION * speed_noise)
    order = np.arange(1, ORDER_COUNT + 1)[:, None]
    phase = order * np.cumsum(omega) / SAMPLING_RATE + rng.uniform(0, 2 * np.pi, order.shape)
    amplitude = 1 + AMPLITUDE_FLUCTUATION * sample_red_noise(phase.shape, time_constant, rng)
    tones = compute_tone_pressures(blade_count, rpm) @ (np.sqrt(2) * amplitude * np.cos(phase))

    # Turbulence on the blades is a dipole along the axis: its power goes as tip speed to the sixth.
    tip_speed = mean_omega * RADIUS
    directivity = np.sqrt(0.2 + np.sin(np.radians(ANGLES)) ** 2)[:, None]
    broadband_sd = 0.01 * np.sqrt(blade_count) * (tip_speed / 100) ** 3 * directivity
    shape = (len(ANGLES), sample_count)
    eddy_noise = sample_red_noise(shape, SAMPLING_RATE * CHORD / tip_speed, rng)
    return tones + broadband_sd * eddy_noise + ROOM_NOISE_SD * rng.standard_normal(shape)
