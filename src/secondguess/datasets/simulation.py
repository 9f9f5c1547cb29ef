"""Building blocks of simulated data sources, whose true mean and aleatoric variance are known."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from pydantic import NonNegativeInt, PositiveInt

from secondguess.core.arrays import Floats
from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema
from secondguess.core.settings import BaseSettings


class SimulationSettings(BaseSettings):
    """The settings that every simulated source shares. Subclass it to add more."""

    conditions: PositiveInt = 1000
    """The number of conditions to sample."""
    repeats: PositiveInt = 2
    """The number of measurements at each condition."""
    seed: NonNegativeInt = 0
    """The seed of the data, which all training seeds share."""


def sample_uniform_inputs(
    ranges: Mapping[str, tuple[float, float]], condition_count: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Return `condition_count` uniform values of each input, within its (low, high) in `ranges`."""
    return {name: rng.uniform(*bounds, condition_count) for name, bounds in ranges.items()}


def simulate(
    inputs: Mapping[str, Floats],
    mean: Floats,
    sd: Floats | float,
    repeats: int,
    rng: np.random.Generator,
    about: str,
) -> xr.Dataset:
    """Sample measurements of one target, named `y`, with Gaussian noise around a known mean.

    Args:
        inputs: Each input's name and its values, of shape (condition,); or one array input, of
            shape (condition, …).
        mean: The true mean, of shape (condition,).
        sd: The standard deviation of the noise, in the units of `mean`: one value for all
            conditions, or an array of shape (condition,).
        repeats: The number of measurements at each condition.
        rng: The generator from which the noise is drawn.
        about: The description of the data set in the report.

    Returns:
        Observations that are labelled as simulated and include `true_mean` and `true_noise`.
    """
    condition_sd = np.broadcast_to(sd, mean.shape)
    y = rng.normal(mean[:, None], condition_sd[:, None], (len(mean), repeats))
    return build_simulated_observations(inputs, y, mean, condition_sd**2, about)


def build_simulated_observations(
    inputs: Mapping[str, Floats], y: Floats, true_mean: Floats, true_variance: Floats, about: str
) -> xr.Dataset:
    """Return observations as `simulate` does, from measurements with any noise distribution.

    Args:
        inputs: As for `simulate`.
        y: The measurements, of shape (condition, repeat).
        true_mean: The expectation of `y`, of shape (condition,).
        true_variance: The aleatoric variance of `y`, of shape (condition,).
        about: The description of the data set in the report.
    """
    columns = tuple(Column(name=name, shape=np.shape(x)[1:]) for name, x in inputs.items())
    schema = Schema(inputs=columns, targets=(Column(name="y"),))
    x = np.column_stack([np.reshape(values, (len(values), -1)) for values in inputs.values()])
    condition_indices = np.repeat(np.arange(len(y)), y.shape[1])
    dims = ("condition", "target")
    return (
        build_observations(schema, x, y.reshape(-1, 1), condition_indices)
        .assign(true_mean=(dims, true_mean[:, None]), true_noise=(dims, true_variance[:, None]))
        .assign_attrs(simulated=True, about=about)
    )
