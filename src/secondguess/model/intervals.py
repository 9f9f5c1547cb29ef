"""The predictive distribution of one new measurement, its intervals, and their table columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.core.joint import COVARIANCE_NAMES, list_covariance_columns
from secondguess.core.quantiles import format_interval_names, select_quantile_names
from secondguess.core.variables import describe_variables
from secondguess.densities import shapes
from secondguess.densities.mixture import Mixture
from secondguess.densities.support import CensoredDistribution, Support, get_latent_values


def distribution(predictions: xr.Dataset) -> Mixture | CensoredDistribution:
    """Return the predictive distribution of one new measurement, for exactly known inputs.

    Args:
        predictions: The result of `Model.predict`, or a predictions store. Its `shape_*` variables
            give the shape, which is Gaussian where they are absent or NaN. `input_var` is ignored.

    Returns:
        A batch of distributions with the array shape of `predictions["mean"]`, in the target's
        units. Each has the mean `mean` and the variance `aleatoric + epistemic`, before it is
        censored at any bounds.

    Raises:
        ValueError: If the method predicts only quantiles.
    """
    if select_quantile_names(predictions):
        raise UserError("the method predicts only quantiles, not a distribution; use `interval`")
    shape, mean, sd, _, support = _read_latent_distribution(predictions)
    ones = np.ones((*sd.shape, 1))
    latent = (shape or Mixture(ones, 0 * ones, ones)).affine(mean, sd)
    return CensoredDistribution(latent, support) if support else latent


def interval(predictions: xr.Dataset, coverage: float = 0.9) -> xr.Dataset:
    """Return the equal-tailed prediction interval of one new measurement.

    Args:
        predictions: The result of `Model.predict`, or a predictions store. If it has `input_var`,
            each bound's distance from the mean is added in quadrature to that of a Gaussian with
            this variance; on the transformed scale, if the target has a transform.
        coverage: The probability that the interval contains the measurement.

    Returns:
        The variables `lower` and `upper`, with the dimensions and units of `predictions["mean"]`.
        Both are within the target's bounds. A method that predicts only quantiles gives its own.

    Raises:
        ValueError: If `coverage` is not strictly between 0 and 1, or the method predicts only
            quantiles and not those of `coverage`.
    """
    if not 0 < coverage < 1:
        raise UserError(f"the coverage must be above 0 and below 1, not {coverage}")
    if quantile_names := select_quantile_names(predictions):
        lower, upper = format_interval_names(coverage)
        if not {lower, upper} <= set(quantile_names):
            raise UserError(
                f"coverage={coverage} requires {lower} and {upper}, and the method predicts only "
                f"{', '.join(quantile_names)}"
            )
        bounds = {"lower": predictions[lower], "upper": predictions[upper]}
        return describe_variables(xr.Dataset(bounds))
    shape, mean, sd, input_sd, support = _read_latent_distribution(predictions)

    def compute_quantile(level: float) -> xr.DataArray:
        offsets = sd * shapes.compute_standard_quantile(shape, level), input_sd * ndtri(level)
        signed_square = sum(offset * abs(offset) for offset in offsets)
        latent = mean + np.sign(signed_square) * np.abs(signed_square) ** 0.5
        return predictions["mean"].copy(data=support.from_latent(latent) if support else latent)

    levels = {"lower": (1 - coverage) / 2, "upper": (1 + coverage) / 2}
    bounds = {bound: compute_quantile(level) for bound, level in levels.items()}
    return describe_variables(xr.Dataset(bounds))


def add_prediction_columns(table: pd.DataFrame, predictions: xr.Dataset) -> pd.DataFrame:
    """Return `table` with the `predictions` of its rows, in columns named `<target>_<suffix>`.

    Each covariance between two targets is in a column `<target>_<other target>_<suffix>`.
    """
    variable_by_suffix: dict[Any, xr.DataArray] = {
        "mean": predictions["mean"],
        "aleatoric_var": predictions["aleatoric"],
        "epistemic_var": predictions["epistemic"],
        **interval(predictions).data_vars,
        **{name: predictions[name] for name in ("batch_var", "input_var") if name in predictions},
    }
    columns = {
        f"{target}_{suffix}": variable.sel(target=target).values
        for target in predictions.indexes["target"]
        for suffix, variable in variable_by_suffix.items()
    }
    table = add_columns(table, columns)
    for variance, name in COVARIANCE_NAMES.items():
        if name in predictions:
            matrices = predictions[name].values
            pairs = list_covariance_columns(list(predictions.indexes["target"]), variance)
            table = add_columns(table, {key: matrices[:, i, j] for key, (i, j) in pairs.items()})
    return table


def add_columns(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """Return `table` with `columns` appended, or raise `UserError` if it has one of their names."""
    if duplicate_names := [name for name in columns if name in table.columns]:
        raise UserError(
            f"the table already has a column {duplicate_names[0]!r}; rename or remove it"
        )
    return pd.concat([table, pd.DataFrame(columns, index=table.index)], axis="columns")


class _LatentDistribution(NamedTuple):
    """A prediction before any back-transform and censoring. See `densities.support`."""

    shape: Mixture | None
    """None if it is Gaussian."""
    mean: Floats
    sd: Floats
    input_sd: Floats
    support: Support | None


def _read_latent_distribution(predictions: xr.Dataset) -> _LatentDistribution:
    """Read arrays that have the shape of `predictions["mean"]`."""
    mean = predictions["mean"]
    variables = {
        name: variable.broadcast_like(mean).transpose(*mean.dims).values
        for name, variable in predictions.items()
        if set(variable.dims) <= set(mean.dims)
    }
    variance = variables["aleatoric"] + variables["epistemic"]
    input_variance = variables.get("input_var", np.zeros(mean.shape))
    return _LatentDistribution(
        shapes.from_variables(variables),
        get_latent_values(variables, "latent_mean", variables["mean"]),
        get_latent_values(variables, "latent_var", variance) ** 0.5,
        get_latent_values(variables, "latent_input_var", input_variance) ** 0.5,
        Support.from_variables(variables),
    )
