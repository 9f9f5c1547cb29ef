"""A curve whose noise is skewed, bimodal, heavy-tailed or Gaussian, with a known density."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import NonNegativeFloat
from scipy import stats

from secondguess.core.arrays import Floats
from secondguess.datasets.simulation import SimulationSettings, build_simulated_observations

# Each shape's description and mixture components. The weights are equal; mean 0 and variance 1.
SHAPES: dict[str, tuple[str, list[Any]]] = {
    "skewed": ("Gamma noise of shape 2", [stats.gamma(2, -(2**0.5), 2**-0.5)]),
    "bimodal": (
        "noise from two Gaussian components, six of their σ apart",
        [stats.norm(sign * 0.9**0.5, 0.1**0.5) for sign in (-1, 1)],
    ),
    "heavy": ("Student noise with 3 degrees of freedom", [stats.t(3, scale=3**-0.5)]),
    "gaussian": ("Gaussian noise", [stats.norm()]),
}
HIDDEN_INPUT_GRID = np.linspace(-6, 6, 601)  # quadrature nodes


class Settings(SimulationSettings):
    shape: Literal["skewed", "bimodal", "heavy", "gaussian"] = "skewed"
    """The shape of the noise distribution."""
    effect: NonNegativeFloat = 0.0
    """The maximum effect of an input that is hidden from the models, as a standard deviation."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate uniform x in [−3, 3]. The true mean includes any effect of the hidden input."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-3, 3, settings.conditions)
    curve, sd, hidden_effect = _compute_terms(x, settings)
    mean = curve + hidden_effect * rng.standard_normal(len(x))

    description, components = SHAPES[settings.shape]
    size = (settings.conditions, settings.repeats)
    component_indices = rng.integers(len(components), size=size)
    noise = np.choose(component_indices, [component.rvs(size, rng) for component in components])
    y = mean[:, None] + sd[:, None] * noise

    about = f"y = sin 2x, plus {description}, with standard deviation 0.4 + 0.1 cos x."
    if settings.effect:
        about += (
            f" A hidden, standard normal input h adds {settings.effect:g} h / (1 + exp(−2x)) to "
            "all of a condition's repeats."
        )
    return build_simulated_observations({"x": x}, y, mean, sd**2, about)


def compute_true_density(x: Floats, y: Floats, settings: Settings) -> Floats:
    """Return p(`y` | `x`), in the shape to which `x` and `y` broadcast.

    The hidden input is integrated out, so this is the best density that any model can predict.
    """
    curve, sd, hidden_effect = _compute_terms(x, settings)
    _, components = SHAPES[settings.shape]
    hidden = HIDDEN_INPUT_GRID if settings.effect else np.zeros(1)
    z = (y - curve - np.multiply.outer(hidden, hidden_effect + np.zeros_like(y))) / sd
    conditional_density = np.mean([component.pdf(z) for component in components], axis=0) / sd
    return np.average(conditional_density, axis=0, weights=stats.norm.pdf(hidden))


def _compute_terms(x: Floats, settings: Settings) -> tuple[Floats, Floats, Floats]:
    """Return the curve, the noise's standard deviation and the hidden input's factor at `x`."""
    return np.sin(2 * x), 0.4 + 0.1 * np.cos(x), settings.effect / (1 + np.exp(-2 * x))
