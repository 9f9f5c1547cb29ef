"""Regression on a field: from a patch of cells, predict its centre one time step later.

A field is an array of shape (time, y, x), with NaN on land. Its time steps are divided into
consecutive `PERIODS`: for training, for estimating compression errors, and for testing.
"""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import PositiveFloat, PositiveInt

from secondguess.core.arrays import Floats, Indices
from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema
from secondguess.core.settings import BaseSettings

PATCH_WIDTH = 3  # cells
CELL_NAMES = [f"cell {row}{column}" for row in range(PATCH_WIDTH) for column in range(PATCH_WIDTH)]
CENTRE_INDEX = len(CELL_NAMES) // 2
PERIODS = {"training": slice(0, 28), "calibration": slice(28, 40), "test": slice(40, None)}


class FieldSettings(BaseSettings):
    """The settings of a source with a field: its sample size, and the codecs to evaluate on it."""

    conditions: PositiveInt = 12_000
    """The number of patches to sample from each period."""
    quantise: list[PositiveFloat] = []
    """The step sizes of uniform quantisation to evaluate, in the field's units."""
    bitround: list[PositiveInt] = []
    """The numbers of mantissa bits to keep in bit rounding."""
    zfp: list[PositiveFloat] = []
    """The tolerances of ZFP to evaluate, in the field's units."""


def extract_patches(field: Floats) -> Floats:
    """Return every patch of `field`, with or without land, with shape (time, position, cell)."""
    windows = sliding_window_view(field, (PATCH_WIDTH, PATCH_WIDTH), (1, 2))
    return windows.reshape(len(field), -1, len(CELL_NAMES))


def sample_patch_indices(field: Floats, period: str, count: int) -> tuple[Indices, Indices]:
    """Sample patches of `field` that contain no land, at their time step and at the next.

    Returns:
        The time and position indices into `extract_patches(field)` of up to `count` patches. Both
        time steps lie in `PERIODS[period]`. The sample is the same on every call.
    """
    is_finite = np.isfinite(extract_patches(field[PERIODS[period]]).sum(axis=-1))
    time_indices, position_indices = np.nonzero(is_finite[:-1] & is_finite[1:])
    sample = np.sort(np.random.default_rng(0).permutation(len(time_indices))[:count])
    return time_indices[sample] + PERIODS[period].start, position_indices[sample]


def build_training_observations(
    field: Floats, target: Column, settings: FieldSettings
) -> xr.Dataset:
    """Return `settings.conditions` patches of the training period of `field`, as observations.

    The inputs are a patch's cells, and `target` names its centre at the next time step. Each patch
    is a condition with one measurement, and each time step is a group.
    """
    time_indices, position_indices = sample_patch_indices(field, "training", settings.conditions)
    patches = extract_patches(field)
    x = patches[time_indices, position_indices].astype(float)
    y = patches[time_indices + 1, position_indices, CENTRE_INDEX].astype(float)
    inputs = tuple(Column(name=name, unit=target.unit) for name in CELL_NAMES)
    schema = Schema(inputs=inputs, targets=(target,))
    return build_observations(schema, x, y[:, None], np.arange(len(x)), time_indices)
