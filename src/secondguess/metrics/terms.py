"""Metrics as weighted means of one term per condition, so that methods can be paired by condition.

`TERMS` has the metrics that have such a form. A term is NaN where the metric omits the condition.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.metrics.definitions import rmse
from secondguess.metrics.run import Run


class Terms(NamedTuple):
    compute: Callable[[Run], Floats]
    """Returns the terms, of shape (condition,)."""
    is_by_measurement: bool
    """Whether a condition's weight is its number of measurements. Otherwise it is 1."""


def _linearise_rmse(run: Run) -> Floats:
    """Return the square root's tangent at the mean squared residual, as in the delta method."""
    root = rmse(run)
    return run.squared_residual / (2 * root) + root / 2 if root else run.squared_residual


def _compute_r2_terms(run: Run) -> Floats:
    return 1 - run.squared_residual / (run.target_variance or np.nan)


def _compute_true_errors(run: Run) -> Floats:
    return ((np.nan if run.true_mean is None else run.true_mean) - run.mean) ** 2


def _average_repeats(get_values: Callable[[Run], Floats]) -> Terms:
    return Terms(lambda run: run.y.average_by_condition(get_values(run)), is_by_measurement=True)


TERMS = {
    "pair_nll": Terms(lambda run: run.pair_nll, is_by_measurement=False),
    "mean_error": Terms(lambda run: run.mean_error, is_by_measurement=False),
    "true_error": Terms(_compute_true_errors, is_by_measurement=False),
    "rmse": Terms(_linearise_rmse, is_by_measurement=True),
    "r2": Terms(_compute_r2_terms, is_by_measurement=True),
    "nll": _average_repeats(lambda run: run.nll),
    "crps": _average_repeats(lambda run: run.crps),
    "interval_score_90": _average_repeats(lambda run: run.interval_score),
    "coverage_90": _average_repeats(lambda run: run.is_covered),
}
