"""The diagnostics that a method reports for a fit."""

from typing import NamedTuple


class Diagnosis(NamedTuple):
    """The result of a method's `diagnose`."""

    figures: dict[str, float]
    """Named statistics, which the report tabulates."""
    warning: str = ""
    """The reason why the predictions are unreliable, or empty."""
