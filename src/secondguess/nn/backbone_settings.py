"""The settings of a method that can train a user's network."""

from typing import Any

from pydantic import field_serializer, field_validator, model_validator
from torch import nn

from secondguess.core.backbones import BACKBONE_KEY
from secondguess.core.code_references import (
    CodeReference,
    format_reference,
    make_reference_absolute,
)
from secondguess.nn.settings import NetworkSettings

BACKBONE_LEARNING_RATE = 0.003  # the perceptrons' defaults are too high for most deep networks


class BackboneSettings(NetworkSettings):
    """With a `backbone`, `hidden`, `activation` and `dropout` describe the head that follows it."""

    backbone: CodeReference | None = None
    """Your own network, as a function from the input shape to an `nn.Module`, or `FILE.py:name`.
    It changes the default `learning_rate` to 0.003."""

    @model_validator(mode="before")
    @classmethod
    def _set_default_learning_rate(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict) and raw_settings.get(BACKBONE_KEY) is not None:
            return {"learning_rate": BACKBONE_LEARNING_RATE} | raw_settings
        return raw_settings

    @field_validator(BACKBONE_KEY, mode="before")
    @classmethod
    def _resolve_reference(cls, raw_value: Any) -> Any:
        if isinstance(raw_value, nn.Module):
            raise ValueError(
                "expected a function that builds a module from the input shape, not an instance "
                f"of {type(raw_value).__name__}; each member needs its own initial weights"
            )
        if raw_value is None or callable(raw_value):
            return raw_value
        return make_reference_absolute(raw_value)

    @field_serializer(BACKBONE_KEY, when_used="json-unless-none")
    def _serialize_reference(self, reference: CodeReference) -> str:
        return format_reference(reference)


def get_backbone(settings: object) -> CodeReference | None:
    """Return the backbone in the `settings` of any method, or None if they have none."""
    return settings.backbone if isinstance(settings, BackboneSettings) else None
