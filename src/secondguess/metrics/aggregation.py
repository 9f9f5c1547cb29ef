"""Score all methods of a study into one dataset, which includes failed and skipped runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from dask.base import compute
from dask.delayed import delayed

from secondguess.core.arrays import Indices
from secondguess.core.progress import track_progress
from secondguess.core.variables import NATS, Description
from secondguess.metrics.comparison import DIFFERENCE_VARIABLES, PairedLossAccumulator
from secondguess.metrics.definitions import METRICS
from secondguess.metrics.scoring import (
    REQUIRED_VARIABLES,
    STATISTIC_DESCRIPTIONS,
    align_predictions,
    get_detail,
    list_required_variables,
    score_with_curves,
)
from secondguess.metrics.terms import TERMS

FIT_DIMS = ("dataset", "split", "method_name")
MAX_LOSSES_IN_MEMORY = 1_000_000  # for each of `TERMS`, unless one seed has more
SCORE_DESCRIPTIONS = STATISTIC_DESCRIPTIONS | {
    "status": Description("Whether the run finished, or why not"),
    "detail": Description("What the method predicts: 0 quantiles, 1 a total variance, 2 its split"),
    "training_seconds": Description("Training time of one model", "s"),
    "simulated": Description("Whether the data are simulated"),
    "rival": Description("Method that is compared against"),
    "metric": Description("Metric"),
    "difference": Description("Ranking score minus the rival's", NATS),
    "difference_low": Description("Lower 95% bound of the difference", NATS),
    "difference_high": Description("Upper 95% bound of the difference", NATS),
    "p_value": Description("Two-sided p-value of the paired difference from the rival"),
    "standard_error": Description("Standard error over seeds and groups", "unit of the metric"),
}


def score_methods(
    predictions_by_method: Mapping[str, xr.Dataset], observations: xr.Dataset, seeds: Sequence[int]
) -> dict[str, xr.Dataset]:
    """Score and compare the methods on one split of one data set.

    dask scores a few seeds at a time, so that memory does not grow with the number of seeds.

    Args:
        predictions_by_method: Predictions by seed, condition and target. A method that did not run
            has no variables, and the reason in its attribute `failed` or `skipped`.
        observations: The data set.
        seeds: The seeds to score.

    Returns:
        For each method: the metrics, curves and `status` by seed and target, `training_seconds`,
        `detail`, and the `DIFFERENCE_VARIABLES` by target and `rival`, which labels the comparator.
        `p_value` and `standard_error` are also by `metric`, for those in `TERMS`.
    """
    finished = {
        method: predictions
        for method, predictions in predictions_by_method.items()
        if "mean" in predictions
    }
    finished_scores = _score_in_batches(finished, observations, list(seeds)) if finished else {}
    scores_by_method = {}
    for method, predictions in predictions_by_method.items():
        if method in finished:
            scores = finished_scores[method]
        else:
            scores = _build_unfinished_scores(predictions.attrs, observations, seeds)
        scores_by_method[method] = scores.assign(
            training_seconds=predictions.attrs.get("training_seconds", np.nan),
            detail=float(get_detail(predictions)),
        )
    return scores_by_method


def merge_scores(scores_by_fit: Mapping[Any, xr.Dataset]) -> xr.Dataset:
    """Merge results of `score_methods`, keyed by (dataset, split, method), into one dataset.

    A combination of labels without a run has NaN metrics and an empty `status`.
    """
    labels = {
        dim: list(dict.fromkeys(names))
        for dim, names in zip(FIT_DIMS, zip(*scores_by_fit, strict=True), strict=True)
    }
    parts = [scores.reindex(rival=labels["method_name"]) for scores in scores_by_fit.values()]
    targets = list(dict.fromkeys(target for part in parts for target in part.indexes["target"]))
    fill_values = dict.fromkeys(parts[0], np.nan) | {"status": ""}
    merged = xr.full_like(parts[0].reindex(target=targets), fill_values)
    merged = merged.expand_dims(labels).copy(deep=True)
    for fit, part in zip(scores_by_fit, parts, strict=True):
        indices: dict[Any, Any] = {
            dim: labels[dim].index(name) for dim, name in zip(FIT_DIMS, fit, strict=True)
        }
        indices["target"] = [targets.index(target) for target in part.indexes["target"]]
        for name, values in part.items():
            variable = merged.variables[name]
            indexer = {dim: index for dim, index in indices.items() if dim in variable.dims}
            variable[indexer] = values.variable
    return merged.transpose(*FIT_DIMS, "seed", "target", ...)


def _score_in_batches(
    predictions_by_method: Mapping[str, xr.Dataset], observations: xr.Dataset, seeds: list[int]
) -> dict[str, xr.Dataset]:
    """Return each method's scores and paired comparisons. All methods test the same conditions."""
    methods = list(predictions_by_method)
    aligned = [align_predictions(predictions_by_method[method], observations) for method in methods]
    _, test_observations = aligned[0]
    _, group_indices = np.unique(test_observations["group"].values, return_inverse=True)
    accumulators = {
        target: _create_accumulators(
            len(methods), test_observations.sel(target=target), group_indices
        )
        for target in test_observations.indexes["target"]
    }
    losses_per_seed = len(methods) * len(accumulators) * len(group_indices)
    batch_size = max(MAX_LOSSES_IN_MEMORY // losses_per_seed, 1)

    def score_batch(batch_seeds: list[int]) -> list[xr.Dataset]:
        tasks = (
            delayed(_score_with_status)(predictions.sel(seed=batch_seeds), test_observations)
            for predictions, _ in aligned
        )
        batch = compute(*tasks)
        for name in TERMS:
            terms = [
                scores[f"{name}_terms"].transpose("target", "seed", "unit") for scores in batch
            ]
            for target_index, by_metric in enumerate(accumulators.values()):
                for seed_terms in zip(
                    *(array.values[target_index] for array in terms), strict=True
                ):
                    by_metric[name].add_seed(seed_terms)
        # The scores are views of the array that holds the terms, so only a copy releases it.
        return [scores.drop_dims("unit").copy(deep=True) for scores in batch]

    starts = track_progress("scoring", range(0, len(seeds), batch_size))
    batches = [score_batch(seeds[start : start + batch_size]) for start in starts]
    comparisons = xr.concat(list(map(_compare_methods, accumulators.values())), "target")
    comparisons = comparisons.assign_coords(rival=methods, metric=list(TERMS))
    return {
        method: _concatenate_seeds([batch[index] for batch in batches]).merge(
            comparisons.isel(method_name=index)
        )
        for index, method in enumerate(methods)
    }


def _concatenate_seeds(batches: list[xr.Dataset]) -> xr.Dataset:
    return xr.concat(batches, "seed") if len(batches) > 1 else batches[0]


def _create_accumulators(
    method_count: int, observations: xr.Dataset, group_indices: Indices
) -> dict[str, PairedLossAccumulator]:
    """Return an accumulator for each of `TERMS`, given `observations` of one target."""
    is_measured = observations["y"].notnull().values
    counts = np.bincount(observations["condition_of"].values, is_measured, len(group_indices))
    return {
        name: PairedLossAccumulator(
            method_count, group_indices, counts if terms.is_by_measurement else 1.0
        )
        for name, terms in TERMS.items()
    }


def _compare_methods(accumulators: Mapping[str, PairedLossAccumulator]) -> xr.Dataset:
    """Return one target's comparisons, given its `accumulators` by metric."""
    means = {name: accumulator.estimate_means() for name, accumulator in accumulators.items()}
    differences = {
        name: accumulator.estimate_differences(METRICS[name].finite_ideal)
        for name, accumulator in accumulators.items()
    }
    ranking = differences["nll" if np.isnan(means["pair_nll"].mean).all() else "pair_nll"]
    pair_dims = ("method_name", "rival")
    intervals = zip(DIFFERENCE_VARIABLES, [ranking.mean, *ranking.compute_bounds()], strict=True)
    p_values = [estimate.compute_p_values() for estimate in differences.values()]
    standard_errors = [estimate.standard_error for estimate in means.values()]
    return xr.Dataset(
        {
            **{name: (pair_dims, values) for name, values in intervals},
            "p_value": (("metric", *pair_dims), p_values),
            "standard_error": (("metric", "method_name"), standard_errors),
        }
    )


def _score_with_status(predictions: xr.Dataset, observations: xr.Dataset) -> xr.Dataset:
    is_finite = abs(predictions[list_required_variables(predictions)].to_dataarray()) < np.inf
    is_valid = (is_finite | (predictions.get("fold", 0) < 0)).all(["variable", "condition"])
    status = xr.where(is_valid, "ok", "failed: the predictions are not finite").astype(object)
    return score_with_curves(predictions, observations).assign(status=status)


def _build_unfinished_scores(
    fit_record: Mapping[str, Any], observations: xr.Dataset, seeds: Sequence[int]
) -> xr.Dataset:
    """Return NaN scores, with the reason that `fit_record` gives as their `status`."""
    failure_status = "failed" if "failed" in fit_record else "skipped"
    coords = [("seed", seeds), observations["condition"][:1], observations["target"]]
    nan_predictions = xr.Dataset(dict.fromkeys(REQUIRED_VARIABLES, xr.DataArray(np.nan, coords)))
    (scores,) = _score_in_batches({"": nan_predictions}, observations, list(seeds)).values()
    status = f"{failure_status}: {fit_record[failure_status]}"
    return scores.assign(status=xr.full_like(scores["status"], status))
