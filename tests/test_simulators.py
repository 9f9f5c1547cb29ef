"""The simulators, compared with the physical laws that they implement."""

import numpy as np
import pytest
from scipy.special import jv

from secondguess.datasets.signals.harmonics import HarmonicsSettings, measure_harmonics
from secondguess.datasets.simulators import airfoil, rotor


def test_airfoil_lift_follows_thin_airfoil_theory_until_stall():
    lift, drag = airfoil.compute_coefficients(airfoil.ANGLES, 14.1)
    np.testing.assert_allclose([lift, drag], [-lift[::-1], drag[::-1]])
    assert np.interp(5, airfoil.ANGLES, lift) == pytest.approx(2 * np.pi * np.radians(5), rel=0.02)

    angles = np.linspace(0, 14, 141)
    slow, fast = (airfoil.compute_coefficients(angles, speed) for speed in (4.7, 14.1))
    assert 6 < angles[slow[0].argmax()] < angles[fast[0].argmax()] < 12
    assert slow[1, 0] / fast[1, 0] == pytest.approx(np.sqrt(14.1 / 4.7))  # Blasius


def test_airfoil_balance_noise_is_coloured_and_grows_at_low_speed():
    slow, fast = (
        airfoil.simulate_signals(0, speed, np.random.default_rng(0))[1] for speed in (4.7, 14.1)
    )
    assert slow.std() / fast.std() == pytest.approx((14.1 / 4.7) ** 2, rel=0.05)
    assert np.corrcoef(slow[1:], slow[:-1])[0, 1] == pytest.approx(np.exp(-0.1 * np.pi), abs=0.03)


def test_rotor_steady_tones_follow_gutin_directivity_and_speed_law():
    def compute_first_harmonic(rpm):
        return rotor.compute_tone_pressures(2, rpm, unsteady_load_fraction=0)[:, 1]

    in_plane_index = list(rotor.ANGLES).index(0)
    mach = np.array([2000, 4000]) * np.pi / 30 * 0.8 * rotor.RADIUS / rotor.SPEED_OF_SOUND
    # The pressure is proportional to Ω · torque ÷ Mach number, times J₂.
    expected_ratio = 2**2 * jv(2, 2 * mach[1]) / jv(2, 2 * mach[0])
    ratios = compute_first_harmonic(4000) / compute_first_harmonic(2000)
    assert ratios[in_plane_index] == pytest.approx(expected_ratio)
    assert rotor.ANGLES[compute_first_harmonic(8000).argmax()] < 0  # loudest just downstream


def test_rotor_measured_tones_match_computed_pressures():
    samples = rotor.simulate_signals(2, 6000, np.random.default_rng(0)).T
    settings = HarmonicsSettings(fundamental=["hz"], count=1)
    levels = measure_harmonics(samples, rotor.SAMPLING_RATE, settings, 200)["repeats"]
    expected = 20 * np.log10(rotor.compute_tone_pressures(2, 6000)[:, 1] / 20e-6)
    np.testing.assert_allclose(levels.mean("repeat"), expected, atol=1.5)
