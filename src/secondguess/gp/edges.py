"""How fast a Gaussian process's error grows beyond its data, measured on held-out edges."""

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.gp.process import GaussianProcess

EDGE_FRACTION = 0.2
MAX_HOLDOUT_FRACTION = 0.6
PRIOR_SLOPE_VARIANCE = 1.0  # in standardised units; used only if no edge can be held out


def estimate_slope_variances(process: GaussianProcess) -> Floats:
    """Return the (2, feature) extra squared error per squared distance below and above the data.

    Each end of each feature is held out in turn, with the groups that reach it. The extra error is
    how far the squared residuals there exceed their leave-group-out values. One edge is a single
    draw of an unknown trend, so its estimate is averaged with the mean of all edges.
    """
    precision = process.compute_precision()
    alpha = precision @ process.y
    interpolation_error = (process.y - process.predict_leave_group_out()[0]) ** 2

    def estimate_edge(values: Floats) -> float:
        """Return the estimate for the upper end of `values`, or NaN if it cannot be held out."""
        if not np.ptp(values):
            return np.nan
        quantile = np.quantile(values, 1 - EDGE_FRACTION, method="lower")
        threshold = min(quantile, values[values < values.max()].max())
        in_edge = values > threshold
        is_held_out = np.isin(process.group, process.group[in_edge])
        if is_held_out.mean() > MAX_HOLDOUT_FRACTION:  # the groups run along this feature
            is_held_out = in_edge
        if is_held_out.mean() > MAX_HOLDOUT_FRACTION:
            return np.nan
        block = precision[np.ix_(is_held_out, is_held_out)]
        residual = np.linalg.solve(block, alpha[is_held_out])[in_edge[is_held_out]]
        extra_error = np.mean(residual**2 - interpolation_error[in_edge])
        return max(extra_error, 0) / np.mean((values[in_edge] - threshold) ** 2)

    estimates = np.array([list(map(estimate_edge, sign * process.x.T)) for sign in (-1, 1)])
    is_known = ~np.isnan(estimates)
    pooled = estimates[is_known].mean() if is_known.any() else PRIOR_SLOPE_VARIANCE
    return (np.where(is_known, estimates, pooled) + pooled) / 2
