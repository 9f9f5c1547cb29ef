"""Run a study's experiments on its trained models, and store their results."""

import logging
from pathlib import Path

from secondguess.core.errors import add_error_context
from secondguess.core.files import write_atomically
from secondguess.core.stores import write_store
from secondguess.experiments._base import StudyArtifacts, load_experiment
from secondguess.experiments._variables import collect_descriptions
from secondguess.study.config import Study

log = logging.getLogger(__name__)


def run_job(
    metrics_path: Path,
    observation_paths: list[Path],
    model_directories: list[Path],
    experiment_directory: Path,
    *,
    study: Study,
) -> None:
    """Run each of `study.experiments`, and store its results as EXPERIMENT/NAME.zarr.

    Args:
        metrics_path: The store of the study's metrics.
        observation_paths: The stores of observations, in the order of `study.datasets`.
        model_directories: The directories of models, in the order of `study.list_fits()`.
        experiment_directory: The directory of stores to write.
        study: The study.
    """
    with write_atomically(experiment_directory) as directory:
        artifacts = StudyArtifacts(
            study=study,
            metrics_path=metrics_path,
            observation_paths=dict(zip(study.datasets, observation_paths, strict=True)),
            model_directories=dict(zip(study.list_fits(), model_directories, strict=True)),
            output_directory=directory,
        )
        for experiment in study.experiments:
            log.info("running the experiment %s", experiment)
            with add_error_context(f"experiment {experiment}"):
                result = load_experiment(experiment).run(artifacts)
            for name, dataset in result.to_datasets().items():
                path = directory / experiment / f"{name}.zarr"
                write_store(dataset, path, descriptions=collect_descriptions(name))
