"""Packages that may be absent: those of an extra, and those without a build for this Python."""

import sys
from importlib.util import find_spec

from secondguess.core.errors import NotApplicableError

WRAPPER_METHODS = {
    "bart": "stochtree",
    "catboost": "catboost",
    "hetgpy": "hetgpy",
    "ngboost": "ngboost",
}
"""The optional package that each of these methods wraps."""
EXTRAS = {
    **dict.fromkeys(WRAPPER_METHODS.values(), "rivals"),
    "iris_sample_data": "compressed",
    "zfpy": "compressed",
}
MAX_PYTHON_VERSIONS = dict.fromkeys(["catboost", "h5py", "ngboost", "stochtree"], (3, 14))
"""Mirrors the environment markers in pyproject.toml."""


def is_dependency_missing(method: str) -> bool:
    """Return whether `method` wraps a package that is not installed."""
    return method in WRAPPER_METHODS and find_spec(WRAPPER_METHODS[method]) is None


def require_package(package: str, feature: str) -> None:
    """Raise `NotApplicableError`, with the remedy, unless `package` is installed.

    `package` is an import name, and `feature` names what needs it, as the subject of a sentence.
    """
    if find_spec(package):
        return
    version = sys.version_info[:2]
    if version > (newest := MAX_PYTHON_VERSIONS.get(package, version)):
        reason = "has no build for Python {}.{}; use Python {}.{}".format(*version, *newest)
    elif package in EXTRAS:
        reason = f"is not installed; it comes with secondguess's extra `{EXTRAS[package]}`"
    else:
        reason = "is not installed"
    raise NotApplicableError(f"{feature} needs the package {package}, which {reason}")
