"""The covariance operator Σ(y₁, y₂) = p(y₁, y₂) − p(y₁) p(y₂) (the paper's Definition 3.1)."""

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.errors import UserError, check_name
from secondguess.core.joint import is_joint
from secondguess.datasets.tables.encoding import encode_inputs
from secondguess.methods._base import load_method
from secondguess.model.model import Model

GRID_HALF_WIDTH = 8  # in standard deviations
MASS_TOLERANCE = 0.01


def covariance_operator(
    model: Model, row: pd.DataFrame, target: str, points: int = 401
) -> xr.DataArray:
    """Evaluate the covariance operator Σ(y₁, y₂) of two repeats at one condition.

    Args:
        model: A model whose method defines `joint_density`, such as `pair`.
        row: A table of one row, with the model's inputs.
        target: The name of one of the model's targets.
        points: The number of grid points on each axis. The grid spans 8 standard deviations on
            each side of the predicted mean.

    Returns:
        Σ as (y1, y2). The coordinates are in the target's units, and Σ in their inverse square.

    Raises:
        ValueError: If the method has no joint density, the model has joint targets, `row` is not
            one row, `target` is unknown or has a transform, or the density's integral over the
            grid differs from 1 by more than 0.01.
    """
    joint_density = load_method(model.method).joint_density
    if joint_density is None:
        raise UserError(f"a {model.method} model has no joint density of two repeats; use pair")
    if is_joint(model.settings):
        raise UserError(
            "the covariance operator is not available with `joint`, because the second pass "
            "depends on all targets; fit the model without it"
        )
    if len(row) != 1:
        raise UserError(f"`row` must hold exactly one row, not {len(row)}")
    target_names = [column.name for column in model.schema.targets]
    check_name("target", target, target_names)
    target_index = target_names.index(target)
    if model.get_support(target_index).transform:
        raise UserError(
            f"the covariance operator is not available for {target!r} with a `transform`"
        )
    scaling, weights = model.scalings[target_index], model.weights[target_index]

    prediction = model.predict(row).sel(target=target)
    mean, sd = prediction["mean"].item(), prediction["variance"].item() ** 0.5
    y = mean + sd * np.linspace(-GRID_HALF_WIDTH, GRID_HALF_WIDTH, points)
    inputs = model.schema.inputs
    (features,) = scaling.compute_features(encode_inputs(row, inputs), inputs)
    density = joint_density(weights, features, scaling.standardise_target(y), model.settings)
    joint = xr.DataArray(density / scaling.y_scale**2, {"y1": y, "y2": y})
    if abs((mass := joint.integrate(["y1", "y2"]).item()) - 1) > MASS_TOLERANCE:
        raise UserError(
            f"a grid of {points} points holds a probability of {mass:.3g}; increase `points`"
        )
    return compute_operator(joint)


def compute_operator(joint: xr.DataArray) -> xr.DataArray:
    """Return the covariance operator (y1, y2) of the density `joint` (y1, y2)."""
    return joint - joint.integrate("y2") * joint.integrate("y1")


def integrate_covariance(operator: xr.DataArray) -> float:
    """Return ∬ Σ y₁ y₂ for the `operator` Σ: the covariance of two repeats (Proposition 3.3).

    Σ integrates to zero along each axis, so centring y changes only the rounding error.
    """
    y1, y2 = (operator[name] - operator[name].mean() for name in ("y1", "y2"))
    return (operator * y1 * y2).integrate(["y1", "y2"]).item()
