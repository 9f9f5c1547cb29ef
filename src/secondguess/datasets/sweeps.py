"""Lines through input space along which figures plot a fit: one input varies, the rest do not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from secondguess.core.arrays import Mask
from secondguess.core.observations import get_schema, select_conditions
from secondguess.core.quantiles import select_quantile_names
from secondguess.core.schema import Column
from secondguess.core.variables import describe_column, describe_variables
from secondguess.datasets.splits import Split
from secondguess.datasets.tables.encoding import decode_inputs, encode_inputs
from secondguess.densities import shapes
from secondguess.densities.support import Support, get_latent_values

POINT_COUNT = 200
BIN_COUNT = 12
TWO_SIGMA_LEVELS = {"low": ndtr(-2), "high": ndtr(2)}
EXTREME_QUANTILES = {"lowest_quantile": 0, "highest_quantile": -1}  # indices among those predicted


@dataclass(frozen=True)
class Sweep:
    """One line through a data set's inputs, with the observations that figures show beside it."""

    swept_input: Column
    points: pd.DataFrame
    """The inputs at which to predict, in the user's units, with one row for each point."""
    line_observations: xr.Dataset
    """The observations on the line, with the mask `held_out` of conditions not used in training."""
    test_observations: xr.Dataset
    """All test observations, whether on the line or not."""

    @classmethod
    def from_observations(cls, observations: xr.Dataset, split: Split, seed: int) -> Self:
        """Return the sweep for the first fold that `split` makes of `observations` with `seed`."""
        inputs, conditions = get_schema(observations).inputs, decode_inputs(observations)
        fold = split.split_observations(observations, seed)[0]
        swept_input = _select_swept_input(inputs, conditions, observations.attrs.get("along"))
        is_on_line = _select_line(conditions, swept_input, fold.test)
        labelled = observations[["x", "y", "condition_of"]].assign(
            held_out=("condition", ~fold.train)
        )
        return cls(
            swept_input=swept_input,
            points=_build_points(conditions, swept_input, is_on_line),
            line_observations=select_conditions(labelled, is_on_line & (fold.train | fold.test)),
            test_observations=select_conditions(observations, fold.test),
        )

    def attach_predictions(self, predictions_by_method: Mapping[str, xr.Dataset]) -> xr.Dataset:
        """Return `line_observations` together with each method's predictions at `points`.

        The new variables have shape (method_name, point, target). They are `mean`, `aleatoric`,
        `epistemic`, and the standardised quantiles `low` and `high`, which are ∓2 for a Gaussian.
        `lowest_quantile` and `highest_quantile` are NaN unless a method predicts only quantiles.
        The attr `along` names the swept input, and `held` has the values of the other inputs.
        """
        name = self.swept_input.name
        positions = encode_inputs(self.points, [self.swept_input])[:, 0]
        fixed_inputs = self.points.drop(columns=name).iloc[0].astype(object).to_dict()
        sweep = self.line_observations.assign_attrs(along=name, held=fixed_inputs)
        predictions = [
            prediction.assign(
                _compute_two_sigma_quantiles(prediction) | _select_extreme_quantiles(prediction)
            )
            for prediction in predictions_by_method.values()
        ]
        sizes = {"point": len(positions), "target": sweep.sizes["target"]}
        for variable in ("mean", "aleatoric", "epistemic", *TWO_SIGMA_LEVELS, *EXTREME_QUANTILES):
            sweep[variable] = _stack_methods(predictions, variable, sizes)
        methods = np.array(list(predictions_by_method), str)
        sweep = sweep.assign_coords(method_name=methods, point=positions)
        return describe_variables(sweep, descriptions={"point": describe_column(self.swept_input)})

    def bin_variances(self, predictions_by_method: Mapping[str, xr.Dataset]) -> xr.Dataset:
        """Average predicted and true variances in up to `BIN_COUNT` bins of the swept input.

        Args:
            predictions_by_method: Each method's predictions at `test_observations`, which must
                include `least_error` and `true_noise`.

        Returns:
            `binned_least_error` and `binned_true_noise` by bin and target, and `binned_aleatoric`
            and `binned_epistemic` also by method. The coordinate `bin` is the mean swept input.
        """
        variances = self.test_observations[["least_error", "true_noise"]]
        condition_count, target_count = variances["true_noise"].shape
        sizes = {"condition": condition_count, "target": target_count}
        for variable in ("aleatoric", "epistemic"):
            variances[variable] = _stack_methods(predictions_by_method.values(), variable, sizes)
        x = self.test_observations["x"].sel(input=self.swept_input.name, drop=True).rename("along")
        binned = (
            variances.assign(bin=x)
            .groupby_bins(x, BIN_COUNT)
            .mean(skipna=False)
            .dropna("along_bins", subset=["bin"])
            .swap_dims(along_bins="bin")
            .drop_vars("along_bins")
            .rename({variable: f"binned_{variable}" for variable in variances})
        )
        return describe_variables(binned, descriptions={"bin": describe_column(self.swept_input)})


