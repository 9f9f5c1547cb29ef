"""Score one trial of a method by cross-validation inside the training set of each seed and fold."""

from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from secondguess.core.checkpoints import CheckpointStore, enable_checkpoints
from secondguess.core.errors import add_error_context
from secondguess.core.observations import select_conditions
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.splits import Split
from secondguess.metrics.scoring import score_predictions
from secondguess.model.fitting import TrainingTask, parse_method_settings
from secondguess.pipeline.stages._selection import SELECTION_METRICS
from secondguess.pipeline.stages._training import (
    compute_folds,
    is_resource_error,
    record_failure,
    train_models,
    use_worker_processes,
)
from secondguess.study.paths import get_checkpoint_directory


def run_job(
    observations_path: Path,
    scores_path: Path,
    *,
    split: Split,
    method: str,
    settings: dict[str, Any],
    seeds: list[int],
    inner_fold_count: int,
    code_fingerprint: str,
) -> None:
    """Store `SELECTION_METRICS` by seed, fold and target, without using any fold's test set.

    A trial that raises an exception has NaN scores, and the reason as the attribute `failed` or
    `skipped`. Only `is_resource_error` stops the job, so that a full disk excludes no trial.

    Args:
        observations_path: The store of the data set.
        scores_path: The store to write.
        split: The definition of the outer folds.
        method: The name of a method, or the path of a plugin file.
        settings: The method's settings, including the trial's.
        seeds: The seeds, each of which draws its own outer and inner folds.
        inner_fold_count: The number of folds into which each training set is split, by group.
        code_fingerprint: Identifies the code, so that only its own checkpoints are resumed.
    """
    observations = open_store(observations_path).load()
    tasks = [
        (select_conditions(observations, fold.train), seed)
        for (seed, _), fold in compute_folds(observations, split, seeds).items()
    ]
    targets = observations["target"].values
    scores, attrs = np.full((len(tasks), len(targets), len(SELECTION_METRICS)), np.nan), {}
    with (
        enable_checkpoints(get_checkpoint_directory(scores_path), code_fingerprint) as checkpoints,
        use_worker_processes(),
    ):
        try:
            scores[:] = _cross_validate(tasks, method, settings, inner_fold_count, checkpoints)
        except Exception as error:
            if is_resource_error(error, method):
                raise
            attrs = record_failure(error, method)
        coords: dict[str, Any] = {
            "seed": seeds,
            "fold": np.arange(len(tasks) // len(seeds)),
            "target": targets,
            "metric": SELECTION_METRICS,
        }
        array = xr.DataArray(scores.reshape(len(seeds), -1, *scores.shape[1:]), coords)
        write_store(array.to_dataset("metric").assign_attrs(attrs), scores_path)


def _cross_validate(
    tasks: list[TrainingTask],
    method: str,
    settings: dict[str, Any],
    fold_count: int,
    checkpoints: CheckpointStore,
) -> list[xr.DataArray]:
    """Return the (target, metric) scores of each task's pooled out-of-fold predictions.

    The folds of all `tasks` train in one call, and therefore as one stack.
    """
    with add_error_context("tuning"):
        folds = [Split(folds=fold_count).split_observations(*task) for task in tasks]
    inner_tasks = (
        (select_conditions(observations, fold.train), seed)
        for (observations, seed), task_folds in zip(tasks, folds, strict=True)
        for fold in task_folds
    )
    models = train_models(inner_tasks, method, parse_method_settings(method, settings), checkpoints)
    scores = []
    for (observations, _), task_folds, task_models in zip(
        tasks, folds, batched(models, fold_count), strict=True
    ):
        predictions = [
            model.predict(select_conditions(observations, fold.test))
            for model, fold in zip(task_models, task_folds, strict=True)
        ]
        metrics = score_predictions(xr.concat(predictions, "condition"), observations)
        scores.append(metrics[SELECTION_METRICS].to_dataarray("metric").transpose("target", ...))
    return scores
