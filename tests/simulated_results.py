"""The results of a study of many data sets, from simulated metrics and without any training."""

import numpy as np
import pandas as pd
import xarray as xr
from factories import make_observations, make_predictions

from secondguess.metrics.aggregation import merge_scores, score_methods
from secondguess.report.results import DatasetResults, Results

FORECAST = pd.DataFrame(
    {"by_repeats": 0.29, "by_conditions": 0.78, "rough": 0.0}, pd.Index(["y0"], name="target")
).to_xarray()
SPLITS = {"5-fold": "5-fold cross-validation", "edge": "x0 ≥ 1 held out"}
INTERVAL_HALF_WIDTH = 0.05


def make_study_results(scores, dataset_names, methods):
    """Return calibrated results, given pair NLL `scores` of shape (data set, split, method).

    A NaN score is a skipped run. Every difference has an interval of ± `INTERVAL_HALF_WIDTH`.
    """
    rng = np.random.default_rng(0)
    y = rng.normal(size=(60, 1)) + rng.normal(size=(60, 2))
    observations = make_observations(np.arange(60), y).assign_attrs(simulated=True, about="")
    predictions = make_predictions(np.zeros(60), 1, 1).expand_dims(seed=[0, 1])
    template = score_methods({"template": predictions}, observations, [0, 1])["template"]
    splits = dict(list(SPLITS.items())[: np.shape(scores)[1]])
    labels = {"dataset": dataset_names, "split": list(splits), "method_name": methods}
    metrics = merge_scores({("", "", "template"): template}).drop_dims("rival")
    metrics = metrics.isel(dict.fromkeys(labels, 0), drop=True).expand_dims(labels)
    scores = xr.DataArray(np.array(scores, float), labels)
    metrics = metrics.where(scores.notnull()).assign(detail=metrics["detail"])
    metrics["status"] = metrics["status"].fillna("skipped: no reason")
    metrics["pair_nll"] = scores.broadcast_like(metrics["nll"])
    difference = (scores - scores.rename(method_name="rival")).expand_dims(target=["y0"])
    difference = difference.where(difference["method_name"] != difference["rival"])
    metrics = metrics.assign(
        difference=difference,
        p_value=(1.0 * (abs(difference) < INTERVAL_HALF_WIDTH)).expand_dims(
            metric=metrics["metric"].values
        ),
        difference_low=difference - INTERVAL_HALF_WIDTH,
        difference_high=difference + INTERVAL_HALF_WIDTH,
    ).assign_coords(simulated=("dataset", [True] * len(dataset_names)))
    fits = [
        dict(zip(("dataset", "split", "method"), fit, strict=True)) | {"record": {"settings": {}}}
        for fit in scores.to_series().index
    ]
    datasets = [
        DatasetResults(name, observations, methods, splits, {}, region_splits=["edge"])
        for name in dataset_names
    ]
    return Results("Title", metrics.copy(deep=True).assign_attrs(fits=fits, versions={}), datasets)
