"""Extra epistemic variance in gaps and beyond the range, where there are no residuals to fit."""

from typing import NamedTuple, Self

import numpy as np

from secondguess.core.arrays import Floats, Weights
from secondguess.core.serialization import EXTRAPOLATION_KEYS, deserialize_fields, serialize_fields
from secondguess.gp.edges import EDGE_FRACTION, estimate_slope_variances
from secondguess.gp.process import GaussianProcess
from secondguess.methods.crossfit.base_learners import MeanVariance

# In average spacings of the training inputs. New inputs from the same distribution nearly always
# fall within this margin of their range.
RANGE_MARGIN = 3
HOLDOUT_DISTANCE = EDGE_FRACTION / 2  # the average for a held-out edge, as a fraction of the range
THRESHOLD_FACTOR = 2  # times the Gaussian process's largest out-of-fold variance
FORMAT_1_SLOPE_VARIANCE = 0.5


class ExtrapolationVariance(NamedTuple):
    """A variance that is zero near the training inputs, and grows in gaps and out of range."""

    bounds: Floats
    """(2, feature) lower and upper bounds of the training inputs, with a margin."""
    slope_variances: Floats
    """(2, feature) extra variance per squared distance beyond each bound.

    It is empty in a model that was saved in format 1.
    """
    variance_threshold: Floats
    """(1,) Gaussian process variance above which an input is in a gap."""
    variance_scale: Floats
    """(1,) ratio of the epistemic variance to the Gaussian process's variance, at most 1."""

    @classmethod
    def fit(
        cls, x: Floats, process: GaussianProcess, gp: MeanVariance, epistemic_scale: float
    ) -> Self:
        """Calibrate the variance on the edges of the training inputs `x`.

        `gp` is the out-of-fold prediction of `process` at `x`, and `epistemic_scale` is the average
        epistemic variance there.
        """
        margin = RANGE_MARGIN * np.ptp(x, axis=0) / len(x)
        return cls(
            bounds=np.stack([x.min(axis=0) - margin, x.max(axis=0) + margin]),
            slope_variances=estimate_slope_variances(process),
            variance_threshold=THRESHOLD_FACTOR * gp.variance.max(keepdims=True),
            variance_scale=np.minimum(epistemic_scale / gp.variance.mean(keepdims=True), 1),
        )

    def predict(self, x: Floats, networks: MeanVariance, gp: MeanVariance) -> Floats:
        """Return the extra variance at each row of `x`, given both learners' predictions there.

        In a gap, it is proportional to the Gaussian process's variance above the threshold. Beyond
        the bounds it also gains the variance of an unknown linear trend. That grows only
        logarithmically once it exceeds the target's own variance, because few trends continue.
        """
        gap_variance = self.variance_scale * np.maximum(gp.variance - self.variance_threshold, 0)
        distance = x - x.clip(*self.bounds)
        if not self.slope_variances.size:
            return gap_variance + _predict_format_1_variance(distance, networks, gp)
        slope_variances = np.where(distance < 0, *self.slope_variances)
        trend_variance = np.log1p(np.sum(slope_variances * distance**2, axis=1))
        return gap_variance + self._limit_near_bounds(trend_variance, distance, gp)

    def to_weights(self) -> Weights:
        """Return the arrays that a saved model stores."""
        return serialize_fields(self, EXTRAPOLATION_KEYS)

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Rebuild an instance from the result of `to_weights`."""
        return deserialize_fields(cls, weights, EXTRAPOLATION_KEYS)

    def _limit_near_bounds(self, variance: Floats, distance: Floats, gp: MeanVariance) -> Floats:
        """Shrink a trend's `variance` to `gp.variance`, at a short (row, feature) `distance`.

        The slopes are pooled over all edges, and measured about `HOLDOUT_DISTANCE` from the data.
        Nearer than that, precise data still determine the trend, and the Gaussian process knows
        along which features. So the logarithm is interpolated, linearly in the squared distance.
        """
        with np.errstate(divide="ignore", invalid="ignore"):  # a constant feature has no range
            relative_distance = distance / (HOLDOUT_DISTANCE * np.ptp(self.bounds, axis=0))
        weight = np.nansum(relative_distance.clip(-1, 1) ** 2, axis=1).clip(max=1)
        return variance**weight * np.minimum(variance, gp.variance) ** (1 - weight)


def _predict_format_1_variance(
    distance: Floats, networks: MeanVariance, gp: MeanVariance
) -> Floats:
    """Return the variance at the (row, feature) `distance` for a model without slope estimates."""
    squared_distance = np.square(distance).sum(axis=1)
    trend_variance = FORMAT_1_SLOPE_VARIANCE * squared_distance
    asymptotic_variance = trend_variance + networks.variance + (networks.mean - gp.mean) ** 2
    return asymptotic_variance * squared_distance / (1 + squared_distance)
