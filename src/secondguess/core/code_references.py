"""Settings that refer to a user's function: as the function itself, or as the text `FILE.py:name`.

Only `load_function` executes code, so planning and saved models can hold a reference.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from secondguess.core.errors import UserError
from secondguess.core.user_code import load_plugin

CodeReference = str | Callable[..., Any]
REFERENCE_PATTERN = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


def is_file_reference(value: object) -> bool:
    """Return whether `value` is text of the form `FILE.py:name`."""
    return isinstance(value, str) and REFERENCE_PATTERN.fullmatch(value) is not None


def resolve_reference(reference: object, directory: Path = Path()) -> str:
    """Return `reference`, whose file is relative to `directory`, relative to the working directory.

    Raises:
        UserError: If `reference` is not `FILE.py:name`, or the file does not exist.
    """
    file, name = _parse_reference(reference)
    if not (path := (directory / file).resolve()).is_file():
        raise UserError(f"there is no file {path}")
    return f"{os.path.relpath(path)}:{name}"


def make_reference_absolute(reference: object) -> str:
    """Return `reference` with an absolute path, which is independent of the working directory.

    Raises:
        UserError: As `resolve_reference` does.
    """
    file, name = _parse_reference(resolve_reference(reference))
    return f"{file.resolve()}:{name}"


def list_referenced_files(raw_settings: Mapping[str, Any]) -> list[str]:
    """Return the absolute path of each existing file that a value in `raw_settings` refers to."""
    files = (
        _parse_reference(value)[0] for value in filter(is_file_reference, raw_settings.values())
    )
    return [str(file.resolve()) for file in files if file.is_file()]


def format_reference(reference: CodeReference) -> str:
    """Return a label for `reference` that includes no directory and no memory address."""
    if not isinstance(reference, str):
        return getattr(reference, "__name__", type(reference).__name__)
    file, name = _parse_reference(reference)
    return f"{file.name}:{name}"


def load_function(reference: CodeReference) -> Callable[..., Any]:
    """Return the function that `reference` denotes, executing its file if it is text."""
    if not isinstance(reference, str):
        return reference
    file, name = _parse_reference(reference)
    function: Callable[..., Any] | None = getattr(load_plugin(file.resolve()), name, None)
    if not callable(function):
        raise UserError(f"{file} defines no function {name!r}")
    return function


def _parse_reference(reference: object) -> tuple[Path, str]:
    if not (match := REFERENCE_PATTERN.fullmatch(str(reference))):
        raise UserError(f"expected a function or FILE.py:name, not {reference!r}")
    return Path(match["file"]), match["name"]
