"""Numbers such as 1e-3 among settings. PyYAML follows YAML 1.1, in which they are text."""

import re
from typing import Any

EXPONENT_PATTERN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-]?[0-9]+")


def parse_exponents(value: Any) -> Any:
    """Return `value` with each such text as a float, also inside lists and the values of dicts.

    A typed setting converts the text itself, but an estimator's `parameters` are passed verbatim.
    """
    if isinstance(value, dict):
        return {key: parse_exponents(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(parse_exponents, value))
    return float(value) if isinstance(value, str) and EXPONENT_PATTERN.fullmatch(value) else value
