"""The decomposition of a case's squared error into aleatoric and epistemic variance.

This is the one estimate that every part of the report quotes. `case_metrics` holds one case's
metrics by method and seed.
"""

from typing import NamedTuple

import xarray as xr
from scipy.stats import hmean

from secondguess.core.repeats import Repeats
from secondguess.metrics.ranking import recommend_method

OFFSET_SIGNIFICANCE = 0.005


class Decomposition(NamedTuple):
    """The observed variances of one method's held-out residuals, pooled over seeds.

    Attributes:
        method: The recommended method.
        aleatoric: The variance between repeats, in y's units squared.
        epistemic: The squared error of the method's mean, in y's units squared; at least 0.
        fraction: The epistemic fraction of the squared error.
        low: The lower bound of the fraction's 95% confidence interval.
        high: Its upper bound.
        is_resolved: Whether `fraction` is precise enough to quote: `low` is positive, or
            `epistemic` exceeds its standard error, which is the verdicts' criterion.
    """

    method: str
    aleatoric: float
    epistemic: float
    fraction: float
    low: float
    high: float
    is_resolved: bool

    @property
    def is_mostly_epistemic(self) -> bool:
        return self.low > 0.5

    @property
    def is_mostly_aleatoric(self) -> bool:
        return self.high < 0.5


def has_shared_offset(case_metrics: xr.Dataset) -> bool:
    """Return whether any method's `mean_error` is significantly negative, over all seeds."""
    p_values = case_metrics["negative_error_p_value"].mean("seed", skipna=False)
    return bool((p_values < OFFSET_SIGNIFICANCE).any())


def estimate_decomposition(case_metrics: xr.Dataset, y: Repeats) -> Decomposition | None:
    """Return the recommended method's decomposition, given all measurements `y` of the target.

    The result is None if no method finished, if the repeats are too few or share an offset, or if
    the epistemic fraction is undefined for some seed.
    """
    method = recommend_method(case_metrics)
    if method is None or not y.has_enough_repeats or has_shared_offset(case_metrics):
        return None
    runs = case_metrics.sel(method_name=method)
    if runs["model_share"].isnull().any():
        return None
    # 1 ÷ (1 − fraction) is linear in the epistemic variance, so this averages that over seeds.
    fraction, low, high = (
        max(1 - float(hmean(1 - runs[name].values)), 0)
        for name in ("model_share", "model_share_low", "model_share_high")
    )
    aleatoric, epistemic, standard_error = (
        float(runs[name].values.mean())
        for name in ("repeat_variance", "mean_error", "mean_error_se")
    )
    is_resolved = low > 0 or epistemic > standard_error
    return Decomposition(method, aleatoric, max(epistemic, 0), fraction, low, high, is_resolved)
