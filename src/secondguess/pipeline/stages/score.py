"""Score every fit of a study with dask, locally or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import dask
import xarray as xr

from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema
from secondguess.core.stores import open_store, write_store
from secondguess.core.variables import describe_variables
from secondguess.metrics.aggregation import SCORE_DESCRIPTIONS, merge_scores, score_methods
from secondguess.metrics.joint import JOINT_DESCRIPTIONS, has_covariances, score_joint_methods
from secondguess.study.config import Fit, Study


def run_job(
    observation_paths: list[Path],
    prediction_paths: list[Path],
    metrics_path: Path,
    *,
    study: Study,
    thread_count: int = 1,
    scheduler: str = "",
) -> None:
    """Compute every metric of every fit, and store them with the record of each fit.

    Args:
        observation_paths: The stores of observations, in the order of `study.datasets`.
        prediction_paths: The stores of predictions, in the order of `study.list_fits()`.
        metrics_path: The store to write.
        study: The study, which supplies the names and the seeds.
        thread_count: The number of local threads, if there is no `scheduler`.
        scheduler: The address of a dask.distributed cluster.
    """
    path_by_dataset = dict(zip(study.datasets, observation_paths, strict=True))
    path_by_fit = dict(zip(study.list_fits(), prediction_paths, strict=True))
    scores_by_fit, fit_records, is_simulated, schemas = {}, [], [], []
    joint_scores = []
    with _use_dask_scheduler(scheduler, thread_count):
        for dataset, dataset_fits in groupby(path_by_fit, lambda fit: fit.dataset):
            observations = open_store(path_by_dataset[dataset], use_dask=False).load()
            is_simulated.append(observations.attrs["simulated"])
            schemas.append(get_schema(observations))
            for split, fits in groupby(dataset_fits, lambda fit: fit.split):
                predictions = {fit.method: open_store(path_by_fit[fit]) for fit in fits}
                for method, scores in score_methods(predictions, observations, study.seeds).items():
                    fit = Fit(dataset, split, method)
                    scores_by_fit[fit] = scores
                    fit_records.append(fit._asdict() | {"record": predictions[method].attrs})
                if any(map(has_covariances, predictions.values())):
                    scores = score_joint_methods(predictions, observations, study.seeds)
                    joint_scores.append(scores.expand_dims(dataset=[dataset], split=[split]))
    metrics = merge_scores(scores_by_fit)
    methods = [method for method in study.methods if method in metrics.indexes["method_name"]]
    metrics = metrics.sel(method_name=methods).assign_coords(simulated=("dataset", is_simulated))
    if joint_scores:
        merged = xr.merge(joint_scores, compat="no_conflicts", join="outer")
        metrics = metrics.merge(merged.reindex(other_target=metrics["target"].values), join="left")
    metrics = describe_variables(metrics, schemas, SCORE_DESCRIPTIONS | JOINT_DESCRIPTIONS)
    write_store(metrics.assign_attrs(fits=fit_records), metrics_path)


@contextmanager
def _use_dask_scheduler(address: str, thread_count: int) -> Iterator[None]:
    """Compute on the cluster at `address`, or on `thread_count` local threads if it is empty."""
    if not address:
        with dask.config.set(scheduler="threads", num_workers=thread_count):
            yield
        return
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise UserError(f"scheduler: cannot reach the dask cluster at {address}: {error}") from None
    with client:
        yield
