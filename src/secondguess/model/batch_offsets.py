"""Offsets between batches: removed before a method's fit, and added to its predicted variances.

Batches that share conditions, directly or through other batches, form a *connected set*: all days
in a crossed design, or the wells of one treatment in a nested one. Differences within a set are
identifiable (`random_intercepts`). The mean offset of its B batches is not: it stays in the data,
with the variance τ²/B.

- A set that spans several groups is in both training and validation data. The method fits its mean
  offset without detecting the error, so τ²/B is added to the epistemic variance.
- A set within one group is held out whole. The method counts its mean offset as epistemic, but a
  new batch's offset is aleatoric, so τ²/B is subtracted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from secondguess.core.arrays import Floats, Indices
from secondguess.core.observations import get_schema
from secondguess.core.outliers.neighbours import NeighbourSearch
from secondguess.core.outliers.suspects import drop_suspects, mark_suspects
from secondguess.core.problem import MIN_VARIANCE
from secondguess.core.repeats import Repeats
from secondguess.core.scaling import standardise_inputs
from secondguess.densities import shapes
from secondguess.densities.kernels import Normal
from secondguess.methods._prediction import Prediction
from secondguess.model.random_intercepts import RandomIntercepts

LOCAL_DEGREES_OF_FREEDOM = 16  # of a variance that is pooled over neighbouring conditions


@dataclass(frozen=True)
class BatchVariance:
    """The variance τ² of a new batch's offset, on the scale of the target's transform.

    τ² = `constant` + `noise_ratio` · a, where a is the aleatoric variance within a batch. One of
    the two terms is 0.
    """

    constant: float
    noise_ratio: float
    undetected_fraction: float
    """The error of the mean that the method cannot detect, as a fraction of τ²."""
    counted_fraction: float
    """The fraction of τ² that the method counts in its epistemic variance."""
    batch_count: int

    def add_to_prediction(self, prediction: Prediction) -> Prediction:
        """Convert a `prediction` from data without offsets to one for a new batch."""
        batch_variance = self.constant + self.noise_ratio * prediction.aleatoric
        # No model can know the mean better than the average of all batches allows.
        epistemic = np.maximum(
            prediction.epistemic
            + (self.undetected_fraction - self.counted_fraction) * batch_variance,
            batch_variance / self.batch_count,
        )
        aleatoric = prediction.aleatoric + batch_variance
        return replace(
            prediction,
            aleatoric=aleatoric,
            epistemic=epistemic,
            extra_variances={**prediction.extra_variances, "batch_var": batch_variance},
            shape_parameters=_widen_shape(prediction, aleatoric + epistemic),
        )


def remove_batch_offsets(
    observations: xr.Dataset, *, allow_proportional: bool = True
) -> tuple[xr.Dataset, dict[str, BatchVariance]]:
    """Estimate the offsets of each target without its gross errors, and subtract them.

    Args:
        observations: Measurements with `batch`, and optionally the masks of `mark_suspects`.
        allow_proportional: Whether offsets may be proportional to the local noise, which needs a
            method that predicts an aleatoric variance. The likelihood decides whether they are.

    Returns:
        The corrected observations, and the variance of each target whose offsets are identifiable.
    """
    marked = observations if "is_excluded" in observations else mark_suspects(observations)
    screened_y, y = drop_suspects(marked)["y"].values, observations["y"].values.astype(float)
    condition_of, inputs = observations["condition_of"].values, get_schema(observations).inputs
    variances = {}
    for target_index, target in enumerate(observations.indexes["target"]):
        indices = np.flatnonzero(~np.isnan(screened_y[:, target_index]))
        indices = indices[np.argsort(condition_of[indices], kind="stable")]
        repeats, conditions = Repeats.from_measurements(
            y[indices, target_index], condition_of[indices]
        )
        if not repeats.has_enough_repeats:
            continue
        _, batch = np.unique(observations["batch"].values[indices], return_inverse=True)
        x = standardise_inputs(observations["x"].values[conditions], inputs)
        if not (fit := _select_offset_fit(x, repeats, batch, allow_proportional)):
            continue
        y[indices, target_index] -= fit.corrections
        fractions = _compute_set_fractions(repeats, batch, observations["group"].values[conditions])
        variances[target] = BatchVariance(
            fit.constant, fit.noise_ratio, *fractions, batch_count=int(batch.max()) + 1
        )
    return observations.assign(y=observations["y"].copy(data=y)), variances


def format_batch_variances(variances: Mapping[str, BatchVariance], targets: list[str]) -> list[str]:
    """Return a sentence on each of `targets`, for which `remove_batch_offsets` gave `variances`."""
    return [
        f"{target} is predicted for a new batch, with the variance of the offsets estimated from "
        f"{variances[target].batch_count} batches."
        if target in variances
        else f"The batch offsets of {target} are not modelled: that needs several conditions with "
        "repeats in the same two or more batches."
        for target in targets
    ]


class _OffsetFit(NamedTuple):
    corrections: Floats
    """(measurement,): the amounts to subtract."""
    constant: float
    noise_ratio: float
    deviance: float
    """−2 log-likelihood with a local noise variance, up to a constant and with any penalty."""


def _select_offset_fit(
    x: Floats, y: Repeats, batch: Indices, allow_proportional: bool
) -> _OffsetFit | None:
    """Fit constant offsets and offsets proportional to the local noise, and return the likelier.

    Subtracting a constant offset would add variance where the repeats barely differ, as at the
    start of growth curves. `x` is the features (condition, feature).
    """
    batch_count, degrees_of_freedom = int(batch.max()) + 1, y.count - 1
    if not (constant_model := RandomIntercepts.fit(y, batch, batch_count)):
        return None
    constant_corrections = constant_model.compute_corrections(y, batch)
    if not allow_proportional or np.count_nonzero(degrees_of_freedom) < 2:
        return _OffsetFit(constant_corrections, constant_model.variance, 0.0, np.nan)

    neighbours = _find_repeated_neighbours(x, y)
    min_variance = MIN_VARIANCE * np.mean(y.deviation**2)

    def pool_variance(corrections: Floats | float) -> Floats:
        squares = replace(y, values=y.values - corrections).scatter * y.count
        return squares[neighbours].sum(axis=1) / degrees_of_freedom[neighbours].sum(axis=1)

    def compute_deviance(model: RandomIntercepts, corrections: Floats) -> float:
        log_variance = np.log(pool_variance(corrections) + min_variance)
        return float(degrees_of_freedom @ log_variance) + model.log_determinant

    deviance = compute_deviance(constant_model, constant_corrections)
    fits = [_OffsetFit(constant_corrections, constant_model.variance, 0.0, deviance)]

    local_variance = pool_variance(0.0)
    local_sd = np.sqrt(local_variance)[y.condition]
    is_noisy = (local_variance > min_variance)[y.condition]
    scaled, _ = Repeats.from_measurements(
        y.deviation[is_noisy] / local_sd[is_noisy], y.condition[is_noisy]
    )
    if model := RandomIntercepts.fit(scaled, batch[is_noisy], batch_count):
        corrections = local_sd * model.compute_corrections(y, batch)
        noise_variance = pool_variance(corrections).sum() + min_variance
        noise_ratio = float(model.variance * local_variance.sum() / noise_variance)
        # As in AIC, each independent local variance is a parameter that costs 2.
        penalty = 2 * degrees_of_freedom.sum() / LOCAL_DEGREES_OF_FREEDOM
        deviance = compute_deviance(model, corrections) + penalty
        fits.append(_OffsetFit(corrections, 0.0, noise_ratio, deviance))
    return min(fits, key=lambda fit: fit.deviance)


def _find_repeated_neighbours(x: Floats, y: Repeats) -> Indices:
    """Return each condition and its nearest repeated ones, as indices (condition, neighbour)."""
    is_repeated, conditions = y.count > 1, np.arange(len(x))
    neighbour_count = int(np.ceil(LOCAL_DEGREES_OF_FREEDOM / np.mean(y.count[is_repeated] - 1)))
    neighbours = NeighbourSearch(x).find_neighbours(conditions, is_repeated)[:, :neighbour_count]
    return np.column_stack([conditions, neighbours])


def _compute_set_fractions(y: Repeats, batch: Indices, group: Indices) -> tuple[float, float]:
    """Return the `undetected_fraction` and the `counted_fraction`, averaged over the conditions."""
    first_batch, batch_count = batch[y.offsets], batch.max() + 1
    edges = np.ones(len(batch)), (first_batch[y.condition], batch)
    _, set_of_batch = sparse.csgraph.connected_components(
        sparse.csr_array(edges, (batch_count, batch_count)), directed=False
    )
    set_of_condition = set_of_batch[first_batch]
    fraction = 1 / np.bincount(set_of_batch)[set_of_condition]
    set_and_group = np.unique([set_of_condition, np.unique(group, return_inverse=True)[1]], axis=1)
    spans_groups = np.bincount(set_and_group[0])[set_of_condition] > 1
    return float(np.mean(fraction * spans_groups)), float(np.mean(fraction * ~spans_groups))


def _widen_shape(prediction: Prediction, total_variance: Floats) -> Mapping[str, Floats]:
    """Convolve a Gaussian mixture with the Gaussian that raises its variance to `total_variance`.

    Any other shape is returned unchanged.
    """
    shape = shapes.from_variables(prediction.shape_parameters)
    if not (shape and isinstance(shape.kernel, Normal)):
        return prediction.shape_parameters
    variance = prediction.aleatoric + prediction.epistemic
    fraction = np.divide(
        variance, total_variance, out=np.ones(len(variance)), where=total_variance > variance
    )[:, None]
    scale = np.sqrt(fraction * shape.scale**2 + 1 - fraction)
    return shapes.as_variables(replace(shape, location=fraction**0.5 * shape.location, scale=scale))
