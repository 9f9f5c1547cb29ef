"""Three targets whose noise and hidden inputs have known, different correlations."""

from pathlib import Path

import numpy as np
import xarray as xr
from pydantic import PositiveFloat

from secondguess.core.joint import MATRIX_DIMS
from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema
from secondguess.datasets.simulation import SimulationSettings

TARGETS = ["y1", "y2", "y3"]
ALEATORIC_CORRELATION = np.array([[1.0, 0.8, 0.0], [0.8, 1.0, -0.4], [0.0, -0.4, 1.0]])
EPISTEMIC_CORRELATION = np.array([[1.0, -0.6, 0.7], [-0.6, 1.0, 0.0], [0.7, 0.0, 1.0]])


class Settings(SimulationSettings):
    noise: PositiveFloat = 0.3
    """The standard deviation of the noise at x = 0."""
    effect: PositiveFloat = 0.4
    """The standard deviation of the hidden inputs' effect on each target."""


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Simulate x in [−3, 3]. The true mean includes the hidden inputs' effect."""
    rng = np.random.default_rng(settings.seed)
    x = rng.uniform(-3, 3, (settings.conditions, 1))
    hidden = _draw_correlated(EPISTEMIC_CORRELATION, len(x), rng)
    mean = np.hstack([np.sin(2 * x), np.cos(x), x / 2]) + settings.effect * hidden
    sd = np.broadcast_to(settings.noise * (1 + x / 6), mean.shape)
    condition_of = np.repeat(np.arange(len(x)), settings.repeats)
    noise = _draw_correlated(ALEATORIC_CORRELATION, len(condition_of), rng)
    y = mean[condition_of] + sd[condition_of] * noise

    schema = Schema(inputs=(Column(name="x"),), targets=tuple(Column(name=t) for t in TARGETS))
    about = (
        f"(y1, y2, y3) = (sin 2x, cos x, x/2) + {settings.effect:g} h, plus Gaussian noise of "
        f"standard deviation {settings.noise:g} (1 + x/6). The three inputs h are standard normal, "
        "are shared by a condition's repeats and are hidden from the models. Their correlations "
        "differ from those of the noise."
    )
    return (
        build_observations(schema, x, y, condition_of)
        .assign(
            true_mean=(("condition", "target"), mean),
            true_noise=(("condition", "target"), sd**2),
            true_aleatoric_correlation=(MATRIX_DIMS, ALEATORIC_CORRELATION),
            true_epistemic_correlation=(MATRIX_DIMS, EPISTEMIC_CORRELATION),
        )
        .assign_coords(other_target=TARGETS)
        .assign_attrs(simulated=True, about=about)
    )


def _draw_correlated(correlation: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multivariate_normal(np.zeros(len(TARGETS)), correlation, count, method="cholesky")
