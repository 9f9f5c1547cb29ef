"""Upgrades of a saved model's content from each earlier format version to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from secondguess.core.arrays import Weights
from secondguess.core.provenance import FORMAT_VERSION

type SavedModel = tuple[dict[str, Any], Weights]
"""The content of `model.json` and of `weights.safetensors`."""

_CROSSFIT_VERSION_1_SETTINGS = {
    "bounds": "none",
    "transform": "none",
    "learn_input_scales": False,
    "batch_offsets": False,
}


def migrate_model(description: dict[str, Any], arrays: Weights) -> SavedModel:
    """Return a saved model's `description` and `arrays` in the current format version.

    The result predicts as the model did when it was saved. The arguments are not modified.
    """
    for version in range(description["format_version"], FORMAT_VERSION):
        description, arrays = MIGRATIONS[version](description, arrays)
    return description | {"format_version": FORMAT_VERSION}, arrays


def _migrate_from_version_1(description: dict[str, Any], arrays: Weights) -> SavedModel:
    """Add what version 2 introduced, with the values that leave predictions unchanged."""
    settings = description["settings"]
    if description["method"] == "crossfit":
        settings = settings | _CROSSFIT_VERSION_1_SETTINGS
    arrays = dict(arrays)
    for index in range(len(description["schema"]["targets"])):
        feature_count = len(arrays[f"{index}/scaling/x_scale"])
        arrays[f"{index}/scaling/x_log_scale"] = np.zeros(feature_count)
        prefix = f"{index}/method"
        if description["method"] == "crossfit" and f"{prefix}/noise" in arrays:  # or it diverged
            arrays[f"{prefix}/features"] = np.arange(feature_count)
            arrays[f"{prefix}/noise"] = np.append(arrays[f"{prefix}/noise"], 0)  # no forest
            arrays[f"{prefix}/max_aleatoric"] = np.array([np.finfo(float).max])
            arrays[f"{prefix}/reach/slope_variances"] = np.empty(0)
    recalibrations = {
        target: scales | {"moved_back": 0.0}
        for target, scales in description["recalibrations"].items()
    }
    additions: dict[str, Any] = {"supports": {}, "batch_variances": {}}
    return description | additions | {
        "settings": settings,
        "recalibrations": recalibrations,
    }, arrays


MIGRATIONS: dict[int, Callable[[dict[str, Any], Weights], SavedModel]] = {
    1: _migrate_from_version_1
}
"""The function that upgrades each format version to the next."""
