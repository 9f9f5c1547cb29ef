"""Predict along one line through the inputs of each split, so that figures need no model."""

import logging
from pathlib import Path

import xarray as xr

from secondguess.core.errors import UserError
from secondguess.core.files import write_atomically
from secondguess.core.observations import get_schema
from secondguess.core.registry import METHODS
from secondguess.core.stores import open_store, write_store
from secondguess.datasets.sweeps import Sweep
from secondguess.model.model import Model, load
from secondguess.study.config import Fit, Study
from secondguess.study.paths import get_model_path, get_sweep_path

log = logging.getLogger(__name__)


def run_job(
    observation_paths: list[Path],
    model_directories: list[Path],
    sweeps_directory: Path,
    *,
    study: Study,
) -> None:
    """Store a sweep for each data set and split, from the models of the first seed and fold.

    Args:
        observation_paths: The stores of observations, in the order of `study.datasets`.
        model_directories: The directories of models, in the order of `study.list_fits()`.
        sweeps_directory: The directory of stores to write.
        study: The study, which supplies the splits, the methods and the seeds.
    """
    seed = study.seeds[0]
    model_paths = {
        fit: get_model_path(models_directory, seed, fold=0)
        for fit, models_directory in zip(study.list_fits(), model_directories, strict=True)
    }
    with write_atomically(sweeps_directory) as directory:
        directory.mkdir()
        for dataset, observations_path in zip(study.datasets, observation_paths, strict=True):
            observations = open_store(observations_path).load()
            if get_schema(observations).input_shape:
                continue  # an array input has no axis to sweep
            for split, definition in study.datasets[dataset].splits.items():
                models = {
                    method: _load_model(path, study, dataset, method)
                    for method in study.get_methods(dataset)
                    # A method that failed or was skipped has no model.
                    if (path := model_paths[Fit(dataset, split, method)]).exists()
                }
                sweep = _predict_sweep(
                    Sweep.from_observations(observations, definition, seed), models
                )
                write_store(
                    sweep.assign_attrs(seed=seed), get_sweep_path(directory, dataset, split)
                )


def _load_model(path: Path, study: Study, dataset: str, method: str) -> Model:
    """Load the model at `path`, trusting the plugin and the backbone that `study` names for it."""
    return load(path, study.methods[method].method, backbone=study.get_backbone(dataset, method))


def _predict_sweep(sweep: Sweep, models: dict[str, Model]) -> xr.Dataset:
    predictions = {}
    for method, model in models.items():
        try:
            predictions[method] = model.predict(sweep.points)
        except Exception as error:
            # A plugin may predict only at the data, and a user's estimator only before saving.
            if model.method in METHODS.list_names() and not isinstance(error, UserError):
                raise
            log.exception("%s cannot predict along the sweep, so it is not drawn", method)
    result = sweep.attach_predictions(predictions)
    if "least_error" not in sweep.test_observations:
        return result
    test_predictions = {
        method: models[method].predict(sweep.test_observations) for method in predictions
    }
    return result.merge(sweep.bin_variances(test_predictions))
