"""The inputs and arguments of each rule's jobs, as functions of the rule's wildcards.

A job's arguments hold only the settings that it uses and a fingerprint of the code that it runs, so
Snakemake reruns the job when one of those changes, and not otherwise. Each `serialize_…` function
returns a JSON object of keyword arguments for the stage's `run_job`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from secondguess.core.code_references import list_referenced_files
from secondguess.core.dependencies import is_dependency_missing
from secondguess.core.errors import build_unknown_name_error, exit_on_user_error
from secondguess.core.files import hash_path, slugify_name
from secondguess.core.registry import EXPERIMENTS, FIGURES, METHODS, SIMULATORS, SOURCES
from secondguess.datasets.manifest import list_manifest_entries, read_manifest
from secondguess.pipeline.fingerprint import compute_fingerprint
from secondguess.pipeline.runtime import RERUN_TRIGGERS_KEY, STAGES_PACKAGE
from secondguess.study import paths
from secondguess.study.config import DatasetEntry, Fit, Study
from secondguess.study.loading import find_studies, read_study
from secondguess.study.overrides import apply_overrides
from secondguess.study.search import Trial, sample_trials

type Wildcards = Mapping[str, str]
"""A job's wildcards. Those that name part of a study hold the slug of the name."""


# From wildcards to the entries of a study


def find_report_pages() -> dict[str, Path]:
    """Return the final target of each study, its report page, by the study's name."""
    with exit_on_user_error():
        return {name: paths.format_path(paths.REPORT_PAGE, study=name) for name in find_studies()}


@cache
def load_study(slug: str) -> Study:
    """Read the study with this `slug`, on demand, so that an invalid study stops no other."""
    with exit_on_user_error():
        study_paths = find_studies()
        return read_study(study_paths[_resolve_slug("study", slug, study_paths)])


def resolve_fit(wildcards: Wildcards) -> tuple[Study, Fit]:
    """Return the study and the fit that the `wildcards` of the rule `fit` denote."""
    study = load_study(wildcards["study"])
    dataset = _resolve_slug("data set", wildcards["dataset"], study.datasets)
    split = _resolve_slug("split", wildcards["split"], study.datasets[dataset].splits)
    return study, Fit(dataset, split, _resolve_slug("method", wildcards["method"], study.methods))


@cache
def list_trials(study_slug: str, dataset: str, method: str) -> list[Trial]:
    """Return the trials of `method` on `dataset`, or an empty list if it is not tuned there."""
    study = load_study(study_slug)
    return sample_trials(study.get_search_space(dataset, method), study.tuning.trials)


def resolve_dataset(wildcards: Wildcards) -> DatasetEntry:
    """Return the data set that the `wildcards` of the rule `prepare` denote."""
    study_slug, _, dataset_slug = wildcards["data"].rpartition("/")
    if not study_slug:
        return DatasetEntry(source=dataset_slug)
    datasets = load_study(study_slug).datasets
    return datasets[_resolve_slug("data set", dataset_slug, datasets)]


def _resolve_slug(kind: str, slug: str, entries: Mapping[str, object]) -> str:
    for name in entries:
        if slugify_name(name) == slug:
            return name
    raise build_unknown_name_error(kind, slug, entries)


# Inputs


def list_download_paths(wildcards: Wildcards) -> list[Path]:
    """Return the public files that a `prepare` job reads, in the manifest's order."""
    entries = list_manifest_entries(resolve_dataset(wildcards).source)
    return [Path(paths.RAW_FILE.format(file=entry.file)) for entry in entries]


def list_simulation_directories(wildcards: Wildcards) -> list[Path]:
    """Return the simulator's directory if a `prepare` job reads one, or else an empty list."""
    simulator = resolve_dataset(wildcards).simulator
    return [paths.format_path(paths.SIMULATION, simulator=simulator)] if simulator else []


def get_observations_path(wildcards: Wildcards) -> Path:
    """Return the store of observations for the wildcards `study` and `dataset`."""
    return _resolve_observations_path(wildcards["study"], wildcards["dataset"])


@cache
def _resolve_observations_path(study_slug: str, dataset_slug: str) -> Path:
    datasets = load_study(study_slug).datasets
    name = _resolve_slug("data set", dataset_slug, datasets)
    return format_observations_path(study_slug, name, datasets[name])


