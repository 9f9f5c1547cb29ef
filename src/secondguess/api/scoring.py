"""Scoring predictions from any tool, after matching them to the conditions of the observations."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.api.reading import parse_data
from secondguess.core.arrays import Floats, Indices, convert_tensors
from secondguess.core.errors import UserError
from secondguess.core.joint import (
    COVARIANCE_NAMES,
    MATRIX_DIMS,
    build_diagonal_matrices,
    format_covariance_column,
    list_covariance_columns,
)
from secondguess.core.observations import get_schema
from secondguess.core.problem import SHAPE
from secondguess.core.quantiles import QUANTILE_PATTERN
from secondguess.core.schema import Schema
from secondguess.datasets.repeats.grouping import factorise_rows
from secondguess.datasets.tables.columns import count_matching_headers
from secondguess.datasets.tables.encoding import encode_inputs
from secondguess.datasets.tables.pipeline import ParsedTable
from secondguess.densities.support import LATENT_VARIABLES, SUPPORT_VARIABLES
from secondguess.metrics.joint import score_joint_predictions
from secondguess.metrics.scoring import OPTIONAL_VARIABLES, SELECTOR_VARIABLES, score_predictions

VARIABLE_ALIASES = {
    "mean": ["mean"],
    "aleatoric": ["aleatoric", "aleatoric_var"],
    "epistemic": ["epistemic", "epistemic_var"],
    "variance": ["variance", "var"],
    "std": ["std", "sd"],
}
SHAPE_VARIABLE_PATTERN = re.compile(rf"{SHAPE}\d+_[a-z0-9]+$")
# The fraction of the predicted means' variance. More than this suggests misordered rows.
MAX_WITHIN_CONDITION_VARIANCE = 0.25


def score(predictions: Any, observations: Any, y: Any = None, **table_options: Any) -> xr.Dataset:
    """Compute every metric of `predictions`, which any tool may have made.

    Predictions are matched to conditions by their `condition` labels, by their inputs if they
    include them, or else in order, with one for each row or each condition. Those of one
    condition's repeats are averaged.

    Args:
        predictions: A Dataset, DataFrame or dict with `mean` and the variances `aleatoric` and
            `epistemic`, or with `mean` and a total `std` or `variance`; or the tuple (mean, std);
            or `mean` and quantiles, of which `quantile_0.05` and `quantile_0.95` are scored.
            Several targets are columns of an array, or are named like `lift_mean`. Their
            covariances are `aleatoric_covariance` and `epistemic_covariance`, each as (row, target,
            other_target), or columns named like `lift_drag_aleatoric_cov`.
        observations: The measurements, in any form that `read_table` accepts; or an array of the
            targets alone, of which none are then repeats.
        y: The targets, if `observations` holds only the inputs.
        **table_options: The options of `read_table`, such as `inputs` and `targets`.

    Returns:
        A variable for each metric, by target and by any further dimension of labelled predictions.
        With only a total variance, the metrics that depend on its split are NaN. Several targets
        add `joint_pair_nll`, `diagonal_pair_nll` and `energy_score`, which have no `target`.

    Raises:
        ValueError: If a variable is missing, negative or of the wrong shape, or the predictions
            cannot be matched to the observations.
    """
    predictions, observations = convert_tensors((predictions, observations))
    if y is None and not table_options and isinstance(observations, np.ndarray | pd.Series):
        observations, y = np.arange(len(observations)), observations
    table = parse_data(observations, y, table_options)
    if not _is_labelled(predictions):
        predictions = _label_predictions(predictions, table)
    elif "target" in predictions.coords and "target" not in predictions.dims:
        predictions = predictions.expand_dims("target")

    names = set(predictions)
    for name in VARIABLE_ALIASES:
        if name != "mean" and name in names and (predictions[name] < 0).any():
            raise UserError(f"the predictions' {name!r} is negative for some conditions")
    if names & {"std", "variance"} and not names & {"aleatoric", "epistemic"}:
        predictions = _convert_total_variance(predictions)
    scores = score_predictions(predictions, table.observations)
    return scores.assign(score_joint_predictions(predictions, table.observations).data_vars)


def _convert_total_variance(predictions: xr.Dataset) -> xr.Dataset:
    """Return `predictions` with their total `std` or `variance` as an unsplit `epistemic`."""
    total = predictions["std"] ** 2 if "std" in predictions else predictions["variance"]
    unsplit = predictions.assign(aleatoric=0 * total, epistemic=total)
    return unsplit.assign_attrs(separates_variances=0)


def _is_labelled(predictions: Any) -> bool:
    """Return whether `predictions` is indexed by the labels of conditions, and not by row."""
    return (
        isinstance(predictions, xr.Dataset)
        and "condition" in predictions.indexes
        and not predictions.attrs.get("by_row")
    )


def _label_predictions(predictions: Any, table: ParsedTable) -> xr.Dataset:
    """Convert `predictions` to a dataset (condition, target) with the labels of `table`."""
    schema = get_schema(table.observations)
    targets = list(table.observations.indexes["target"])
    columns = _convert_to_columns(predictions, targets)
    arrays = _read_main_variables(columns, targets)
    arrays = _read_optional_variables(columns, schema) | arrays
    arrays |= _read_covariances(columns, targets, arrays)
    if len({len(array) for array in arrays.values()}) > 1:
        raise UserError("the variables of the predictions differ in length")

    rows, conditions = _match_conditions(columns, len(arrays["mean"]), table)
    means = pd.DataFrame(arrays["mean"][rows])
    within_variance = (means - means.groupby(conditions).transform("mean")).var()
    if (within_variance > MAX_WITHIN_CONDITION_VARIANCE * means.var()).any():
        raise UserError("repeats have very different predicted means; are the rows in order?")
    averages = {
        name: pd.DataFrame(array[rows]).groupby(conditions).mean(skipna=False)
        for name, array in arrays.items()
    }
    labels = table.observations["condition"].values[averages["mean"].index]
    variables, coords = {}, {"condition": labels, "target": targets}
    for name, average in averages.items():
        dims = ["condition"] if name in SELECTOR_VARIABLES else ["condition", "target"]
        if name in COVARIANCE_NAMES.values():
            dims, coords["other_target"] = ["condition", *MATRIX_DIMS], targets
        variables[name] = dims, average.to_numpy().reshape([len(coords[dim]) for dim in dims])
    attrs = {"separates_variances": getattr(predictions, "attrs", {}).get("separates_variances", 1)}
    return xr.Dataset(variables, coords, attrs)


def _convert_to_columns(predictions: Any, targets: list[str]) -> Any:
    """Return `predictions` as a mapping or DataFrame. A `target` axis is last, and in order."""
    if isinstance(predictions, tuple) and len(predictions) == 2:
        return dict(zip(["mean", "std"], predictions, strict=True))
    if not isinstance(predictions, Mapping | pd.DataFrame):
        raise UserError(
            "predictions must be a DataFrame, a dict, an xarray Dataset or (mean, std), not "
            f"{type(predictions).__name__}"
        )
    if isinstance(predictions, xr.Dataset) and "target" in predictions.indexes:
        if missing_targets := set(targets) - set(predictions.indexes["target"]):
            raise UserError(f"the predictions lack the target {min(missing_targets)!r}")
        dims = [dim for dim in MATRIX_DIMS if dim in predictions.indexes]
        return predictions.reindex(dict.fromkeys(dims, targets)).transpose(..., *dims)
    return predictions


def _read_main_variables(columns: Any, targets: list[str]) -> dict[str, Floats]:
    """Read the mean and at least one measure of spread, each as (row, target)."""
    quantile_names = [match[0] for name in columns if (match := QUANTILE_PATTERN.search(str(name)))]
    arrays = {
        name: array
        for name in [*VARIABLE_ALIASES, *quantile_names]
        if (array := _read_variable(columns, name, targets)) is not None
    }
    if "mean" not in arrays or len(arrays) < 2:
        raise UserError(
            "the predictions need `mean`, with `aleatoric` and `epistemic` or with `std`; for "
            f"several targets, as columns of an array or named like {targets[0]}_mean"
        )
    return arrays


def _read_optional_variables(columns: Any, schema: Schema) -> dict[str, Floats]:
    """Read each further variable that a metric uses, as (row, target); a selector as (row, 1).

    An input or a target that has such a name is not one. A target that lacks a variable gets NaN.
    """
    targets = [target.name for target in schema.targets]
    data_names = {column.name for column in schema.inputs + schema.targets}
    columns = {str(name): columns[name] for name in columns if name not in data_names}
    shape_names = [match[0] for name in columns if (match := SHAPE_VARIABLE_PATTERN.search(name))]
    arrays = {}
    for name in dict.fromkeys(
        [*OPTIONAL_VARIABLES, *SUPPORT_VARIABLES, *LATENT_VARIABLES, *shape_names]
    ):
        by_target = {
            target: np.ravel(columns[f"{target}_{name}"])
            for target in targets
            if f"{target}_{name}" in columns
        }
        if by_target:
            arrays[name] = pd.DataFrame(by_target).reindex(columns=targets).to_numpy(float)
        elif (array := _read_variable(columns, name, targets)) is not None:
            arrays[name] = array
    for name in columns.keys() & SELECTOR_VARIABLES:
        selector = np.asarray(columns[name])
        if selector.ndim and selector.dtype.kind in "biuf":
            arrays[name] = selector.reshape(len(selector), -1)[:, :1].astype(float)
    return arrays


def _read_covariances(
    columns: Any, targets: list[str], variances: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Read the covariances between targets that are present, as (row, target × other_target)."""
    arrays = {}
    for variance, name in COVARIANCE_NAMES.items():
        if name in columns:
            matrices = np.asarray(columns[name], float)
            if matrices.shape[1:] != (len(targets), len(targets)):
                raise UserError(
                    f"{name!r} has the shape {matrices.shape}; it needs a {len(targets)} × "
                    f"{len(targets)} matrix for each prediction"
                )
        elif variance in variances and any(
            str(key).endswith(f"_{variance}_cov") for key in columns
        ):
            matrices = build_diagonal_matrices(variances[variance])
            for key, (first, second) in list_covariance_columns(targets, variance).items():
                reversed_key = format_covariance_column(targets[second], targets[first], variance)
                if key not in columns and reversed_key not in columns:
                    raise UserError(f"the predictions have covariances, but no column {key!r}")
                values = columns[key if key in columns else reversed_key]
                matrices[:, first, second] = matrices[:, second, first] = values
        else:
            continue
        arrays[name] = matrices.reshape(len(matrices), -1)
    return arrays


