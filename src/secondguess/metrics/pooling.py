"""A method's calibration on one case, with its seeds pooled.

A case is one target of one data set under one split. `case_metrics` holds its metrics by method and
seed, and `runs` holds one method's metrics by seed.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.summaries import UNIT_RATIO_RANGE

CALIBRATION_TOLERANCE = 1.5
"""A predicted variance is calibrated within this factor of the observed one, either way."""


class VarianceRatios(NamedTuple):
    """Predicted ÷ observed variances. A ratio is NaN if the observed variance is unresolved."""

    epistemic: float
    aleatoric: float


def list_failures(runs: xr.Dataset) -> list[str]:
    """Return the `status` of each of `runs` that failed or was skipped."""
    return [str(status) for status in runs["status"].values if status != "ok"]


def compute_pooled_epistemic_ratio(runs: xr.Dataset) -> float:
    """Return the predicted ÷ the observed epistemic variance of `runs`, or NaN if unresolved.

    Each is averaged over seeds before the division, because a mean of ratios is biased upwards.
    """
    predicted, true_error, estimated_error, standard_error = (
        runs[name].values.mean()
        for name in ("mean_epistemic", "true_error", "mean_error", "mean_error_se")
    )
    if true_error > 0:
        return predicted / true_error
    return predicted / estimated_error if estimated_error > standard_error else np.nan


def compute_variance_ratios(runs: xr.Dataset) -> VarianceRatios:
    """Return the epistemic and aleatoric ratios of `runs`, pooled over seeds."""
    aleatoric_ratio = runs["aleatoric_ratio"].values.mean()
    return VarianceRatios(compute_pooled_epistemic_ratio(runs), aleatoric_ratio)


def is_within_tolerance(ratio: float) -> bool:
    """Return whether `ratio` is within `CALIBRATION_TOLERANCE` of 1; False for NaN."""
    return 1 / CALIBRATION_TOLERANCE <= ratio <= CALIBRATION_TOLERANCE


def is_calibrated(runs: xr.Dataset) -> bool:
    """Return whether all `runs` finished, with both variance ratios within tolerance."""
    return not list_failures(runs) and all(map(is_within_tolerance, compute_variance_ratios(runs)))


def compare_with_truth(case_metrics: xr.Dataset) -> pd.DataFrame:
    """Return one row per method of a case whose true mean is known.

    `true_ratio` is the pooled epistemic ratio, and `true_ratio_se` its standard error.
    `true_coverage_90` and `true_error` are means over seeds. `relative_error` is `true_error`
    divided by the lowest of any method.
    """
    pooled = case_metrics[["true_error", "true_coverage_90"]].mean("seed", skipna=False)
    methods = list(case_metrics.indexes["method_name"])
    method_runs = [case_metrics.sel(method_name=method) for method in methods]
    true_error = pooled["true_error"]
    return pd.DataFrame(
        {
            "method": methods,
            "true_ratio": [compute_pooled_epistemic_ratio(runs) for runs in method_runs],
            "true_ratio_se": [_estimate_ratio_standard_error(runs) for runs in method_runs],
            "true_coverage_90": pooled["true_coverage_90"].values,
            "true_error": true_error.values,
            "relative_error": (true_error / true_error.to_series().min()).values,
        }
    )


def summarise_worst_cases(truth_table: pd.DataFrame) -> pd.DataFrame:
    """Return each method's worst values over the cases that it finished.

    `truth_table` concatenates results of `compare_with_truth`. The column `honest` counts the cases
    whose ratio is in `UNIT_RATIO_RANGE`.
    """
    finished = truth_table.dropna(subset="true_ratio")
    with np.errstate(divide="ignore"):
        finished = finished.assign(
            log_ratio=np.abs(np.log(finished["true_ratio"])),
            is_unit_ratio=finished["true_ratio"].between(*UNIT_RATIO_RANGE),
        )
    worst_values = finished.groupby("method", sort=False).agg(
        cases=("true_ratio", "size"),
        honest=("is_unit_ratio", "sum"),
        worst_log_ratio=("log_ratio", "max"),
        least_coverage=("true_coverage_90", "min"),
        worst_relative_error=("relative_error", "max"),
    )
    return worst_values.reset_index()


def _estimate_ratio_standard_error(runs: xr.Dataset) -> float:
    """Return the pooled epistemic ratio's standard error over seeds, by the delta method."""
    residuals = runs["mean_epistemic"] - compute_pooled_epistemic_ratio(runs) * runs["true_error"]
    return (residuals.to_series().sem(skipna=False) / runs["true_error"].mean()).item()