def format_observations_path(study_slug: str, name: str, dataset: DatasetEntry) -> Path:
    """Return the store of the data set `name`, whose entry in its study is `dataset`.

    Studies share the store of a built-in source with default settings. Any other is the study's.
    """
    is_shared = not (dataset.settings or dataset.is_user_data)
    data = dataset.source if is_shared else f"{study_slug}/{slugify_name(name)}"
    return Path(paths.OBSERVATIONS.format(data=data))


def list_observation_paths(wildcards: Wildcards) -> list[Path]:
    """Return the stores of observations, in the order of the study's `datasets`."""
    datasets = load_study(wildcards["study"]).datasets
    return [format_observations_path(wildcards["study"], *item) for item in datasets.items()]


def list_trial_paths(wildcards: Wildcards) -> list[Path]:
    """Return the stores of scores that a `fit` job reads, in the order of `list_trials`."""
    _, fit = resolve_fit(wildcards)
    return [
        _format_study_path(
            paths.TRIAL_SCORES, wildcards["study"], **fit._asdict(), trial=str(index)
        )
        for index in range(len(list_trials(wildcards["study"], fit.dataset, fit.method)))
    ]


def list_prediction_paths(wildcards: Wildcards) -> list[Path]:
    """Return the stores of predictions, in the order of `Study.list_fits`."""
    return _list_fit_outputs(paths.PREDICTIONS, wildcards["study"])


def list_model_directories(wildcards: Wildcards) -> list[Path]:
    """Return the directories of models, in the order of `Study.list_fits`."""
    return _list_fit_outputs(paths.MODELS, wildcards["study"])


def list_training_paths(wildcards: Wildcards) -> list[Path]:
    """Return the stores of loss curves and trials, in the order of `Study.list_fits`."""
    return _list_fit_outputs(paths.TRAINING, wildcards["study"])


def _list_fit_outputs(pattern: str, study_slug: str) -> list[Path]:
    fits = load_study(study_slug).list_fits()
    return [_format_study_path(pattern, study_slug, **fit._asdict()) for fit in fits]


def list_forecast_paths(wildcards: Wildcards) -> list[Path]:
    """Return the forecasts of the data sets that are user data, in the study's order."""
    return [
        _format_study_path(paths.FORECAST, wildcards["study"], dataset=name)
        for name, dataset in load_study(wildcards["study"]).datasets.items()
        if dataset.is_user_data
    ]


def list_experiment_directories(wildcards: Wildcards) -> list[Path]:
    """Return the output of the rule `examine`, or an empty list if there are no experiments."""
    directory = _format_study_path(paths.EXPERIMENT_RESULTS, wildcards["study"])
    return [directory] if load_study(wildcards["study"]).experiments else []


def _format_study_path(pattern: str, study_slug: str, **names: str) -> Path:
    """Fill `pattern` with `study_slug` verbatim, as a long slug would be slugified again."""
    return paths.format_path(pattern.replace("{study}", study_slug), **names)


# Arguments


def serialize_download_arguments(wildcards: Wildcards) -> str:
    """Return the file's manifest entry. Its pinned hash makes a fingerprint unnecessary."""
    return json.dumps({"entry": asdict(read_manifest()[wildcards["file"]])})


def serialize_simulate_arguments(wildcards: Wildcards) -> str:
    """Return the simulator's name."""
    simulator = wildcards["simulator"]
    fingerprint = _fingerprint_stage("simulate", [SIMULATORS.resolve_module(simulator)])
    return _serialize_arguments([fingerprint], simulator=simulator)


def serialize_prepare_arguments(wildcards: Wildcards) -> str:
    """Return the data set's entry, without the keys that concern only training."""
    dataset = resolve_dataset(wildcards)
    with exit_on_user_error():
        file_hashes = hash_user_files(dataset)
    fingerprint = _fingerprint_stage("prepare", [SOURCES.resolve_module(dataset.source)])
    keys = dataset.model_dump(mode="json", exclude={"splits", "methods", "training"})
    return _serialize_arguments([fingerprint, *file_hashes], dataset=keys)


def hash_user_files(dataset: DatasetEntry) -> list[str]:
    """Return hashes that change when the user's files of `dataset` do.

    Tables are hashed by content, because a changed one can have an older date. Recordings, which
    can be large, are hashed by size and modification time.
    """
    hashes = [hash_path(file) for file in dataset.files]
    if dataset.source == "recordings":
        from secondguess.datasets.sources import recordings  # it imports pandas, which is slow

        settings = recordings.Settings.parse(dataset.settings)
        for file in dataset.files:
            statuses = map(Path.stat, recordings.read_recording_paths(file, settings))
            metadata = [(status.st_size, status.st_mtime_ns) for status in statuses]
            hashes.append(hashlib.sha256(repr(metadata).encode()).hexdigest())
    return hashes


