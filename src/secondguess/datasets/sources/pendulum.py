"""A damped pendulum's final angle, given all, part or none of its initial state."""

from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat
from scipy.integrate import solve_ivp

from secondguess.core.arrays import Floats
from secondguess.datasets.simulation import (
    SimulationSettings,
    build_simulated_observations,
    sample_uniform_inputs,
)

CONTROL_RANGES = {"time": (0.5, 6.0), "damping": (0.2, 0.8)}
STATE_RANGES = {"angle": (0.5, 1.5), "speed": (-0.8, 0.8)}
HIDDEN_INPUTS = {"full": [], "partial": ["speed"], "none": ["angle", "speed"]}
NODE_COUNT = 5  # of Gauss–Legendre quadrature, for each hidden input


class Settings(SimulationSettings):
    noise: NonNegativeFloat = 0.05
    """The standard deviation of the measured angle."""
    state: Literal["full", "partial", "none"] = "full"
    """How much of the initial state is an input: `partial` is the angle without the speed."""
    restarted: bool = False
    """Whether each repeat resamples the hidden state, which makes its effect aleatoric."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate the final angle in radians.

    The variance due to the hidden state is part of `true_noise` if `settings.restarted`, and is
    `least_error` otherwise.
    """
    rng = np.random.default_rng(settings.seed)
    hidden_ranges = {name: STATE_RANGES[name] for name in HIDDEN_INPUTS[settings.state]}
    inputs = sample_uniform_inputs(CONTROL_RANGES | STATE_RANGES, settings.conditions, rng)
    visible_inputs = {name: values for name, values in inputs.items() if name not in hidden_ranges}
    marginal_mean, hidden_variance = _marginalise_hidden_state(visible_inputs, hidden_ranges)

    aleatoric = np.full(settings.conditions, settings.noise**2)
    if settings.restarted:
        states = [
            sample_uniform_inputs(hidden_ranges, settings.conditions, rng)
            for _ in range(settings.repeats)
        ]
        angles = np.column_stack(
            [compute_final_angle(**visible_inputs, **state) for state in states]
        )
        mean, least_error = marginal_mean, np.zeros_like(hidden_variance)
        aleatoric += hidden_variance
    else:
        mean, least_error = compute_final_angle(**inputs), hidden_variance
        angles = mean[:, None]
    y = rng.normal(angles, settings.noise, (settings.conditions, settings.repeats))
    return (
        build_simulated_observations(visible_inputs, y, mean, aleatoric, _format_about(settings))
        .assign(least_error=(("condition", "target"), least_error[:, None]))
        .assign_attrs(along="time")
    )


def compute_final_angle(time: Floats, damping: Floats, angle: Floats, speed: Floats) -> Floats:
    """Return θ at `time`, where θ″ = −sin θ − `damping` · θ′, θ(0) = `angle`, θ′(0) = `speed`.

    All arrays have shape (condition,), and angles are in radians. Each condition's time is rescaled
    to [0, 1], so that one call of the solver integrates them all.
    """

    def compute_derivative(time_fraction: float, state: Floats) -> Floats:
        theta, omega = state.reshape(2, -1)
        return np.hstack([time * omega, -time * (np.sin(theta) + damping * omega)])

    initial_state = np.hstack([angle, speed])
    solution = solve_ivp(
        compute_derivative, (0, 1), initial_state, t_eval=[1], rtol=1e-7, atol=1e-9
    )
    return solution.y[: len(time), 0]


def _marginalise_hidden_state(
    visible_inputs: dict[str, Floats], hidden_ranges: dict[str, tuple[float, float]]
) -> tuple[Floats, Floats]:
    """Return the final angle's mean and variance over a state uniform in `hidden_ranges`."""
    nodes, node_weights = np.polynomial.legendre.leggauss(NODE_COUNT)
    angles, weights = [], []
    for node_indices in product(range(NODE_COUNT), repeat=len(hidden_ranges)):
        state = {
            name: np.full_like(visible_inputs["time"], np.interp(nodes[index], (-1, 1), bounds))
            for (name, bounds), index in zip(hidden_ranges.items(), node_indices, strict=True)
        }
        angles.append(compute_final_angle(**visible_inputs, **state))
        weights.append(np.prod(node_weights[list(node_indices)]))
    mean = np.average(angles, axis=0, weights=weights)
    return mean, np.average((angles - mean) ** 2, axis=0, weights=weights)


def _format_about(settings: Settings) -> str:
    about = (
        "The angle of a pendulum, θ″ = −sin θ − damping · θ′, after some time, plus Gaussian noise "
        f"of standard deviation {settings.noise:g}."
    )
    if not (hidden_names := " and ".join(HIDDEN_INPUTS[settings.state])):
        return f"{about} Models see its initial angle and speed."
    effect = (
        "Each repeat is a new swing, so the effect counts as aleatoric variance."
        if settings.restarted
        else "Repeats measure the same swing, so the effect counts as epistemic variance."
    )
    return f"{about} Models do not see its initial {hidden_names}. {effect}"
