"""Observations: an `xarray.Dataset` in long form, so that unequal repeat counts need no padding.

x              (condition, input)      input values; a category is stored as its code, and an array
                                       is flattened
group          (condition)             identifies the conditions that a split keeps together
y              (measurement, target)   measured values; NaN where a target was not measured
condition_of   (measurement)           the index of each measurement's condition
order, batch   (measurement)           the run order and the batch, if known
source_row     (measurement)           the row number in the source table, if any
source_index   (measurement)           the index of that table's name in attrs["sources"]
true_mean      (condition, target)     simulated data only: the true mean
true_noise     (condition, target)     simulated data only: the true aleatoric variance
least_error    (condition, target)     the squared error of the best possible model, if known
"""

import hashlib
from typing import TypeGuard

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import check_name
from secondguess.core.repeats import Repeats
from secondguess.core.schema import Schema


def build_observations(
    schema: Schema, x: Floats, y: Floats, condition_of: Indices, group: Indices | None = None
) -> xr.Dataset:
    """Return observations that hold these arrays, in the user's units.

    Args:
        schema: The names and units of the columns of `x` and `y`.
        x: The inputs, of shape (condition, input).
        y: The measurements, of shape (measurement, target).
        condition_of: Each measurement's row of `x`.
        group: Each condition's group. By default, every condition is a separate group.
    """
    conditions = np.arange(len(x))
    return xr.Dataset(
        {
            "x": (("condition", "input"), x),
            "group": ("condition", conditions if group is None else group),
            "y": (("measurement", "target"), y),
            "condition_of": ("measurement", condition_of),
        },
        coords={
            "condition": conditions,
            "input": [label for column in schema.inputs for label in column.value_labels],
            "target": [column.name for column in schema.targets],
        },
        attrs={"schema": schema.model_dump_json(), "simulated": False, "about": ""},
    )


def is_observations(data: object) -> TypeGuard[xr.Dataset]:
    """Return whether `data` holds observations, as opposed to a table or predictions."""
    return isinstance(data, xr.Dataset) and "schema" in data.attrs


def get_schema(observations: xr.Dataset) -> Schema:
    """Return the inputs and targets that `observations` declares."""
    return Schema.model_validate_json(observations.attrs["schema"])


def format_dataset_label(name: str, observations: xr.Dataset) -> str:
    """Return `name` for display, with a suffix if `observations` are simulated."""
    return f"{name} (simulated)" if observations.attrs["simulated"] else name


def format_dataset_size(observations: xr.Dataset) -> str:
    """Return a phrase such as "60 measurements of 20 conditions"."""
    sizes = observations.sizes
    return f"{sizes['measurement']} measurements of {sizes['condition']} conditions"


def select_conditions(observations: xr.Dataset, condition_mask: Mask) -> xr.Dataset:
    """Return the conditions in `condition_mask`, with their repeats and `condition` labels."""
    condition_of = observations["condition_of"].values
    measurement_mask = condition_mask[condition_of]
    new_indices = np.cumsum(condition_mask) - 1
    subset = observations.isel(condition=condition_mask, measurement=measurement_mask)
    return subset.assign(condition_of=("measurement", new_indices[condition_of[measurement_mask]]))


def get_repeats(observations: xr.Dataset, target: str) -> tuple[Repeats, Indices]:
    """Return the measurements of `target`, and the indices of the conditions that have any."""
    check_name("target", target, observations.indexes["target"])
    values = observations["y"].sel(target=target).values
    return Repeats.from_measurements(values, observations["condition_of"].values)


def hash_observations(observations: xr.Dataset) -> str:
    """Return the SHA-256, in hexadecimal, of the parts of `observations` that training uses."""
    sha256 = hashlib.sha256(observations.attrs["schema"].encode())
    for name in ("x", "group", "y", "condition_of", "batch"):
        if name in observations:
            sha256.update(observations[name].values.tobytes())
    return sha256.hexdigest()
