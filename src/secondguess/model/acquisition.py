"""Greedy selection of the measurements that together remove the most epistemic variance.

The criterion is the integrated variance reduction of Cohn 1996. A measurement at c lowers the
epistemic variance at x by cov(x, c)² ÷ (e(c) + a(c)), where e and a are the epistemic and aleatoric
variances. The covariance is conditioned on each selection before the next, so the batch spreads.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.core.problem import MIN_VARIANCE
from secondguess.core.progress import track_progress
from secondguess.core.repeats import MIN_REPEATS
from secondguess.gp.kernel import MaternKernel
from secondguess.methods._base import load_method
from secondguess.model.model import Model

SHORTLIST_SIZE = 1000  # for each of: a random sample, the highest scores, and measured candidates


@dataclass(frozen=True)
class Selection:
    """A batch of candidates in order of selection, with the quantities that explain it."""

    indices: Indices
    """(selected,): indices into the candidates."""
    gains: list[float]
    """The fraction of the average epistemic variance that each removes, after those before it."""
    measurement_counts: Indices
    """(selected,): the number of training measurements at each."""
    predictions: xr.Dataset
    """The model's variances at each, as (condition, target) and in the targets' units."""
    mean_epistemic: xr.DataArray
    """(target,): the mean epistemic variance of the shortlisted candidates."""
    forced_repeat_count: int
    """The number of leading selections that were restricted to measured conditions."""
    has_enough_repeats: bool
    """Whether the training data had enough repeats to separate the two variances."""


@dataclass
class CandidatePosterior:
    """The uncertainty about one standardised target's mean, at the candidates."""

    covariance: Floats
    """(candidate, candidate), of the mean's errors. Its diagonal is the epistemic variance."""
    aleatoric: Floats
    """(candidate,)."""
    weights: Floats
    """(candidate,), of the average epistemic variance; scaled so that it is initially 1."""

    def compute_gains(self) -> Floats:
        """Return how much one measurement of each candidate would lower the weighted average."""
        return self.weights @ self.covariance**2 / self._compute_measurement_variance()

    def condition_on_measurement(self, index: int) -> None:
        """Update `covariance` in place for one measurement of the candidate `index`."""
        update = self.covariance[index] / np.sqrt(self._compute_measurement_variance()[index])
        self.covariance -= np.outer(update, update)

    def _compute_measurement_variance(self) -> Floats:
        variance = self.covariance.diagonal().clip(min=0) + self.aleatoric
        # Without a floor, dividing by a rounding error would give a spurious gain.
        return np.maximum(variance, MIN_VARIANCE * variance.max())


