"""Apply the metrics to labelled predictions, run by run; lazily if dask backs the predictions."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema, select_conditions
from secondguess.core.quantiles import select_quantile_names
from secondguess.core.repeats import Repeats
from secondguess.core.variables import TARGET_SQUARED, Description, describe_variables
from secondguess.densities import shapes
from secondguess.densities.support import LATENT_VARIABLES, SUPPORT_VARIABLES, Support
from secondguess.metrics import curves
from secondguess.metrics.definitions import METRICS
from secondguess.metrics.run import Detail, Run
from secondguess.metrics.terms import TERMS

REQUIRED_VARIABLES = ("mean", "aleatoric", "epistemic")
OPTIONAL_VARIABLES = ("covariance", "variance", "second_variance", "second_shift")
SELECTOR_VARIABLES = ("fold", "in_region")  # select the conditions to score; the same for targets


class Statistic(NamedTuple):
    """Output variables that one function computes together from a run."""

    variables: dict[str, Description]
    compute: Callable[[Run], Any]
    """Returns the variables' values, in an array-like of `shape`."""
    coords: dict[str, Any] = {}
    """The labels of the variables' extra dimension, if they are not scalars."""
    detail: Detail = Detail.QUANTILES
    """The values are NaN for a run with less."""

    @property
    def shape(self) -> list[int]:
        return [len(self.variables), *map(len, self.coords.values())]

    def compute_flat_values(self, run: Run | None) -> Floats | float:
        """Return the values of all variables in one vector, or one NaN for all."""
        return np.ravel(self.compute(run)) if run and run.detail >= self.detail else np.nan


METRIC_VALUES = Statistic(
    {name: metric.description for name, metric in METRICS.items()},
    lambda run: [metric.compute(run) for metric in METRICS.values()],
)
REPEAT_VARIANCE = Statistic(
    {"repeat_variance": Description("Mean variance between repeats", TARGET_SQUARED)},
    lambda run: run.repeat_variance,
)
CURVES = [
    Statistic(
        {"share_below": Description("Fraction of measurements below the quantile")},
        curves.compute_quantile_curve,
        {"level": curves.QUANTILE_LEVELS},
        Detail.TOTAL_VARIANCE,
    ),
    Statistic(
        {
            "claimed_error": Description("Mean epistemic variance in the bin", TARGET_SQUARED),
            "observed_error": Description("Squared error of the mean in the bin", TARGET_SQUARED),
        },
        curves.compute_epistemic_curve,
        {"bin": np.arange(curves.BIN_COUNT)},
        Detail.SPLIT_VARIANCE,
    ),
    Statistic(
        {
            "claimed_total": Description("Mean total variance in the bin", TARGET_SQUARED),
            "observed_total": Description("Mean squared residual in the bin", TARGET_SQUARED),
        },
        curves.compute_variance_curve,
        {"bin": np.arange(curves.BIN_COUNT)},
        Detail.TOTAL_VARIANCE,
    ),
    Statistic(
        {
            "cell_bias": Description("Mean residual ÷ predicted σ in the cell"),
            "cell_spread": Description("RMSE ÷ predicted σ in the cell"),
        },
        curves.compute_strong_calibration,
        {"cell": np.arange(curves.GRID_SIZE**2)},
        Detail.TOTAL_VARIANCE,
    ),
    Statistic(
        {
            "rmse_left": Description("Relative RMSE without the largest variances"),
            "least_rmse_left": Description("Relative RMSE without the largest residuals"),
        },
        curves.compute_sparsification_curves,
        {"removed": curves.REMOVED_FRACTIONS},
        Detail.TOTAL_VARIANCE,
    ),
]
STATISTICS = [METRIC_VALUES, REPEAT_VARIANCE, *CURVES]
STATISTIC_DESCRIPTIONS = {
    **ChainMap(*(statistic.variables for statistic in STATISTICS)),
    "level": Description("Quantile level"),
    "bin": Description("Quantile bin of the predicted variance"),
    "cell": Description("Quantile cell of the predicted mean and variance"),
    "removed": Description("Fraction of measurements removed"),
}


