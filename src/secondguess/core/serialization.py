"""The keys under which objects are stored in saved models and zarr stores.

Each table maps the field names of one class to its stored keys. The keys are the file format: a
field may be renamed freely, but changing a key makes existing files unreadable.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from secondguess.core.arrays import Weights

KeyTable = Mapping[str, str]
"""The stored key of each field, by field name."""

# In weights.safetensors.
SCALING_KEYS: KeyTable = {
    "x_centre": "x_centre",
    "x_scale": "x_scale",
    "y_centre": "y_centre",
    "y_scale": "y_scale",
    "x_log_scale": "x_log_scale",
}
CONDITION_COUNTS_KEYS: KeyTable = {"hashes": "keys", "counts": "counts"}
EXTRAPOLATION_KEYS: KeyTable = {
    "bounds": "ends",
    "slope_variances": "slope_variances",
    "variance_threshold": "familiar_doubt",
    "variance_scale": "error_per_doubt",
}
FOREST_KEYS: KeyTable = {
    "roots": "roots",
    "children": "children",
    "features": "features",
    "values": "values",
}


class CrossfitKey(StrEnum):
    """The keys and key prefixes of a `crossfit` model, beside those of its mean networks."""

    FEATURES = "features"
    GAUSSIAN_PROCESS = "process"
    STACKING = "blend"
    MEAN_FOREST = "mean_forest"
    VARIANCE_NETWORKS = "heads"
    VARIANCE_FOREST = "variance_forest"
    ALEATORIC_COEFFICIENTS = "noise"
    MAX_ALEATORIC = "max_aleatoric"
    EPISTEMIC_COEFFICIENTS = "error"
    SCALE_RATIO = "error_over_pull"
    EXTRAPOLATION = "reach"
    RESIDUAL_SHAPE = "shape"


# In model.json.
RECALIBRATION_KEYS: KeyTable = {
    "aleatoric_scale": "noise",
    "epistemic_scale": "error",
    "transfer_scale": "moved",
    "reverse_transfer_scale": "moved_back",
}
SUPPORT_KEYS: KeyTable = {
    "lower": "lower",
    "upper": "upper",
    "is_inferred": "is_inferred",
    "transform_name": "transform",
    "power": "power",
    "offset": "offset",
}
BATCH_VARIANCE_KEYS: KeyTable = {
    "constant": "constant",
    "noise_ratio": "noise_ratio",
    "undetected_fraction": "undetected_fraction",
    "counted_fraction": "counted_fraction",
    "batch_count": "batch_count",
}

# In the attribute `diagnoses` of a predictions store.
DIAGNOSIS_KEYS: KeyTable = {"figures": "figures", "warning": "warning"}

# The variables of a forecast store.
FORECAST_KEYS: KeyTable = {
    "reduction_by_repeats": "by_repeats",
    "reduction_by_conditions": "by_conditions",
    "irreducible_fraction": "rough",
}


def serialize_fields(instance: object, keys: KeyTable) -> dict[str, Any]:
    """Return the fields of `instance` that `keys` lists, each under its stored key."""
    return {key: getattr(instance, field) for field, key in keys.items()}


def deserialize_fields[T](
    constructor: Callable[..., T], stored: Mapping[str, Any], keys: KeyTable
) -> T:
    """Call `constructor` with each field in `keys` set to the value of its key in `stored`."""
    return constructor(**{field: stored[key] for field, key in keys.items()})


def flatten_state(**substates: Weights) -> Weights:
    """Merge `substates` into one mapping, whose keys have the form `<prefix>/<key>`."""
    return {
        f"{prefix}/{key}": array
        for prefix, substate in substates.items()
        for key, array in substate.items()
    }


def get_substate(state: Weights, prefix: str) -> Weights:
    """Return the arrays that `flatten_state` put under `prefix`; empty if there are none."""
    start = f"{prefix}/"
    return {key.removeprefix(start): array for key, array in state.items() if key.startswith(start)}
