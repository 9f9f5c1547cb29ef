"""Converting observations in the user's units to the standardised problem of one target or all."""

from dataclasses import replace

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats
from secondguess.core.errors import NotApplicableError
from secondguess.core.joint import MAX_JOINT_TARGETS
from secondguess.core.joint_repeats import JointRepeats
from secondguess.core.observations import get_repeats, get_schema
from secondguess.core.problem import Problem
from secondguess.core.repeats import MIN_REPEATS
from secondguess.core.scaling import Scaling, snap_constant_inputs


def build_problem(
    observations: xr.Dataset, target: str, seed: int, x_log_scale: Floats | None = None
) -> tuple[Problem, Scaling]:
    """Return the problem of learning `target` with `seed`, and the scaling that standardised it.

    Conditions without a measurement of `target` are dropped. `x_log_scale` is as in `Scaling`.
    """
    y, condition_indices = get_repeats(observations, target)
    if not len(condition_indices):
        raise NotApplicableError(f"{target!r} has no measurements among the training conditions")
    x = snap_constant_inputs(observations["x"].values[condition_indices])
    schema = get_schema(observations)
    inputs = schema.inputs
    scaling = Scaling.from_data(x, y.values, inputs, x_log_scale)
    standardised = replace(y, values=scaling.standardise_target(y.values))
    group = observations["group"].values[condition_indices]
    features = scaling.compute_features(x, inputs)
    return Problem(features, standardised, group, seed, schema.input_shape), scaling


def build_joint_problem(observations: xr.Dataset, seed: int) -> tuple[Problem, list[Scaling]]:
    """Return the problem of learning all targets with `seed`, and the scaling of each target.

    The scalings have the same features. Conditions without any measurement are dropped.

    Raises:
        NotApplicableError: If the covariances between the targets cannot be estimated.
    """
    _check_joint_targets(observations)
    y, condition_indices = JointRepeats.from_measurements(
        observations["y"].values, observations["condition_of"].values
    )
    x = snap_constant_inputs(observations["x"].values[condition_indices])
    schema = get_schema(observations)
    scalings = [Scaling.from_data(x, v[~np.isnan(v)], schema.inputs) for v in y.values.T]
    columns = list(map(Scaling.standardise_target, scalings, y.values.T))
    standardised = replace(y, values=np.column_stack(columns))
    group = observations["group"].values[condition_indices]
    features = scalings[0].compute_features(x, schema.inputs)
    return Problem(features, standardised, group, seed, schema.input_shape), scalings


def _check_joint_targets(observations: xr.Dataset) -> None:
    y, targets = observations["y"].values, observations.indexes["target"]
    if len(targets) > MAX_JOINT_TARGETS:
        raise NotApplicableError(
            f"`joint` takes at most {MAX_JOINT_TARGETS} targets, and there are {len(targets)}"
        )
    complete_count, required_count = (~np.isnan(y)).all(axis=1).sum(), len(targets) + MIN_REPEATS
    if complete_count < required_count:
        raise NotApplicableError(
            f"`joint` learns correlations from measurements that hold all {len(targets)} targets, "
            f"and there are {complete_count} for training (it needs {required_count})"
        )
    for target in targets[np.nanmin(y, axis=0) == np.nanmax(y, axis=0)]:
        raise NotApplicableError(
            f"the target {target!r} is constant, so it has no correlations; omit it or `joint`"
        )
