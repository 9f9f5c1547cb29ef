"""The two files of a saved model: its arrays as safetensors, and its description as JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from secondguess.core.arrays import Weights
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.files import check_writable, write_atomically
from secondguess.core.problem import MethodSettings
from secondguess.core.provenance import check_format_version
from secondguess.model.migrations import migrate_model

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
REQUIRED_KEYS = ("method", "settings", "schema", "recalibrations", "weights_sha256")
REQUIRED_KEYS_AFTER_MIGRATION = ("supports", "batch_variances")


def write_model_files(directory: Path, description: dict[str, Any], arrays: Weights) -> None:
    """Replace `directory` atomically with `arrays`, and with `description` plus their hash."""
    check_replaceable(directory)
    content = safetensors.numpy.save(
        {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    )
    description = description | {"weights_sha256": hashlib.sha256(content).hexdigest()}
    with write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / WEIGHTS_FILE).write_bytes(content)
        (temporary_path / DESCRIPTION_FILE).write_text(json.dumps(description, indent=2) + "\n")


def read_model_files(directory: Path) -> tuple[dict[str, Any], Weights]:
    """Return the description and the arrays that `write_model_files` wrote to `directory`.

    An earlier format version is migrated to the current one.

    Raises:
        UserError: If a file is missing or damaged, or has a newer format version.
    """
    description = _read_description(directory)
    if not (directory / WEIGHTS_FILE).is_file():
        raise UserError(f"{WEIGHTS_FILE} is missing; a model needs it beside {DESCRIPTION_FILE}")
    content = (directory / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(content).hexdigest() != description.pop("weights_sha256"):
        raise UserError(f"{WEIGHTS_FILE} is damaged: its hash is not the one in {DESCRIPTION_FILE}")
    description, arrays = migrate_model(description, safetensors.numpy.load(content))
    _require_keys(description, REQUIRED_KEYS_AFTER_MIGRATION)
    return description, arrays


def check_replaceable(path: Path) -> None:
    """Raise `UserError` unless `path` is writable, and is absent, an empty directory or a model."""
    check_writable(path)
    if not path.exists():
        return
    file_names = {entry.name for entry in path.iterdir()} if path.is_dir() else None
    if file_names not in (set(), {DESCRIPTION_FILE}, {DESCRIPTION_FILE, WEIGHTS_FILE}):
        raise UserError(f"{path} exists and holds something other than a model; choose a new name")
    if file_names:
        with add_error_context(path):
            _read_description(path)


def serialize_settings(settings: MethodSettings) -> dict[str, Any]:
    """Return JSON values from which `parse` restores `settings`, such as text for a `Path`."""
    try:
        return settings.model_dump(mode="json", round_trip=True)
    except ValueError as error:
        raise UserError(f"the method's settings cannot be saved as JSON: {error}") from None


def _read_description(directory: Path) -> dict[str, Any]:
    try:
        description = dict(json.loads((directory / DESCRIPTION_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"is not a model, which is a directory that holds {DESCRIPTION_FILE}"
        ) from None
    except (ValueError, TypeError) as error:
        raise UserError(f"{DESCRIPTION_FILE} is damaged: {error}") from None
    check_format_version(description)
    _require_keys(description, REQUIRED_KEYS)
    return description


def _require_keys(description: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if key not in description:
            raise UserError(f"{DESCRIPTION_FILE} is damaged: it lacks {key!r}")
