"""The variables `quantile_<level>`, which hold the prediction of a method that has no variances."""

import re
from collections.abc import Mapping
from typing import Any

QUANTILE_PATTERN = re.compile(r"quantile_(0\.\d+)")
LEVEL_DECIMALS = 9  # so that (1 − 0.9)/2 has the name of 0.05


def format_quantile_name(level: float) -> str:
    """Return the name of the variable that holds the quantile at `level`, between 0 and 1."""
    return f"quantile_{level:.{LEVEL_DECIMALS}f}".rstrip("0")


def format_interval_names(coverage: float) -> tuple[str, str]:
    """Return the names of the lower and the upper bound of the central interval of `coverage`."""
    return format_quantile_name((1 - coverage) / 2), format_quantile_name((1 + coverage) / 2)


def select_quantile_names(variables: Mapping[Any, Any]) -> list[str]:
    """Return the names of the quantiles among `variables`, in order of increasing level."""
    return sorted(filter(QUANTILE_PATTERN.fullmatch, map(str, variables)))