def serialize_fit_arguments(wildcards: Wildcards) -> str:
    """Return the split, the method, its settings and trials, the seeds and the fingerprint."""
    study, fit = resolve_fit(wildcards)
    settings = study.get_settings(fit.dataset, fit.method)
    trials = list_trials(wildcards["study"], fit.dataset, fit.method)
    return _serialize_training_arguments("fit", study, fit, settings, trials=trials)


def serialize_tune_arguments(wildcards: Wildcards) -> str:
    """Return a fit's arguments with the settings of one trial, and the number of inner folds."""
    study, fit = resolve_fit(wildcards)
    trial = list_trials(wildcards["study"], fit.dataset, fit.method)[int(wildcards["trial"])]
    settings = apply_overrides(study.get_settings(fit.dataset, fit.method), trial)
    return _serialize_training_arguments(
        "tune", study, fit, settings, inner_fold_count=study.tuning.folds
    )


def _serialize_training_arguments(
    stage: str, study: Study, fit: Fit, settings: dict[str, Any], **arguments: Any
) -> str:
    method = study.methods[fit.method].method
    modules = [METHODS.resolve_module(method), *list_referenced_files(settings)]
    return _serialize_arguments(
        ["not installed"] if is_dependency_missing(method) else [],
        split=study.datasets[fit.dataset].splits[fit.split].model_dump(exclude_none=True),
        method=method,
        settings=settings,
        seeds=study.seeds,
        code_fingerprint=_fingerprint_stage(stage, modules),
        **arguments,
    )


def serialize_forecast_arguments(wildcards: Wildcards) -> str:
    """Return only the fingerprint, because the stage has no settings."""
    return _serialize_arguments([_fingerprint_stage("forecast")])


def serialize_score_arguments(wildcards: Wildcards) -> str:
    """Return the study's data sets, methods and seeds."""
    return _serialize_arguments([_fingerprint_stage("score")], study=_dump_study(wildcards))


def serialize_dask_options(wildcards: Wildcards, threads: int) -> str:
    """Return the dask options of the rule `score`.

    Snakemake reruns no job for a parameter whose function takes `threads`, so the address of the
    scheduler can change freely.
    """
    scheduler = load_study(wildcards["study"]).scheduler
    return json.dumps({"thread_count": threads, "scheduler": scheduler})


def serialize_sweep_arguments(wildcards: Wildcards) -> str:
    """Return the study's data sets, methods and seeds."""
    return _serialize_arguments([_fingerprint_stage("sweep")], study=_dump_study(wildcards))


def serialize_examine_arguments(wildcards: Wildcards) -> str:
    """Return the study's data sets, methods, seeds and experiments."""
    modules = map(EXPERIMENTS.resolve_module, load_study(wildcards["study"]).experiments)
    study = _dump_study(wildcards, "experiments")
    return _serialize_arguments([_fingerprint_stage("examine", modules)], study=study)


def serialize_render_arguments(wildcards: Wildcards) -> str:
    """Return the study without its scheduler, and the path at which the page will be published."""
    modules = map(FIGURES.resolve_module, load_study(wildcards["study"]).figures)
    return _serialize_arguments(
        [_fingerprint_stage("render", modules)],
        study=_dump_study(wildcards, "title", "figures", "metrics", "tuning", "experiments"),
        published_page_path=paths.REPORT_PAGE.format(study=wildcards["study"]),
    )


def _dump_study(wildcards: Wildcards, *extra_keys: str) -> dict[str, Any]:
    """Return the study's `datasets`, `methods`, `seeds` and `extra_keys`, ready for JSON."""
    study = load_study(wildcards["study"])
    keys = {"datasets", "methods", "seeds", *extra_keys}
    placeholders = {"title": ""}  # a required key, whose value must not rerun other jobs
    return placeholders | study.model_dump(mode="json", include=keys, exclude_none=True)


def _fingerprint_stage(stage: str, registry_modules: Iterable[str] = ()) -> str:
    """Return the fingerprint of `stage` and of the modules that it loads by name."""
    return compute_fingerprint(f"{STAGES_PACKAGE}.{stage}", *registry_modules)


def _serialize_arguments(rerun_triggers: Sequence[str], **arguments: Any) -> str:
    return json.dumps(arguments | {RERUN_TRIGGERS_KEY: rerun_triggers})
