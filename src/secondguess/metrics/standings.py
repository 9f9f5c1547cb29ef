"""Compare one case's methods on any one metric. `ranking` compares them on the ranking score."""

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Mask
from secondguess.core.summaries import CONFIDENCE_LEVEL, compute_mean_and_sd
from secondguess.metrics.comparison import Estimate
from secondguess.metrics.definitions import HIGHEST, METRICS, Metric
from secondguess.metrics.pooling import compute_pooled_epistemic_ratio, list_failures
from secondguess.metrics.ranking import BEHIND, BEST, NOT_APPLICABLE, TIED, find_applicable_methods
from secondguess.metrics.terms import TERMS

FAILED, SKIPPED, UNDEFINED = "failed", "skipped", "undefined"  # further values of `standing`


def compare_on_metric(case_metrics: xr.Dataset, name: str) -> pd.DataFrame:
    """Return one row per method of `case_metrics`, for the metric `name`.

    `mean` and `sd` are over seeds, and `standard_error` is NaN unless the metric is in `TERMS`.
    `standing` is `BEST` for the mean nearest to the ideal, `TIED` for a method that a paired test
    does not separate from it, or `BEHIND`; it is empty if the metric has no ideal. Without a mean,
    it is `FAILED`, `SKIPPED`, `NOT_APPLICABLE` or `UNDEFINED`.
    """
    values = case_metrics[name].transpose("method_name", "seed").values
    table = pd.DataFrame(
        [compute_mean_and_sd("mean", row).values() for row in values],
        pd.Index(case_metrics.indexes["method_name"], name="method"),
        ["mean", "sd"],
    )
    if name == "epistemic_ratio":
        runs = (case_metrics.isel(method_name=index) for index in range(len(table)))
        table["mean"] = list(map(compute_pooled_epistemic_ratio, runs))
    table["standard_error"] = (
        case_metrics["standard_error"].sel(metric=name).values if name in TERMS else np.nan
    )
    standings = _compute_standings(case_metrics, name, table["mean"].to_numpy(), values)
    standings[table["mean"].isna()] = UNDEFINED
    standings[~find_applicable_methods(case_metrics, name)] = NOT_APPLICABLE
    statuses = case_metrics[["status"]]
    for index in range(len(table)):
        if failures := list_failures(statuses.isel(method_name=index)):
            standings[index] = failures[0].partition(":")[0]
    return table.assign(standing=standings)


def _compute_standings(
    case_metrics: xr.Dataset, name: str, means: Floats, values: Floats
) -> np.typing.NDArray[np.object_]:
    """Return the standings of `means`, whose `values` have the shape (method, seed)."""
    metric = METRICS[name]
    if metric.ideal is None:
        return np.full(len(means), "", object)
    losses = _convert_to_losses(means[:, None], means, metric)[:, 0]
    is_finite = np.isfinite(losses)
    best_index = int(np.where(is_finite, losses, np.inf).argmin())
    if name in TERMS:
        best_method = case_metrics.indexes["method_name"][best_index]
        p_values = case_metrics["p_value"].sel(metric=name, rival=best_method).values
        is_separated = p_values < 1 - CONFIDENCE_LEVEL
    else:
        is_separated = _separate_by_seed(_convert_to_losses(values, means, metric), best_index)
    standings = np.where(is_finite & ~is_separated, TIED, BEHIND).astype(object)
    standings[is_finite & (losses == losses[best_index])] = BEST
    return standings


def _convert_to_losses(values: Floats, means: Floats, metric: Metric) -> Floats:
    """Orient `values` (method, seed) so that lower is better, on the side of each of `means`."""
    if (ideal := metric.finite_ideal) is None:
        return -values if metric.ideal == HIGHEST else values
    with np.errstate(divide="ignore"):
        deviations = np.log(values / ideal) if metric.is_ratio else values - ideal
    return np.where(means[:, None] < ideal, -deviations, deviations)


def _separate_by_seed(losses: Floats, best_index: int) -> Mask:
    """Return whether a paired t-test over seeds separates each row of `losses` from the best's.

    Only seeds in which both losses are finite count, because a pooled ratio can be defined where
    one seed's is not. Fewer than two allow no test, and then the method is not tied.
    """
    with np.errstate(invalid="ignore"):
        differences = pd.DataFrame(losses - losses[best_index]).replace([-np.inf, np.inf], np.nan)
    seed_counts = differences.count(axis=1).to_numpy()
    estimate = Estimate(
        differences.mean(axis=1).to_numpy(), differences.sem(axis=1).to_numpy(), seed_counts - 1.0
    )
    return np.logical_or(seed_counts < 2, estimate.compute_p_values() < 1 - CONFIDENCE_LEVEL)
