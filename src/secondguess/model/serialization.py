"""Conversion between a model's fields, and the description and arrays that `storage` saves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from secondguess.core.arrays import Weights
from secondguess.core.backbones import BACKBONE_KEY
from secondguess.core.code_references import CodeReference
from secondguess.core.errors import UserError
from secondguess.core.joint import is_joint
from secondguess.core.problem import MethodSettings
from secondguess.core.registry import METHODS, is_plugin_path
from secondguess.core.scaling import Scaling
from secondguess.core.schema import Schema
from secondguess.core.serialization import (
    BATCH_VARIANCE_KEYS,
    CONDITION_COUNTS_KEYS,
    RECALIBRATION_KEYS,
    SCALING_KEYS,
    SUPPORT_KEYS,
    KeyTable,
    deserialize_fields,
    flatten_state,
    get_substate,
    serialize_fields,
)
from secondguess.methods._base import load_method
from secondguess.model.batch_offsets import BatchVariance
from secondguess.model.condition_counts import ConditionCounts
from secondguess.model.migrations import SavedModel
from secondguess.model.recalibration import Recalibration
from secondguess.model.storage import serialize_settings
from secondguess.model.target_support import TargetSupport
from secondguess.nn.backbone_settings import BackboneSettings

if TYPE_CHECKING:
    from secondguess.model.model import Model


def serialize_model(model: "Model") -> SavedModel:
    """Return the description and the arrays that represent `model` in its files."""
    substates: dict[str, Weights] = {}
    if model.condition_counts:
        substates["register"] = serialize_fields(model.condition_counts, CONDITION_COUNTS_KEYS)
    for index, (scaling, weights) in enumerate(zip(model.scalings, model.weights, strict=True)):
        substates[f"{index}/scaling"] = serialize_fields(scaling, SCALING_KEYS)
        substates[_format_weights_key(index, model.settings)] = weights
    description = model.record | {
        "method": Path(model.method).name if is_plugin_path(model.method) else model.method,
        "settings": serialize_settings(model.settings),
        "schema": model.schema.model_dump(),
        "recalibrations": _serialize_by_target(model.recalibrations, RECALIBRATION_KEYS),
        "supports": _serialize_by_target(model.supports, SUPPORT_KEYS),
        "batch_variances": _serialize_by_target(model.batch_variances, BATCH_VARIANCE_KEYS),
    }
    return description, flatten_state(**substates)


def deserialize_model_fields(
    description: dict[str, Any],
    arrays: Weights,
    trusted_file: str | Path | None,
    trusted_backbone: CodeReference | None = None,
) -> dict[str, Any]:
    """Return the keyword arguments of the `Model` that `serialize_model` gave these parts for.

    `trusted_file` is the plugin file that fitted the model, if one did, and `trusted_backbone` is
    the factory of its backbone, if it has one.
    """
    record = dict(description)
    method = _resolve_method(record.pop("method"), trusted_file)
    settings = _parse_settings(method, record.pop("settings"), trusted_backbone)
    schema = Schema.parse(record.pop("schema"))
    condition_counts = None
    if stored_counts := get_substate(arrays, "register"):
        condition_counts = deserialize_fields(ConditionCounts, stored_counts, CONDITION_COUNTS_KEYS)
    target_indices = range(len(schema.targets))
    return {
        "method": method,
        "settings": settings,
        "schema": schema,
        "scalings": [
            deserialize_fields(Scaling, get_substate(arrays, f"{index}/scaling"), SCALING_KEYS)
            for index in target_indices
        ],
        "weights": [
            get_substate(arrays, _format_weights_key(index, settings)) for index in target_indices
        ],
        "condition_counts": condition_counts,
        "recalibrations": _deserialize_by_target(
            Recalibration, record.pop("recalibrations"), RECALIBRATION_KEYS
        ),
        "supports": _deserialize_by_target(TargetSupport, record.pop("supports"), SUPPORT_KEYS),
        "batch_variances": _deserialize_by_target(
            BatchVariance, record.pop("batch_variances"), BATCH_VARIANCE_KEYS
        ),
        "record": record,
    }


def _format_weights_key(target_index: int, settings: MethodSettings) -> str:
    """Return the prefix of a target's weights. Joint targets share theirs."""
    return "joint/method" if is_joint(settings) else f"{target_index}/method"


def _serialize_by_target(instances: dict[str, Any], keys: KeyTable) -> dict[str, Any]:
    return {target: serialize_fields(instance, keys) for target, instance in instances.items()}


def _deserialize_by_target[T](
    kind: type[T], stored: dict[str, Any], keys: KeyTable
) -> dict[str, T]:
    return {target: deserialize_fields(kind, fields, keys) for target, fields in stored.items()}


def _parse_settings(
    method: str, saved_settings: dict[str, Any], trusted_backbone: CodeReference | None
) -> MethodSettings:
    """Return `saved_settings`, with `trusted_backbone` in place of the saved backbone's label."""
    settings_type = load_method(method).settings_type
    accepts_backbone = issubclass(settings_type, BackboneSettings)
    saved_label = saved_settings.get(BACKBONE_KEY) if accepts_backbone else None
    if saved_label is None:
        if trusted_backbone is not None:
            raise UserError("was fitted without a backbone, so `backbone` must not be set")
        return settings_type.parse(saved_settings)
    if trusted_backbone is None:
        raise UserError(
            f"was fitted with the backbone {saved_label!r}; if you trust it, give it as `backbone` "
            "(on the command line, --backbone FILE.py:name)"
        )
    return settings_type.parse(saved_settings | {BACKBONE_KEY: trusted_backbone})


def _resolve_method(saved_name: str, trusted_file: str | Path | None) -> str:
    """Return `saved_name`, or for a plugin file the path of the user's `trusted_file`."""
    if not is_plugin_path(saved_name):
        return saved_name
    if trusted_file is None or Path(trusted_file).name != saved_name:
        raise UserError(
            f"was fitted by the file {saved_name!r}; if you trust it, give it as `method`"
        )
    return METHODS.resolve_module(str(trusted_file))