def _read_variable(columns: Any, name: str, targets: list[str]) -> Floats | None:
    """Read the variable `name` as (row, target) without broadcasting, or None if it is absent."""
    for alias in VARIABLE_ALIASES.get(name, [name]):
        keys = [f"{target}_{alias}" for target in targets]
        if all(key in columns for key in keys):
            return np.column_stack([np.asarray(columns[key], float) for key in keys])
        if alias in columns:
            array = np.asarray(columns[alias], float)
            if array.ndim == 0 or array.size != len(array) * len(targets):
                raise UserError(
                    f"{alias!r} has the shape {array.shape}; it needs a row for each "
                    f"prediction and a column for each of {len(targets)} target(s)"
                )
            return array.reshape(len(array), -1)
    return None


def _match_conditions(
    columns: Any, prediction_count: int, table: ParsedTable
) -> tuple[Indices, Indices]:
    """Return the indices of predictions, and the index of the condition that each belongs to."""
    observations = table.observations
    if matches := _match_by_inputs(columns, observations):
        return matches
    if prediction_count == table.row_count:
        pairs = np.unique([table.row_indices, observations["condition_of"].values], axis=1)
        return pairs[0], pairs[1]
    condition_count = observations.sizes["condition"]
    if prediction_count == condition_count:
        return np.arange(condition_count), np.arange(condition_count)
    raise UserError(
        f"there are {prediction_count} predictions for {table.row_count} rows of {condition_count} "
        "conditions; give one for each row or each condition, or put the inputs beside them"
    )


def _match_by_inputs(columns: Any, observations: xr.Dataset) -> tuple[Indices, Indices] | None:
    """Join on the inputs, or return None if they are absent or neither side contains the other."""
    inputs, x = get_schema(observations).inputs, observations["x"].values
    names = [column.name for column in inputs]
    if isinstance(columns, xr.Dataset) or count_matching_headers(columns, names) != len(names):
        return None
    keys = factorise_rows(np.vstack([x, encode_inputs(pd.DataFrame(columns), inputs)]))
    observed = pd.DataFrame({"key": keys[: len(x)]}).reset_index(names="condition")
    predicted = pd.DataFrame({"key": keys[len(x) :]}).reset_index(names="row")
    if predicted["key"].isin(observed["key"]).all() or observed["key"].isin(predicted["key"]).all():
        pairs = predicted.merge(observed, on="key")
        return pairs["row"].to_numpy(), pairs["condition"].to_numpy()
    return None
