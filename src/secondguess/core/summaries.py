"""Conventions for summarising an estimate over seeds."""

import numpy as np

from secondguess.core.arrays import Floats

CONFIDENCE_LEVEL = 0.95  # of every confidence interval
UNIT_RATIO_RANGE = (0.8, 1.25)  # a ratio in this range is treated as equal to 1


def compute_mean_and_sd(name: str, values: Floats) -> dict[str, float]:
    """Return the table columns `<name>` and `<name>_sd`: the mean and sample SD of 1-D `values`.

    Both are NaN if any value is NaN. The SD of a single value is NaN.
    """
    with np.errstate(invalid="ignore"):
        sd = values.std(ddof=1) if len(values) > 1 else np.nan
        return {name: float(values.mean()), f"{name}_sd": float(sd)}
