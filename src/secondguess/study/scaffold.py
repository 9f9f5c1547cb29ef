"""Generate the study file of `secondguess compare`, in an output directory that it manages."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from secondguess.core.code_references import is_file_reference
from secondguess.core.errors import UserError, add_error_context, check_name
from secondguess.core.files import hash_path, write_atomically
from secondguess.core.problem import FOLD_COUNT
from secondguess.core.registry import METHODS, is_plugin_path
from secondguess.datasets.splits import Split
from secondguess.methods._base import load_method

if TYPE_CHECKING:
    import xarray as xr

STUDY_FILE = "study.yaml"
HASH_FILE = ".secondguess"
"""Holds the hash of `STUDY_FILE` as it was generated, so that edits can be detected."""
LOCK_FILE = ".secondguess.lock"
SNAKEMAKE_LOCK_GLOB = ".snakemake/locks/*"
STUDY_HEADER = f"""\
# Edit this file, and then in this directory run:  secondguess run {STUDY_FILE}
# Only what your edit affects is computed again. The manual's reference lists every key.
"""
MAX_CROSS_VALIDATED_CONDITIONS = 5000
"""With more conditions, one random fifth is a large enough test set."""
REGION_KEYS = {">=": "at_least", "<=": "at_most", "=": "equals", "==": "equals"}


def check_output_directory(directory: Path) -> None:
    """Raise `UserError` unless `directory` is new, is empty, or has an unedited generated study."""
    if not directory.exists():
        return
    if directory.is_dir() and {path.name for path in directory.iterdir()} <= {LOCK_FILE}:
        return
    if not (directory / HASH_FILE).is_file():
        raise UserError(
            f"--out {directory} exists, and `compare` did not create it; choose a new directory"
        )
    study_path = directory / STUDY_FILE
    if study_path.exists() and hash_path(study_path) != (directory / HASH_FILE).read_text():
        raise UserError(
            f"{study_path} has been edited, and would be overwritten. In its directory, run it "
            f"with `secondguess run {STUDY_FILE}`; or delete it, or choose another --out"
        )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude any other `compare` from `directory`, and refuse it if Snakemake has locked it.

    Snakemake takes its own lock only after it has read the study, too late to protect that file.
    """
    message = f"{directory} is locked by another run; wait for it, or choose another --out"
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise UserError(message) from None
    with lock:
        if any(directory.glob(SNAKEMAKE_LOCK_GLOB)):
            raise UserError(
                f"{message}. If that run was killed, run `secondguess run {STUDY_FILE} --unlock` "
                "there"
            )
        yield


def write_study(study: dict[str, Any], directory: Path) -> Path:
    """Write `study` and its hash into `directory`, and return the path of the study file."""
    text = yaml.safe_dump(study, sort_keys=False, allow_unicode=True, default_flow_style=None)
    with write_atomically(directory / STUDY_FILE) as temporary_path:
        temporary_path.write_text(STUDY_HEADER + text, encoding="utf-8")
        (directory / HASH_FILE).write_text(hash_path(temporary_path))
    return directory / STUDY_FILE


def rebase_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`. If `path` is a symbolic link, it stays one."""
    return os.path.relpath(path.parent.resolve() / path.name, directory.resolve())


def build_method_entries(
    methods: Sequence[str], settings: dict[str, Any], directory: Path
) -> dict[str, Any]:
    """Return the `methods` key of a study file.

    Args:
        methods: Names of methods, or paths of plugin files.
        settings: Each is assigned to every method that accepts it; at least one method must.
        directory: The directory of the study file, to which paths are made relative.
    """
    entries: dict[str, Any] = {}
    accepted_keys: set[str] = set()
    for method in methods:
        METHODS.resolve_module(method)  # raises if the method does not exist
        is_plugin = is_plugin_path(method)
        entry = {"method": rebase_path(Path(method), directory)} if is_plugin else {}
        if settings or is_plugin:
            settings_type = load_method(method).settings_type
            accepted_keys.update(settings_type.model_fields)
            raw_values = {
                key: value for key, value in settings.items() if key in settings_type.model_fields
            }
            with add_error_context(f"settings of {method}"):
                parsed_values = dict(settings_type.parse(raw_values))
            for key, raw_value in raw_values.items():
                entry[key] = _rebase_setting(parsed_values[key], raw_value, directory)
        name = Path(method).stem if is_plugin else method
        if name in entries:
            raise UserError(f"--methods: two methods are named {name!r}")
        entries[name] = entry
    for key in settings:
        check_name("setting", key, sorted(accepted_keys))
    return entries


def _rebase_setting(parsed_value: Any, raw_value: Any, directory: Path) -> Any:
    """Return `raw_value`, relative to `directory` if it or `parsed_value` denotes a file."""
    if is_file_reference(raw_value):
        file, _, name = raw_value.rpartition(":")
        return f"{rebase_path(Path(file), directory)}:{name}"
    if isinstance(parsed_value, Path):
        return rebase_path(parsed_value, directory)
    items = parsed_value if isinstance(parsed_value, list | tuple) else ()
    if items and all(isinstance(item, Path) for item in items):
        return [rebase_path(item, directory) for item in items]
    return raw_value


def build_splits(observations: "xr.Dataset", regions: Sequence[str]) -> dict[str, Any]:
    """Return the `splits` key of a data set: a random split, and one for each of `regions`.

    A region is written as INPUT=VALUE, INPUT>=VALUE or INPUT<=VALUE, and must suit `observations`.
    """
    group_count = len(np.unique(observations["group"]))
    if group_count < FOLD_COUNT:
        raise UserError(
            f"a comparison needs at least {FOLD_COUNT} conditions or groups, not {group_count}"
        )
    splits: dict[str, Any]
    if observations.sizes["condition"] > MAX_CROSS_VALIDATED_CONDITIONS:
        splits = {"random": {"share": 0.2}}
    else:
        splits = {f"{FOLD_COUNT}-fold": {"folds": FOLD_COUNT}}
    for region in regions:
        with add_error_context(f"--hold-out {region}"):
            splits[region] = _parse_region(region)
            Split.parse(splits[region]).split_observations(observations, seed=0)  # validates it
    return splits


def _parse_region(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"(.+?)\s*(>=|<=|==?)\s*([^=]+)", text.strip())):
        raise UserError("write it as INPUT=VALUE, 'INPUT>=VALUE' or 'INPUT<=VALUE'")
    input_name, operator, value = match.groups()
    return {"hold_out": input_name, REGION_KEYS[operator]: value}