def score_predictions(predictions: xr.Dataset, observations: xr.Dataset) -> xr.Dataset:
    """Return every metric, by target and by any other dimension of `predictions`, such as `seed`.

    Args:
        predictions: `mean`, `aleatoric` and `epistemic`, labelled by `condition` and `target`.
        observations: Measurements of those conditions and targets, and possibly of others.

    Returns:
        One variable per metric. All are NaN for a run with a prediction that is not finite.
    """
    scores = _compute_statistics([METRIC_VALUES], *align_predictions(predictions, observations))
    return describe_variables(scores, [get_schema(observations)], METRIC_VALUES.variables)


def score_with_curves(predictions: xr.Dataset, observations: xr.Dataset) -> xr.Dataset:
    """Return `STATISTICS`, and `<metric>_terms` for each of `TERMS`, given aligned arguments.

    The terms' dimension `unit` is the condition's index. They are NaN where it is not scored.
    """
    condition_count = observations.sizes["condition"]

    def compute_terms(name: str, run: Run) -> Floats:
        values = TERMS[name].compute(run)
        if len(values) == condition_count:
            return values
        padded = np.full(condition_count, np.nan)
        padded[run.condition_indices] = values
        return padded

    terms = [
        Statistic(
            {f"{name}_terms": METRICS[name].description},
            partial(compute_terms, name),
            {"unit": range(condition_count)},
            METRICS[name].detail,
        )
        for name in TERMS
    ]
    return _compute_statistics(STATISTICS + terms, predictions, observations)


def list_required_variables(predictions: Mapping[Any, Any]) -> list[str]:
    """Return the names of the variables that must be present, and finite unless the fit failed."""
    return ["mean", *(select_quantile_names(predictions) or ["aleatoric", "epistemic"])]


def get_detail(predictions: xr.Dataset) -> Detail:
    """Return whether `predictions` give quantiles, a total variance or its split."""
    if select_quantile_names(predictions):
        return Detail.QUANTILES
    is_split = predictions.attrs.get("separates_variances", True)
    return Detail.SPLIT_VARIANCE if is_split else Detail.TOTAL_VARIANCE


def align_predictions(
    predictions: xr.Dataset, observations: xr.Dataset
) -> tuple[xr.Dataset, xr.Dataset]:
    """Match `predictions` with `observations` by label, never by position or by broadcasting.

    Returns:
        The predictions in the order of the observed conditions, and the observations of the
        predicted conditions and targets only.

    Raises:
        UserError: If a required variable is missing, or a label is duplicated or not observed.
    """
    for name in list_required_variables(predictions):
        if name not in predictions or not {"condition", "target"} <= set(predictions[name].dims):
            raise UserError(f"the predictions need {name!r}, by `condition` and `target`")
    for dim in ("condition", "target"):
        labels = predictions.indexes.get(dim)
        if labels is None or labels.has_duplicates:
            raise UserError(f"the predictions need a unique label for each {dim}")
        if unknown_labels := labels.difference(observations.indexes[dim]).tolist():
            raise UserError(f"the predictions' {dim} {unknown_labels[0]!r} was not observed")
    is_predicted = observations.indexes["condition"].isin(predictions.indexes["condition"])
    observations = observations.sel(target=predictions["target"].values).load()
    if not is_predicted.all():
        observations = select_conditions(observations, is_predicted)
    if not predictions.indexes["condition"].equals(observations.indexes["condition"]):
        predictions = predictions.sel(condition=observations["condition"].values)
    if predictions.chunks:
        predictions = predictions.chunk(condition=-1)
    return predictions, observations


