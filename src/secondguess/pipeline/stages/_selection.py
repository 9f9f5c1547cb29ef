"""Choose a trial for each seed and fold, from the scores that the stage `tune` stored."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from secondguess.core.errors import NotApplicableError

SELECTION_METRICS = ["pair_nll", "nll", "interval_score_90"]
"""Proper scores, in order of preference. The pair NLL needs repeats and both variances, and the
NLL needs a density."""
NO_TRIAL = -1


class TuningError(Exception):
    """No trial has a finite score for some seed and fold."""


def select_trials(
    trial_stores: Sequence[xr.Dataset], trials: Sequence[dict[str, Any]]
) -> xr.Dataset:
    """Return every trial's score and the best trial, separately for each seed and fold.

    Args:
        trial_stores: The output of each job of `tune`.
        trials: The searched settings of each.

    Returns:
        `trial_score` (trial, seed, fold): the mean over targets of `selection_metric` (seed, fold,
        target), the first of `SELECTION_METRICS` that is finite for any trial. It is NaN for a
        trial that failed. `chosen_trial` (seed, fold) is the first with the lowest, or `NO_TRIAL`.
        `trial_settings` (trial) holds JSON, and `trial_error` (trial) any exception's message.
    """
    scores = xr.concat(trial_stores, "trial", combine_attrs="drop")
    # With the logarithm, as with the NLLs, a target's unit only adds a constant.
    with np.errstate(divide="ignore"):
        scores["interval_score_90"] = np.log(scores["interval_score_90"])
    by_metric = scores[SELECTION_METRICS].to_dataarray("metric")
    by_metric = by_metric.where(np.isfinite(by_metric))
    selected = by_metric.isel(metric=by_metric.notnull().any("trial").argmax("metric"))
    trial_score = selected.drop_vars("metric").mean("target", skipna=False)
    best_trial = trial_score.fillna(np.inf).argmin("trial")
    errors = [store.attrs.get("failed", store.attrs.get("skipped", "")) for store in trial_stores]
    settings = [json.dumps(trial, ensure_ascii=False) for trial in trials]
    return xr.Dataset(
        {
            "trial_score": trial_score,
            "chosen_trial": xr.where(trial_score.notnull().any("trial"), best_trial, NO_TRIAL),
            "selection_metric": selected["metric"].variable.astype(object),
            "trial_settings": ("trial", np.array(settings, object)),
            "trial_error": ("trial", np.array(errors, object)),
        },
        coords={"trial": np.arange(len(trials)), "target": scores["target"]},
    )


def check_selection(selection: xr.Dataset, trial_stores: Sequence[xr.Dataset]) -> None:
    """Check that `select_trials(trial_stores, …)` chose a trial for each seed and fold.

    Raises:
        NotApplicableError: If the method applies to the data in no trial.
        TuningError: If every trial failed or diverged for some seed and fold.
    """
    if all("skipped" in store.attrs for store in trial_stores):
        raise NotApplicableError(trial_stores[0].attrs["skipped"])
    for (seed, fold_index), trial in selection["chosen_trial"].to_series().items():
        if trial == NO_TRIAL:
            reason = selection["trial_error"].values[0] or "its predictions are not finite"
            raise TuningError(
                f"no trial succeeded for seed {seed}, fold {fold_index}; trial 0: {reason}"
            )
