"""The base class of all typed settings."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from secondguess.core.errors import UserError, check_name


class BaseSettings(BaseModel):
    """An immutable model that rejects unknown keys. Attribute docstrings document its fields."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict) and cls.model_config.get("extra") != "allow":
            for key in raw_settings:
                check_name("key", key, cls.model_fields)
        return raw_settings

    @classmethod
    def parse(cls, raw_settings: Any) -> Self:
        """Return `raw_settings` validated, or raise a `UserError` that names each invalid key."""
        try:
            return cls.model_validate(raw_settings)
        except ValidationError as error:
            messages = (
                ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
                for detail in error.errors()
            )
            raise UserError("; ".join(messages)) from None
