"""Format numbers and lists as text."""

import math
from collections.abc import Iterable

import numpy as np

UNDEFINED = "–"
MIN_POSITIONAL, MAX_POSITIONAL = 1e-4, 1e5  # magnitudes outside this range get an exponent


def format_significant(value: float, digit_count: int = 3) -> str:
    """Return `value` rounded to `digit_count` significant digits, without trailing zeros."""
    if np.isnan(value):
        return UNDEFINED
    rounded = float(f"{value:.{digit_count}g}")
    if rounded == 0 or np.isinf(rounded) or MIN_POSITIONAL <= abs(rounded) < MAX_POSITIONAL:
        return typeset_minus_signs(f"{rounded:z,.10g}")
    text = np.format_float_scientific(rounded, trim="-", exp_digits=1)
    return typeset_minus_signs(text.replace("e+", "e"))


def format_mean_and_sd(mean: float, sd: float) -> str:
    """Return "`mean` ± `sd`", to the SD's second digit or the mean's third, whichever is coarser.

    If either is not finite, only the mean is shown.
    """
    if not (np.isfinite(mean) and np.isfinite(sd)):
        return format_significant(mean)
    magnitude = max(abs(mean), sd)
    if not MIN_POSITIONAL <= magnitude < MAX_POSITIONAL:
        return f"{format_significant(mean, 2)} ± {format_significant(sd, 2)}"
    sd_decimal_count = 1 - compute_exponent(sd) if sd else math.inf
    decimal_count = max(min(sd_decimal_count, 2 - compute_exponent(magnitude)), 0)
    return typeset_minus_signs(f"{mean:z,.{decimal_count}f} ± {sd:z,.{decimal_count}f}")


def format_range(low: float, high: float) -> str:
    """Return the range from `low` to `high` as text. One bound may be infinite."""
    if np.isnan(low):
        return UNDEFINED
    if np.isinf(low):
        return f"up to {format_significant(high)}"
    if np.isinf(high):
        return f"over {format_significant(low)}"
    return f"{format_significant(low)} to {format_significant(high)}"


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which gets a plural s unless `count` is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_list(items: Iterable[str]) -> str:
    """Return one or more `items` as "a, b and c"."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last


def typeset_minus_signs(text: str) -> str:
    """Return the numeric `text` with each hyphen replaced by a minus sign."""
    return text.replace("-", "−")


def compute_exponent(value: float) -> int:
    """Return the power of ten of the first significant digit of the positive `value`."""
    return math.floor(math.log10(value))
