"""Find, read and validate study files, so that an invalid one stops the run before any job."""

import json
import os
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from secondguess.core.code_references import is_file_reference, resolve_reference
from secondguess.core.errors import (
    UserError,
    add_error_context,
    build_unknown_name_error,
    check_name,
)
from secondguess.core.files import get_resource_path
from secondguess.core.registry import EXPERIMENTS, FIGURES, METHODS, SIMULATORS, SOURCES, Registry
from secondguess.datasets.base import load_source
from secondguess.methods._base import load_method
from secondguess.study.config import (
    FILE_SOURCES,
    Candidates,
    DatasetEntry,
    Entry,
    MethodEntry,
    Study,
)
from secondguess.study.exponents import parse_exponents
from secondguess.study.overrides import apply_overrides, has_setting
from secondguess.study.search import sample_trials

STUDY_SUFFIXES = (".yaml", ".yml")
STUDIES_VARIABLE = "SECONDGUESS_STUDIES"
"""Lists study files outside `config/`, separated as in PATH. `secondguess run` sets it."""
RULE_NAMES = {file.stem for file in get_resource_path("workflow/rules").glob("*.smk")}
RESERVED_NAMES = RULE_NAMES | {"raw", "simulated"}
"""A study's name becomes the name of a rule, and of a directory in `data/`."""


def find_studies(working_directory: Path = Path()) -> dict[str, Path]:
    """Return the file of each study by name.

    A study in `working_directory`/config or in `STUDIES_VARIABLE` shadows a built-in one.
    """
    candidates = [
        *sorted(get_resource_path("config").glob("*")),
        *sorted(working_directory.glob("config/*")),
        *map(Path, os.environ.get(STUDIES_VARIABLE, "").split(os.pathsep)),
    ]
    studies = {
        path.stem: path
        for path in candidates
        if path.suffix in STUDY_SUFFIXES and not path.name.startswith(".")
    }
    for name in RESERVED_NAMES & studies.keys():
        raise UserError(f"{studies[name]}: the workflow reserves the name {name!r}; rename it")
    return studies


def read_study(path: Path) -> Study:
    """Return the study in the YAML file `path`.

    Raises:
        UserError: The file is malformed, or names a key, a module or a file that does not exist.
    """
    with add_error_context(path):
        try:
            with path.open("rb") as stream:
                document = yaml.load(stream, _UniqueKeyLoader)
        except yaml.YAMLError as error:
            raise UserError(f"is not valid YAML: {error}") from None
        if not isinstance(document, dict):
            raise UserError("must contain the keys `datasets` and `methods`")
        study = Study.parse({"title": path.stem} | document)
        _convert_exponents(study)
        _resolve_references(study, path.parent)
        _check_study(study)
    return study


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys. PyYAML keeps the last, silently dropping a method or a split."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise UserError(f"line {key.start_mark.line + 1}: duplicate key {key.value!r}")
        return super().construct_mapping(node, deep)


def _convert_exponents(study: Study) -> None:
    """Convert them only in the methods' settings, because elsewhere 1E3 can be a label."""
    mappings = [entry.training for entry in study.datasets.values()]
    for method in study.methods.values():
        mappings += [method.settings, method.search]
    for mapping in mappings:
        mapping.update(parse_exponents(mapping))


def _resolve_references(study: Study, directory: Path) -> None:
    """Make each FILE.py:name, which is relative to `directory`, relative to the working directory.

    A plugin interprets its own settings.
    """
    settings_by_location = {
        f"methods: {name}": entry.settings
        for name, entry in study.methods.items()
        if entry.method in METHODS.list_names()
    } | {f"datasets: {name}: training": entry.training for name, entry in study.datasets.items()}
    for location, settings in settings_by_location.items():
        for key, value in settings.items():
            if is_file_reference(value):
                with add_error_context(f"{location}: {key}"):
                    settings[key] = resolve_reference(value, directory)


def _check_study(study: Study) -> None:
    for name, method in study.methods.items():
        with add_error_context(f"methods: {name}"):
            _check_search_keys(method)
            _check_method(method, method.settings, method.search, study.tuning.trials)
    for name in study.datasets:
        _check_dataset(study, name)
    _check_names("experiment", study.experiments, EXPERIMENTS.list_names())
    if "metrics" in study.model_fields_set:  # the default is valid, and the import takes a second
        _check_metrics(study.metrics)
    _check_names("figure", study.figures, FIGURES.list_names())
    for figure, datasets in study.figures.items():
        with add_error_context(f"figures: {figure}"):
            _check_names("data set", datasets or [], study.datasets)


