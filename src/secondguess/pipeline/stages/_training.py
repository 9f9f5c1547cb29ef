"""What the stages `fit` and `tune` share: folds, worker processes and the record of a failure."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import xarray as xr
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from secondguess.core.checkpoints import CheckpointStore
from secondguess.core.errors import NotApplicableError, is_out_of_memory
from secondguess.core.problem import MethodSettings
from secondguess.core.registry import METHODS
from secondguess.datasets.splits import Fold, Split
from secondguess.model.fitting import TrainingTask, fit_models
from secondguess.model.model import Model
from secondguess.nn.devices import acquire_gpu
from secondguess.nn.settings import NetworkSettings

log = logging.getLogger(__name__)

type ModelKey = tuple[int, int]
"""A seed and the index of a fold."""


def compute_folds(observations: xr.Dataset, split: Split, seeds: list[int]) -> dict[ModelKey, Fold]:
    """Return the folds of `split` for each of `seeds`, ordered by seed and then by fold."""
    return {
        (seed, fold_index): fold
        for seed in seeds
        for fold_index, fold in enumerate(split.split_observations(observations, seed))
    }


def train_models(
    tasks: Iterable[TrainingTask],
    method: str,
    settings: MethodSettings,
    checkpoints: CheckpointStore,
) -> list[Model]:
    """Call `fit_models`, after waiting for a GPU if the method cannot wait for one itself."""
    if not isinstance(settings, NetworkSettings):
        acquire_gpu()  # for a plugin that may use torch without this package's training loop
    return fit_models(tasks, method, settings, checkpoints=checkpoints)


@contextmanager
def use_worker_processes() -> Iterator[None]:
    """Give joblib a process for each of the job's cores, and BLAS one thread, for equal results."""
    worker_count = int(os.environ.get("SECONDGUESS_WORKERS", 1))
    workers = parallel_config("loky", n_jobs=worker_count, inner_max_num_threads=1)
    with workers, threadpool_limits(1, "blas"):
        yield


def is_resource_error(error: Exception, method: str) -> bool:
    """Return whether `error` is a lack of memory or an I/O error, which a retry could resolve.

    A plugin's `OSError` can be a bug of its own, so it does not count.
    """
    is_io_error = isinstance(error, OSError) and method in METHODS.list_names()
    return is_io_error or is_out_of_memory(error)


def record_failure(error: Exception, method: str) -> dict[str, str]:
    """Log `error`, and return the attribute from which the report takes the run's status."""
    if isinstance(error, NotApplicableError):
        log.warning("skipped %s: %s", method, error)
        return {"skipped": str(error)}
    log.error("%s failed", method, exc_info=error)
    return {"failed": f"{type(error).__name__}: {error}"}
