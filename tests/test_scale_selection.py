"""The learnt scales of the target and the inputs, on simulated data whose right scale is known."""

import re

import numpy as np
import pytest
from factories import make_inputs, make_observations

from secondguess import fit
from secondguess.core.preprocessing import build_problem
from secondguess.model.scale_selection import select_log_scales, select_power


def select_target_power(x, y):
    problem, _ = build_problem(make_observations(x, y), "y0", 0)
    return select_power(problem, y.ravel())


def select_input_scales(x, y):
    return select_log_scales(make_observations(x, y), "y0", 0)


@pytest.mark.parametrize("repeat_count", [1, 3])
def test_select_power_compresses_only_multiplicative_noise(repeat_count):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 1, 300), rng.normal(size=(300, repeat_count))
    mean = np.exp(5 * x)[:, None]
    assert select_target_power(x, mean * np.exp(0.6 * noise))[0] in (0.25, 0.5)
    assert select_target_power(x, mean**3 * np.exp(0.3 * noise))[0] <= 0.25
    assert select_target_power(x, 30 + mean + 5 * noise)[0] == 1


def test_select_power_keeps_the_scale_on_which_a_precise_target_is_smooth():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (80, 2))
    mean = 30 * (x[:, 0] ** 2 + x[:, 1] - 0.5) ** 2 + 30 * (x[:, 0] + x[:, 1] ** 2 - 0.3) ** 2 + 0.3
    assert select_target_power(x, mean[:, None] * rng.normal(1, 0.003, (80, 2)))[0] == 1


@pytest.mark.parametrize("threshold", [0.9, 0.995])
def test_select_power_is_mild_for_a_target_that_is_mostly_zero(threshold):
    x = np.linspace(0, 1, 120)
    y = np.where(x[:, None] > threshold, np.random.default_rng(0).gamma(2, 5, (120, 3)), 0)
    assert select_target_power(x, y)[0] >= 0.5


def test_select_power_offsets_zeros_and_ignores_units():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 300)
    counts = rng.poisson(np.exp(8 * x - 3)[:, None], (300, 3)).astype(float)
    power, offset = select_target_power(x, counts)
    assert power == 0.5  # the square root stabilises the variance of counts
    assert 0 < offset < counts.mean() / 10
    assert select_target_power(x, counts * 1e-9) == pytest.approx((power, offset * 1e-9))


@pytest.mark.parametrize(("control", "expected"), [(0, 2), (1e-12, 1)])
def test_select_log_scales_follows_the_response_to_a_dilution_series(control, expected):
    rng = np.random.default_rng(0)
    dose = np.append(control, 2.0 ** np.arange(12)).repeat(6)
    x = np.column_stack([dose, rng.uniform(0, 1, len(dose))])
    noise = rng.normal(0, 0.05, (len(dose), 2)) + x[:, 1:]
    sigmoid, linear = dose / (dose + 10), np.sin(dose / 500)
    assert select_input_scales(x, sigmoid[:, None] + noise).tolist() == [expected, 0]
    assert select_input_scales(x, linear[:, None] + noise).tolist() == [0, 0]


def test_fit_learns_and_logs_both_scales(caplog):
    rng = np.random.default_rng(0)
    dose = np.geomspace(1e-3, 1e3, 120)
    mean = np.exp(3 * np.sin(np.log10(dose)))
    observations = make_observations(dose, mean[:, None] * rng.lognormal(0, 0.05, (120, 2)))
    caplog.set_level("INFO", "secondguess")
    model = fit(observations, method="gp", bounds="auto", transform="auto", learn_input_scales=True)
    assert re.search(r"y0 is fitted to the power 0\.\d+, with x0 on a logarithmic", caplog.text)
    predicted = model.predict(make_inputs(dose))["mean"].values.ravel()
    np.testing.assert_allclose(predicted[5:], mean[5:], rtol=0.15)
