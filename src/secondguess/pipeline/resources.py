"""What each job requests from the scheduler: memory, run time, a GPU and worker processes.

Snakemake evaluates a request again just before it starts the job, when the job's inputs exist.
Until then, a store that does not exist counts as empty.
"""

import json
import math
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from secondguess.core.registry import METHODS
from secondguess.pipeline import jobs
from secondguess.pipeline.fingerprint import find_imported_packages
from secondguess.pipeline.jobs import Wildcards
from secondguess.study.config import Fit, Study

MIN_MODELS_PER_WORKER = 3
"""With fewer, a worker process does not repay the time that it takes to start."""
RELATIVE_COSTS = {
    "hmc": 100,
    "bart": 20,
    **dict.fromkeys(["crossfit", "deup", "hetgpy"], 10),
    **dict.fromkeys(["catboost", "cqr", "ensemble", "ngboost", "random_priors"], 3),
}
"""The rough training time of one model at default settings. Any other method's is 1."""
INPUT_PRIORITY = 10**9
"""Of the jobs that fits wait for. It exceeds the priority of any fit."""


def scale_request(
    base: float,
    per_unit: float = 0,
    measure_size: Callable[[Wildcards], float] = lambda wildcards: 0,
) -> Callable[[Wildcards, int], int]:
    """Return a resource function that requests `base + per_unit * measure_size(wildcards)`.

    The request doubles on each retry. Its unit is the resource's: MB of memory, or minutes.
    """

    def compute_request(wildcards: Wildcards, attempt: int) -> int:
        return math.ceil((base + per_unit * measure_size(wildcards)) * 2 ** (attempt - 1))

    return compute_request


def measure_input_files(wildcards: Wildcards) -> float:
    """Return the size in MB of the files that a `prepare` job reads."""
    inputs = [
        *jobs.list_download_paths(wildcards),
        *jobs.list_simulation_directories(wildcards),
        *jobs.resolve_dataset(wildcards).files,
    ]
    files = [file for path in inputs for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.stat().st_size for file in files) / 1e6


def measure_dataset(wildcards: Wildcards) -> float:
    """Return the number of values in one data set's observations, in millions."""
    return _measure_stores([jobs.get_observations_path(wildcards)])


def measure_study_datasets(wildcards: Wildcards) -> float:
    """Return the number of values in all of a study's observations, in millions."""
    return _measure_stores(jobs.list_observation_paths(wildcards))


def measure_predictions(wildcards: Wildcards) -> float:
    """Return the number of values in all of a study's predictions, in millions."""
    return _measure_stores(jobs.list_prediction_paths(wildcards))


def measure_training_data(wildcards: Wildcards) -> float:
    """Return the number of values that a fit holds, in millions: a data set for each model."""
    return measure_dataset(wildcards) * _count_job_models(wildcards)


def measure_training_work(wildcards: Wildcards) -> float:
    """Return the number of models times targets in a fit, weighted by the size of the data set.

    The number of training steps is fixed on small data sets, and grows with large ones.
    """
    shapes = _read_shapes(jobs.get_observations_path(wildcards))
    condition_count, _ = shapes.get("x", (0, 0))
    _, target_count = shapes.get("y", (0, 1))
    model_count = _count_job_models(wildcards)
    return model_count * target_count * (1 + condition_count / 10_000)


def count_fit_gpus(wildcards: Wildcards, is_gpu_allowed: bool) -> int:
    """Return 1 if the fit's method imports torch and will try CUDA, and 0 otherwise.

    `device: cuda` always tries CUDA, and `device: auto` does if `is_gpu_allowed`.
    """
    study, fit = jobs.resolve_fit(wildcards)
    device = study.get_settings(fit.dataset, fit.method).get("device", "auto")
    tries_cuda = device == "cuda" or (device == "auto" and is_gpu_allowed)
    return int(tries_cuda and "torch" in _find_packages(study.methods[fit.method].method))


def count_fit_workers(wildcards: Wildcards, core_count: int) -> int:
    """Return the number of processes for a fit whose method imports joblib, and 1 for any other.

    Workers are idle during a job's serial parts. So a job takes at most half of `core_count`, and
    at most twice its fraction of the study's work.
    """
    study, fit = jobs.resolve_fit(wildcards)
    if "joblib" not in _find_packages(study.methods[fit.method].method):
        return 1
    work_fraction = estimate_job_cost(wildcards) / _estimate_study_cost(wildcards["study"])
    core_limit = min(math.ceil(2 * work_fraction * core_count), core_count // 2)
    return max(min(_count_job_models(wildcards) // MIN_MODELS_PER_WORKER, core_limit), 1)


def estimate_job_cost(wildcards: Wildcards) -> float:
    """Return the rough relative duration of a fit or a trial, which is also its priority.

    Snakemake evaluates a priority before any job runs, so it cannot depend on the size of the data.
    """
    return _count_job_models(wildcards) * _get_model_cost(*jobs.resolve_fit(wildcards))


@cache
def _estimate_study_cost(study_slug: str) -> float:
    study = jobs.load_study(study_slug)
    return sum(
        _count_models(study, fit)
        * _get_model_cost(study, fit)
        * (1 + study.tuning.folds * len(jobs.list_trials(study_slug, fit.dataset, fit.method)))
        for fit in study.list_fits()
    )


def _get_model_cost(study: Study, fit: Fit) -> float:
    return RELATIVE_COSTS.get(study.methods[fit.method].method, 1)


def _count_job_models(wildcards: Wildcards) -> int:
    study, fit = jobs.resolve_fit(wildcards)
    return _count_models(study, fit) * (study.tuning.folds if wildcards.get("trial") else 1)


def _find_packages(method: str) -> set[str]:
    return find_imported_packages(METHODS.resolve_module(method))


def _count_models(study: Study, fit: Fit) -> int:
    return len(study.seeds) * (study.datasets[fit.dataset].splits[fit.split].folds or 1)


def _measure_stores(store_paths: Iterable[Path]) -> float:
    shapes = [shape for path in store_paths for shape in _read_shapes(path).values()]
    return sum(map(math.prod, shapes)) / 1e6


def _read_shapes(store_path: Path) -> dict[str, list[int]]:
    """Return the shape of each variable from the store's metadata, without importing zarr."""
    return {
        metadata_path.parent.name: json.loads(metadata_path.read_bytes())["shape"]
        for metadata_path in store_path.glob("*/.zarray")
    }
