"""Settings addressed by dotted keys, where `a.b` is the item `b` of the mapping `a`."""

from collections.abc import Mapping
from typing import Any


def apply_overrides(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `settings` that has each value of `overrides` at its dotted key."""
    result = dict(settings)
    for key, value in overrides.items():
        name, _, subkey = key.partition(".")
        nested = result[name] if isinstance(result.get(name), dict) else {}
        result[name] = apply_overrides(nested, {subkey: value}) if subkey else value
    return result


def has_setting(settings: Mapping[str, Any], key: str) -> bool:
    """Return whether `settings` has a value that an override of the dotted `key` would replace."""
    name, _, subkey = key.partition(".")
    if subkey and isinstance(settings.get(name), dict):
        return has_setting(settings[name], subkey)
    return name in settings