def _check_metrics(names: Iterable[str]) -> None:
    from secondguess.metrics.definitions import METRICS

    for name in names:
        if name not in METRICS:
            from secondguess.metrics.joint import JOINT_METRICS  # it imports xarray

            if name in JOINT_METRICS:
                raise UserError(
                    f"metrics: remove {name!r}, which scores all targets together; it is in "
                    "tables/joint.csv and tables/joint.tex whenever a method has `joint: true`"
                )
            raise build_unknown_name_error("metric", name, METRICS)


def _check_dataset(study: Study, name: str) -> None:
    dataset = study.datasets[name]
    with add_error_context(f"datasets: {name}"):
        _check_settings(dataset, SOURCES, dataset.source, dataset.settings)
        _check_files(dataset)
        _check_names("method", dataset.methods or [], study.methods)
    if not dataset.training:
        return
    for method_name in study.get_methods(name):
        settings = study.get_settings(name, method_name)
        space = study.get_search_space(name, method_name)
        with add_error_context(f"datasets: {name}: training, for {method_name}"):
            _check_method(study.methods[method_name], settings, space, study.tuning.trials)


def _check_search_keys(method: MethodEntry) -> None:
    for key, candidates in method.search.items():
        if has_setting(method.settings, key):
            raise UserError(f"{key!r} is both set and searched; remove one of them")
        if key == "joint":  # or else only some folds would predict covariances
            raise UserError("'joint' cannot be searched; give each value its own entry")
        if isinstance(candidates, list) and any(map(is_file_reference, candidates)):
            raise UserError(f"{key!r} cannot be searched; give each FILE.py:name its own entry")


def _check_method(
    method: MethodEntry, settings: dict[str, Any], space: dict[str, Candidates], budget: int
) -> None:
    """Check `settings` with each trial, and with each choice and bound of `space`, drawn or not."""
    trials = sample_trials(space, budget)
    if not trials:
        _check_settings(method, METHODS, method.method, settings)
    extremes = [
        trials[0] | {key: value}
        for key, candidates in space.items()
        for value in (candidates if isinstance(candidates, list) else candidates.get_bounds())
    ]
    for trial in (*trials, *extremes):
        with add_error_context(f"search: with {json.dumps(trial, default=str)}"):
            _check_settings(method, METHODS, method.method, apply_overrides(settings, trial))


def _check_files(dataset: DatasetEntry) -> None:
    needs_files = dataset.source in FILE_SOURCES
    if dataset.simulator:
        check_name("simulator", dataset.simulator, SIMULATORS.list_names())
        if dataset.files or dataset.source != "recordings":
            raise UserError(
                f"`simulator: {dataset.simulator}` needs the source 'recordings', and replaces "
                "its `files`"
            )
    elif dataset.source in SOURCES.list_names() and needs_files != bool(dataset.files):
        requirement = "needs" if needs_files else "takes no"
        raise UserError(f"the source {dataset.source!r} {requirement} `files`")
    for file in dataset.files:
        if not file.exists():
            raise UserError(f"files: there is no file {file.absolute()}")


def _check_settings(entry: Entry, registry: Registry, name: str, settings: dict[str, Any]) -> None:
    """Check that `registry` has the module `name`, and that the module accepts `settings`."""
    entry_keys = list(type(entry).model_fields)
    if name not in registry:
        # If the key `method` or `source` is misspelt, `name` is only its default.
        for key in settings:
            if get_close_matches(key, entry_keys, cutoff=0.75):
                raise build_unknown_name_error("key", key, entry_keys)
        raise registry.build_unknown_name_error(name)
    # Built-in defaults are valid, and skipping them spares the Snakefile the import of torch.
    if settings or name not in registry.list_names():
        load = load_method if registry is METHODS else load_source
        settings_type = load(name).settings_type
        _check_names("key", settings, [*entry_keys, *settings_type.model_fields])
        settings_type.parse(settings)


def _check_names(kind: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        check_name(kind, name, valid_names)