def select_candidates(model: Model, x: Floats, count: int) -> Selection:
    """Select `count` of the distinct candidates `x` (candidate, input) for `model`.

    If the training data had fewer than `MIN_REPEATS` repeats, up to half of the batch first repeats
    measured conditions. The gains of a target with a transform are on the transformed scale, where
    the method's error covariance applies.
    """
    if (condition_counts := model.condition_counts) is None:
        raise UserError("this model does not record its training conditions; fit it again")
    predictions = model.to_latent_model().predict_encoded(x)
    measurement_counts = condition_counts.count_measurements(x)
    measured_indices = np.flatnonzero(measurement_counts)
    missing_repeat_count = max(MIN_REPEATS - condition_counts.repeat_count, 0)
    forced_count = min(missing_repeat_count, len(measured_indices), (count + 1) // 2)

    required_indices = measured_indices[: SHORTLIST_SIZE if forced_count else 0]
    shortlist, is_sampled = _shortlist_candidates(predictions, required_indices)
    x, measurement_counts = x[shortlist], measurement_counts[shortlist]
    predictions = predictions.isel(condition=shortlist)

    posteriors = [
        _build_posterior(model, index, x, predictions.isel(target=index), is_sampled, count)
        for index in range(predictions.sizes["target"])
    ]
    eligibility_masks = [measurement_counts > 0] * forced_count
    eligibility_masks += [np.ones(len(x), bool)] * (count - forced_count)
    indices, gains = select_greedily(posteriors, track_progress("selecting", eligibility_masks))
    if any(support.transform for support in model.supports.values()):
        predictions = model.predict_encoded(x)
    return Selection(
        indices=shortlist[indices],
        gains=gains,
        measurement_counts=measurement_counts[indices],
        predictions=predictions.isel(condition=indices),
        mean_epistemic=predictions["epistemic"].mean("condition"),
        forced_repeat_count=forced_count,
        has_enough_repeats=not missing_repeat_count,
    )


def select_greedily(
    posteriors: Sequence[CandidatePosterior], eligibility_masks: Iterable[Mask]
) -> tuple[list[int], list[float]]:
    """Select a new candidate from each mask in turn, and return their indices and gains.

    The gain is the mean over `posteriors`, one for each target, which are updated in place.
    """
    is_selected = np.zeros(len(posteriors[0].aleatoric), bool)
    selected_indices, selected_gains = [], []
    for is_eligible in eligibility_masks:
        gains = np.mean([posterior.compute_gains() for posterior in posteriors], axis=0)
        index = int(np.where(is_eligible & ~is_selected, gains, -1).argmax())
        is_selected[index] = True
        for posterior in posteriors:
            posterior.condition_on_measurement(index)
        selected_indices.append(index)
        selected_gains.append(float(gains[index]))
    return selected_indices, selected_gains


def _shortlist_candidates(
    predictions: xr.Dataset, required_indices: Indices
) -> tuple[Indices, Mask]:
    """Return the indices of the candidates to compare, and which of these were sampled at random.

    Only the random sample represents all candidates in the average epistemic variance.
    """
    epistemic, aleatoric = predictions["epistemic"], predictions["aleatoric"]
    local_gain = epistemic**2 / (epistemic + aleatoric) / epistemic.mean("condition")
    scores = local_gain.sum("target").values
    sampled_indices = np.random.default_rng(0).permutation(len(scores))[:SHORTLIST_SIZE]
    best_indices = np.argsort(scores)[-SHORTLIST_SIZE:]
    shortlist = np.unique(np.hstack([sampled_indices, best_indices, required_indices]))
    return shortlist, np.isin(shortlist, sampled_indices)


def _build_posterior(
    model: Model,
    target_index: int,
    x: Floats,
    predictions: xr.Dataset,
    is_sampled: Mask,
    batch_size: int,
) -> CandidatePosterior:
    """Rescale the error covariance so that its average variance is the predicted one.

    The variances are proportional to the geometric mean of the predicted epistemic variance and the
    covariance's diagonal, because the former also includes error that no measurement removes.
    """
    covariance = _compute_error_covariance(model, target_index, x, batch_size)
    variance_scale = model.scalings[target_index].y_scale ** 2
    predicted = np.maximum(predictions["epistemic"].values / variance_scale, np.finfo(float).eps)
    geometric_mean = np.sqrt(predicted * covariance.diagonal())
    epistemic = geometric_mean * predicted[is_sampled].mean() / geometric_mean[is_sampled].mean()
    sd_ratio = np.sqrt(epistemic / covariance.diagonal())
    return CandidatePosterior(
        covariance=sd_ratio * covariance * sd_ratio[:, None],
        aleatoric=predictions["aleatoric"].values / variance_scale,
        weights=is_sampled / epistemic[is_sampled].sum(),
    )


def _compute_error_covariance(
    model: Model, target_index: int, x: Floats, batch_size: int
) -> Floats:
    """Return the method's error covariance at the inputs `x`, or else that of a default kernel."""
    features = model.scalings[target_index].compute_features(x, model.schema.inputs)
    if error_covariance := load_method(model.method).error_covariance:
        return error_covariance(model.weights[target_index], features)
    # Assume that errors are correlated over about the spacing of the batch.
    features = features / np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)
    kernel = MaternKernel.from_defaults(features.shape[1], 2 * batch_size ** (-1 / x.shape[1]))
    return kernel.compute_covariance(features, features)