def _compute_statistics(
    statistics: list[Statistic], predictions: xr.Dataset, observations: xr.Dataset
) -> xr.Dataset:
    """Return `statistics` for every run of the aligned `predictions`.

    A run's values are packed into one vector, so that dask reads each run only once.
    """
    offsets = [0, *np.cumsum([math.prod(statistic.shape) for statistic in statistics]).tolist()]
    value_count = offsets[-1]
    _, group = np.unique(observations["group"].values, return_inverse=True)
    condition_of = observations["condition_of"].values

    names = [*list_required_variables(predictions), *OPTIONAL_VARIABLES, *SELECTOR_VARIABLES]
    names += [*SUPPORT_VARIABLES, *LATENT_VARIABLES, *shapes.select_shape_names(predictions)]
    inputs = {name: predictions[name] for name in names if name in predictions}
    detail = get_detail(predictions)
    if "true_mean" in observations:
        inputs["true_mean"] = observations["true_mean"]

    def compute_packed_values(*arrays: Floats) -> Floats:
        """Loop over the runs. `np.vectorize` would copy each run's values once more."""
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        packed = np.empty((*shape, value_count))
        for index in np.ndindex(shape):
            y, *fields = (np.broadcast_to(a, (*shape, a.shape[-1]))[index] for a in arrays)
            run = _build_run(y, condition_of, group, dict(zip(inputs, fields, strict=True)), detail)
            with np.errstate(divide="ignore", invalid="ignore"):  # a variance of 0 is valid
                for statistic, (start, stop) in zip(statistics, pairwise(offsets), strict=True):
                    packed[index][start:stop] = statistic.compute_flat_values(run)
        return packed

    packed = xr.apply_ufunc(
        compute_packed_values,
        observations["y"],
        *inputs.values(),
        input_core_dims=[["measurement"]] + [["condition"]] * len(inputs),
        output_core_dims=[["value"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"value": value_count}},
        keep_attrs=False,
    )
    run_dims, run_shape = packed.dims[:-1], packed.shape[:-1]
    variables, coords = {}, dict(packed.coords)
    for statistic, (start, stop) in zip(statistics, pairwise(offsets), strict=True):
        block = packed.data[..., start:stop].reshape(*run_shape, *statistic.shape)
        for name, values in zip(
            statistic.variables, np.moveaxis(block, len(run_dims), 0), strict=True
        ):
            variables[name] = (*run_dims, *statistic.coords), values
        coords.update(statistic.coords)
    return xr.Dataset(variables, coords)


def _build_run(
    y: Floats, condition_of: Indices, group: Indices, arrays: dict[str, Any], detail: Detail
) -> Run | None:
    """Return the run, or None if a tested prediction is not finite or no test value exists.

    `y` and `condition_of` have the shape (measurement,); `group` and `arrays` have (condition,).
    """
    is_tested = arrays.pop("fold", np.zeros(len(group))) >= 0
    is_in_region = arrays.pop("in_region", np.zeros(len(group))) > 0
    if not all(
        np.isfinite(arrays[name][is_tested]).all() for name in list_required_variables(arrays)
    ):
        return None

    def select_run(mask: Mask) -> Run | None:
        if not mask.any():
            return None
        masked_y = y if mask.all() else np.where(mask[condition_of], y, np.nan)
        repeats, indices = Repeats.from_measurements(masked_y, condition_of)
        fields = {name: values[indices] for name, values in arrays.items()}
        support = Support.from_variables(fields)
        fields = {name: values for name, values in fields.items() if name not in SUPPORT_VARIABLES}
        shape_variables = {name: fields.pop(name) for name in shapes.select_shape_names(arrays)}
        fields["standardised_distribution"] = shapes.from_variables(shape_variables)
        fields["quantiles"] = {name: fields.pop(name) for name in select_quantile_names(arrays)}
        if fields["quantiles"]:
            fields["aleatoric"] = fields["epistemic"] = np.full(len(indices), np.nan)
        if not len(indices):
            return None
        return Run(repeats, indices, group[indices], support=support, detail=detail, **fields)

    run = select_run(is_tested & ~is_in_region)
    return run and replace(run, region=select_run(is_tested & is_in_region))
