"""Train one method on one split, all seeds and folds together, and predict the test conditions."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import xarray as xr

from secondguess.core.checkpoints import CheckpointStore, enable_checkpoints
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.errors import NotApplicableError, UserError
from secondguess.core.files import write_atomically
from secondguess.core.observations import get_schema, hash_observations, select_conditions
from secondguess.core.problem import MethodSettings
from secondguess.core.registry import METHODS
from secondguess.core.serialization import DIAGNOSIS_KEYS, serialize_fields
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.splits import Fold, Split
from secondguess.model.fitting import parse_method_settings
from secondguess.model.model import Model
from secondguess.pipeline.stages._loss_curves import collect_loss_curves
from secondguess.pipeline.stages._selection import check_selection, select_trials
from secondguess.pipeline.stages._training import (
    ModelKey,
    compute_folds,
    is_resource_error,
    record_failure,
    train_models,
    use_worker_processes,
)
from secondguess.study.overrides import apply_overrides
from secondguess.study.paths import get_checkpoint_directory, get_model_path

log = logging.getLogger(__name__)


def run_job(
    observations_path: Path,
    predictions_path: Path,
    models_directory: Path,
    training_path: Path,
    *,
    split: Split,
    method: str,
    settings: dict[str, Any],
    seeds: list[int],
    code_fingerprint: str,
    trials: Sequence[dict[str, Any]] = (),
    trial_paths: Sequence[Path] = (),
) -> None:
    """Train a model for each seed and fold, and store the models and their test predictions.

    A method that fails or does not apply leaves no models, and a store whose attribute `failed` or
    `skipped` gives the reason, so that the rest of the study completes.

    Args:
        observations_path: The store of the data set.
        predictions_path: The store to write, with the dimensions seed, condition and target.
        models_directory: The directory in which to save the models.
        training_path: The store to write, of any loss curves, trial scores and chosen trials.
        split: The definition of the folds.
        method: The name of a method, or the path of a plugin file.
        settings: The method's fixed settings, as in the study file.
        seeds: The seeds, each of which draws its own folds.
        code_fingerprint: Identifies the code, so that only its own checkpoints are resumed.
        trials: The searched settings of each trial, if the method is tuned.
        trial_paths: The scores of each of `trials`. Each seed and fold trains with its best one.
    """
    observations = open_store(observations_path).load()
    folds = compute_folds(observations, split, seeds)
    candidates = [
        parse_method_settings(method, apply_overrides(settings, trial)) for trial in trials or [{}]
    ]
    searched_keys = [key.partition(".")[0] for trial in trials for key in trial]
    record: dict[str, Any] = {
        "method": method,
        "settings": candidates[0].model_dump(mode="json") | dict.fromkeys(searched_keys, "tuned"),
        "split": split.model_dump(exclude_none=True),
        "data_sha256": hash_observations(observations),
    }
    trial_stores = [open_store(path).load() for path in trial_paths]
    selection = select_trials(trial_stores, trials) if trials else xr.Dataset()
    checkpoint_directory = get_checkpoint_directory(models_directory)
    with (
        enable_checkpoints(checkpoint_directory, code_fingerprint) as checkpoints,
        use_worker_processes(),
    ):
        try:
            choices = dict.fromkeys(folds, 0)
            if trials:
                check_selection(selection, trial_stores)
                choices = selection["chosen_trial"].to_series().to_dict()
            models = _train_choices(observations, folds, method, candidates, choices, checkpoints)
            predictions = _predict_test_conditions(models, folds, observations, split)
        except Exception as error:
            if _should_stop_job(error, method):
                raise
            models, predictions = {}, xr.Dataset(attrs=record_failure(error, method))
        with write_atomically(models_directory) as directory:
            _save_models(models, method, directory)
            write_store(selection.merge(collect_loss_curves(models), join="outer"), training_path)
            write_store(predictions.assign_attrs(record), predictions_path)
    _log_warnings(predictions.attrs.get("diagnoses", []))


def _train_choices(
    observations: xr.Dataset,
    folds: dict[ModelKey, Fold],
    method: str,
    candidates: list[MethodSettings],
    choices: dict[ModelKey, int],
    checkpoints: CheckpointStore,
) -> dict[ModelKey, Model]:
    """Train each fold with the candidate whose index is in `choices`, one stack per candidate."""
    models: dict[ModelKey, Model] = {}
    for choice in sorted(set(choices.values())):
        keys = [key for key in folds if choices[key] == choice]
        tasks = ((select_conditions(observations, folds[key].train), key[0]) for key in keys)
        scope = checkpoints.create_scope(f"trial {choice}")
        models |= zip(keys, train_models(tasks, method, candidates[choice], scope), strict=True)
    return {key: models[key] for key in folds}


def _should_stop_job(error: Exception, method: str) -> bool:
    """Return whether a retry or another setting could resolve `error`, which `method` raised."""
    if isinstance(error, NotApplicableError):
        return False
    is_built_in = method in METHODS.list_names()
    return is_resource_error(error, method) or (is_built_in and isinstance(error, UserError))


def _log_warnings(diagnoses: list[dict[str, Any]]) -> None:
    counts = Counter(diagnosis["warning"] for diagnosis in diagnoses if diagnosis["warning"])
    for warning, count in counts.items():
        log.warning("warning: %s (%d of %d fits)", warning, count, len(diagnoses))


def _save_models(models: dict[ModelKey, Model], method: str, directory: Path) -> None:
    directory.mkdir()
    for (seed, fold_index), model in models.items():
        if model.has_diverged:
            log.warning("%s diverged for seed %d, fold %d", method, seed, fold_index)
        model.save(get_model_path(directory, seed, fold_index))


def _predict_test_conditions(
    models: dict[ModelKey, Model],
    folds: dict[ModelKey, Fold],
    observations: xr.Dataset,
    split: Split,
) -> xr.Dataset:
    """Return predictions by seed, condition and target, with the cost and the diagnoses as attrs.

    The variable `fold` is −1 for a condition that only other seeds test.
    """
    by_seed: dict[int, list[xr.Dataset]] = {}
    for (seed, fold_index), model in models.items():
        predicted = model.predict(select_conditions(observations, folds[seed, fold_index].test))
        predicted = predicted.assign(fold=xr.full_like(predicted.condition, fold_index))
        by_seed.setdefault(seed, []).append(predicted)
    predictions = xr.concat(
        [xr.concat(by_fold, "condition").sortby("condition") for by_fold in by_seed.values()],
        xr.Variable("seed", list(by_seed)),
        join="outer",
        fill_value={"fold": -1},
    )
    if split.share and split.hold_out:
        x = observations["x"].sel(condition=predictions["condition"]).values
        predictions["in_region"] = (
            "condition",
            split.compute_region_mask(get_schema(observations), x),
        )
    diagnoses = _list_diagnoses(models)
    records = [model.record for model in models.values()]
    cost = {
        "device": " and ".join(sorted({record["device"] for record in records})),
        "training_seconds": fmean(record["training_seconds"] for record in records),
    }
    return predictions.chunk(seed=1, target=1).assign_attrs(cost, diagnoses=diagnoses)


def _list_diagnoses(models: dict[ModelKey, Model]) -> list[dict[str, Any]]:
    """Return a record for every model and target, or none if no model has a diagnosis."""
    diagnoses = {key: model.diagnoses() for key, model in models.items()}
    if not any(diagnoses.values()):
        return []
    return [
        {"seed": seed, "fold": fold_index, "target": target.name}
        | serialize_fields(by_target.get(target.name, Diagnosis({})), DIAGNOSIS_KEYS)
        for (seed, fold_index), by_target in diagnoses.items()
        for target in models[seed, fold_index].schema.targets
    ]