def _stack_methods(
    predictions: Collection[xr.Dataset], variable: str, sizes: Mapping[str, int]
) -> "xr.Variable[Any, Any, Any]":
    """Stack `variable` by method. `sizes` gives the shape even if `predictions` is empty."""
    values = [prediction[variable] for prediction in predictions]
    return xr.Variable(("method_name", *sizes), np.reshape(values, (len(values), *sizes.values())))


def _compute_two_sigma_quantiles(prediction: xr.Dataset) -> dict[str, xr.DataArray]:
    shape, ones = shapes.from_variables(prediction), xr.ones_like(prediction["mean"])
    mean, variance = (
        prediction["mean"].values,
        (prediction["aleatoric"] + prediction["epistemic"]).values,
    )
    latent_mean = get_latent_values(prediction, "latent_mean", mean)
    latent_sd = get_latent_values(prediction, "latent_var", variance) ** 0.5
    support = Support.from_variables(prediction)

    def compute_quantile(level: float) -> xr.DataArray:
        quantile = shapes.compute_standard_quantile(shape, level)
        if support:
            offset = support.from_latent(latent_mean + latent_sd * quantile) - mean
            quantile = offset / np.sqrt(np.where(variance > 0, variance, 1))
        return ones * quantile

    return {name: compute_quantile(level) for name, level in TWO_SIGMA_LEVELS.items()}


def _select_extreme_quantiles(prediction: xr.Dataset) -> dict[str, xr.DataArray]:
    names = select_quantile_names(prediction)
    return {
        variable: prediction[names[index]] if names else np.nan * prediction["mean"]
        for variable, index in EXTREME_QUANTILES.items()
    }


def _select_swept_input(
    inputs: tuple[Column, ...], conditions: pd.DataFrame, preferred_name: str | None
) -> Column:
    """Return the input `preferred_name`, or else the numeric one with the most distinct values."""
    distinct_counts = conditions.nunique()

    def get_priority(column: Column) -> tuple[bool, bool, int]:
        return column.name == preferred_name, not column.categories, distinct_counts[column.name]

    return max(inputs, key=get_priority)


def _select_line(conditions: pd.DataFrame, swept_input: Column, is_test: Mask) -> Mask:
    """Return the conditions on the line with the most test conditions; of ties, the middle line.

    The choice depends on no measurement or prediction, so it cannot favour a method.
    """
    fixed_inputs = conditions.copy()
    fixed_inputs[swept_input.name] = 0
    line_indices = fixed_inputs.groupby(list(fixed_inputs)).ngroup().to_numpy()
    test_counts = np.bincount(line_indices[is_test])
    candidates = np.flatnonzero(test_counts == test_counts.max())
    return np.equal(line_indices, candidates[len(candidates) // 2])


def _build_points(conditions: pd.DataFrame, swept_input: Column, is_on_line: Mask) -> pd.DataFrame:
    """Return inputs along the line, spanning the range of `swept_input` over all `conditions`."""
    values = conditions[swept_input.name]
    build_grid: Any = np.geomspace if swept_input.log else np.linspace
    grid = swept_input.categories or build_grid(values.min(), values.max(), POINT_COUNT)
    points = conditions.iloc[[is_on_line.argmax()] * len(grid)].reset_index(drop=True)
    points[swept_input.name] = grid
    return points
