"""The trials of a tuned method: settings that are drawn from its search space before any job."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from secondguess.study.config import Candidates, Range

type Trial = dict[str, Any]
"""A value for each searched setting."""

SIGNIFICANT_DIGITS = 3  # of a value from a real range, so that a report shows it in full
DRAWS_PER_TRIAL = 64  # choices and integers give duplicates


def sample_trials(space: Mapping[str, Candidates], budget: int) -> list[Trial]:
    """Return at most `budget` distinct trials from `space`, the same in every call.

    A grid that fits `budget` is returned whole. Anything else is sampled by a scrambled Sobol
    sequence, which covers each setting more evenly than independent draws.
    """
    grid = [candidates for candidates in space.values() if isinstance(candidates, list)]
    if len(grid) == len(space) and math.prod(map(len, grid)) <= budget:
        return [dict(zip(space, values, strict=True)) for values in product(*grid) if values]
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(len(space), rng=0).random_base2((DRAWS_PER_TRIAL * budget).bit_length())
    trials: list[Trial] = []
    for point in points.tolist():
        trial = dict(zip(space, map(_compute_quantile, space.values(), point), strict=True))
        if trial not in trials:
            trials.append(trial)
        if len(trials) == budget:
            break
    return trials


def _compute_quantile(candidates: Candidates, level: float) -> Any:
    """Return the value of `candidates` at the quantile `level`, which is in [0, 1)."""
    if isinstance(candidates, list):
        return candidates[int(level * len(candidates))]
    margin = 0.5 if candidates.integer else 0  # so that rounding does not disfavour the bounds
    low, high = candidates.low - margin, candidates.high + margin
    value = low * (high / low) ** level if candidates.log else low + (high - low) * level
    return _round_value(value, candidates)


def _round_value(value: float, interval: Range) -> float:
    low, high = interval.get_bounds()
    # A narrow range, such as 0.999 to 0.9999, needs further digits.
    digit_count = SIGNIFICANT_DIGITS + max(int(math.log10(max(-low, high) / (high - low))), 0)
    rounded = round(value) if interval.integer else float(f"{value:.{digit_count}g}")
    return min(max(rounded, low), high)
