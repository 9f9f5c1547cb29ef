"""Write a study's report from its stores."""

import logging
from pathlib import Path

import xarray as xr

from secondguess.core.csv_output import write_csv
from secondguess.core.files import write_atomically
from secondguess.core.observations import get_schema
from secondguess.core.stores import open_store
from secondguess.report.metric_tables import write_metric_tables
from secondguess.report.page import render_page
from secondguess.report.rendering import start_rendering
from secondguess.report.results import DatasetResults, Results
from secondguess.report.summary import build_summaries
from secondguess.report.tables import build_tables, write_tables
from secondguess.study.config import Fit, Study
from secondguess.study.paths import get_sweep_path

log = logging.getLogger(__name__)


def run_job(
    *,
    metrics_path: Path,
    observation_paths: list[Path],
    training_paths: list[Path],
    sweeps_directory: Path,
    forecast_paths: list[Path],
    experiment_directories: list[Path],
    page_path: Path,
    metrics_csv_path: Path,
    figures_directory: Path,
    tables_directory: Path,
    study: Study,
    published_page_path: Path,
    thread_count: int = 1,
) -> None:
    """Write the report's page, figures and tables, and log its summaries.

    Args:
        metrics_path: The store of the study's metrics.
        observation_paths: The stores of observations, in the order of `study.datasets`.
        training_paths: The stores of loss curves and trials, in the order of `study.list_fits()`.
        sweeps_directory: The output of the rule `sweep`.
        forecast_paths: The forecasts of those of `study.datasets` that are user data, in order.
        experiment_directories: The output of the rule `examine`, if the study has experiments.
        page_path: The HTML page to write.
        metrics_csv_path: The long table of all metrics to write.
        figures_directory: The directory of figures to write.
        tables_directory: The directory of tables to write.
        study: The study.
        published_page_path: Where the study's own rule will copy the page, for the log.
        thread_count: The number of processes that draw the figures.
    """
    user_datasets = [name for name, entry in study.datasets.items() if entry.is_user_data]
    forecasts = dict(zip(user_datasets, map(_load_store, forecast_paths), strict=True))
    training = dict(zip(study.list_fits(), map(_load_store, training_paths), strict=True))
    datasets = [
        _build_dataset_results(
            study, name, _load_store(path), sweeps_directory, forecasts.get(name), training
        )
        for name, path in zip(study.datasets, observation_paths, strict=True)
    ]
    experiment_results = {
        experiment: _load_stores(directory / experiment)
        for directory in experiment_directories
        for experiment in study.experiments
    }
    results = Results(study.title, _load_store(metrics_path), datasets, experiment_results)

    with (
        write_atomically(figures_directory) as directory,
        start_rendering(study.figures, results, directory, thread_count) as pending_figures,
    ):
        tables = build_tables(results)
        with write_atomically(tables_directory) as temporary_path:
            write_tables(tables, results, temporary_path)
            write_metric_tables(study.metrics, results, temporary_path)
        with write_atomically(metrics_csv_path) as temporary_path:
            write_csv(results.to_long_table(), temporary_path)
        figures = list(pending_figures)
    with write_atomically(page_path) as temporary_path:
        temporary_path.write_text(render_page(results, tables, figures), encoding="utf-8")
    for summary in build_summaries(results):
        log.info("\n%s\n", summary.format_text())
    log.info("The report is in %s", published_page_path.absolute())


def _build_dataset_results(
    study: Study,
    name: str,
    observations: xr.Dataset,
    sweeps_directory: Path,
    forecast: xr.Dataset | None,
    training: dict[Fit, xr.Dataset],
) -> DatasetResults:
    splits = study.datasets[name].splits
    swept_splits = [] if get_schema(observations).input_shape else splits
    return DatasetResults(
        name,
        observations,
        methods=study.get_methods(name),
        split_descriptions={
            split: definition.format_description() for split, definition in splits.items()
        },
        sweeps={
            split: _load_store(get_sweep_path(sweeps_directory, name, split))
            for split in swept_splits
        },
        region_splits=[
            split
            for split, definition in splits.items()
            if definition.hold_out and not definition.share
        ],
        forecast=forecast,
        training={
            (fit.split, fit.method): store for fit, store in training.items() if fit.dataset == name
        },
    )


def _load_stores(directory: Path) -> dict[str, xr.Dataset]:
    return {path.stem: _load_store(path) for path in sorted(directory.glob("*.zarr"))}


def _load_store(path: Path) -> xr.Dataset:
    return open_store(path, use_dask=False).load()
