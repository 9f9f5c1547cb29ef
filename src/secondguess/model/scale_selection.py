"""Choosing the scales on which a method sees the target and the inputs, from training data only."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import boxcox

from secondguess.core.arrays import Floats
from secondguess.core.observations import get_repeats, get_schema
from secondguess.core.preprocessing import build_problem
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.core.scaling import compute_feature_offsets
from secondguess.forest import cross_validate_forest
from secondguess.gp import evidence

POWERS = np.array([1, 1 / 2, 1 / 4, 1 / 8])  # under a logarithm, moments would grow exponentially
# In nats per measurement. A method's own variance model absorbs mild heteroscedasticity, and a
# stronger transform predicts the large values less accurately.
PENALTY_PER_HALVING = 0.35
MIN_GAIN = 0.05  # in nats per measurement, for the Gaussian process
# The offset keeps values at or near zero from dominating the transformed scale. It is the smaller
# of this fraction of the mean, and this quantile of the positive values.
OFFSET_FRACTION, OFFSET_QUANTILE = 0.02, 0.1
MAX_TIED_FRACTION = 0.05
MAX_CONDITIONS = 1000
MIN_GROUP_COUNT = 10
MIN_LEAF_SIZE = 2

MIN_LEVEL_COUNT = 4
MIN_LEVEL_RATIO = 10  # of an input's largest value to its log scale
MAX_COMPARISONS = 4  # more candidate inputs than this are tested in blocks


def select_power(problem: Problem, y: Floats) -> tuple[float, float]:
    """Return the power and the offset of a Box-Cox transform for the non-negative target `y`.

    A forest proposes the one of `POWERS` with the best penalised out-of-fold likelihood. A Gaussian
    process must confirm the gain, because a transform can make a smooth function harder to learn.
    A power of 1 means no transform.

    Args:
        problem: The training data, on the target's original scale.
        y: The measurements `problem.y.values`, in the user's units.
    """
    if not np.ptp(y):
        return 1.0, 0.0
    offset = min(OFFSET_FRACTION * y.mean(), np.quantile(y[y > 0], OFFSET_QUANTILE))
    shifted = replace(problem, y=replace(problem.y, values=(y + offset) / y.mean()))
    sample = shifted.sample_conditions(MAX_CONDITIONS, problem.rng())
    if len(np.unique(sample.group)) < MIN_GROUP_COUNT:
        return 1.0, 0.0
    # Ties at the minimum, such as zero counts, make the likelihood favour ever stronger transforms.
    powers = POWERS[POWERS >= 1 / 2] if np.mean(y == y.min()) > MAX_TIED_FRACTION else POWERS
    losses = [_compute_box_cox_loss(_compute_forest_loss, sample, power) for power in powers]
    power = float(powers[np.argmin(losses - PENALTY_PER_HALVING * np.log2(powers))])
    if power == 1:
        return 1.0, 0.0

    sample = sample.sample_conditions(evidence.MAX_CONDITIONS, problem.rng())
    original_loss, transformed_loss = (
        _compute_box_cox_loss(evidence.compute_leave_group_out_loss, sample, candidate)
        for candidate in (1, power)
    )
    return (power, float(offset)) if original_loss - transformed_loss > MIN_GAIN else (1.0, 0.0)


def select_log_scales(observations: xr.Dataset, target: str, seed: int) -> Floats:
    """Return the scale c of each feature that is better as asinh(x / c), and 0 for the others.

    That is a logarithm above c, and linear below, so it accepts the zero of a dilution series. An
    input is a candidate if it spaces the levels more evenly, and is kept if it improves the
    marginal likelihood of `target` in `observations`. `seed` draws the subsample for that.
    """
    _, condition_indices = get_repeats(observations, target)
    x, inputs = observations["x"].values[condition_indices], get_schema(observations).inputs
    candidates: dict[int, tuple[float, Floats]] = {}
    *feature_indices, feature_count = compute_feature_offsets(inputs)
    for feature_index, column, values in zip(feature_indices, inputs, x.T, strict=True):
        if not (column.categories or column.log) and (scale := _propose_log_scale(values)):
            feature = np.arcsinh(values / scale)
            candidates[feature_index] = scale, (feature - feature.mean()) / feature.std()

    scales = np.zeros(feature_count)
    if not candidates:
        return scales
    problem, _ = build_problem(observations, target, seed)
    for block in filter(len, np.array_split(list(candidates), MAX_COMPARISONS)):
        features, block_scales = problem.x.copy(), scales.copy()
        for feature_index in block:
            block_scales[feature_index], features[:, feature_index] = candidates[feature_index]
        if evidence.is_better_representation(problem, features):
            problem, scales = replace(problem, x=features), block_scales
    return scales


def _propose_log_scale(values: Floats) -> float:
    """Return a log scale under which the distinct `values` are more evenly spaced, or 0."""
    levels = np.unique(values)
    if len(levels) < MIN_LEVEL_COUNT or levels[0] < 0:
        return 0.0
    # The second positive level, because the first may be a control that is coded as almost zero.
    scale = levels[levels > 0][1]
    if levels[-1] < MIN_LEVEL_RATIO * scale:
        return 0.0
    ranks = np.arange(len(levels))
    linear, logarithmic = (
        np.asarray(np.corrcoef(ranks, spacing))[0, 1]
        for spacing in (levels / levels[-1], np.arcsinh(levels / scale))
    )
    return float(scale) if logarithmic > linear else 0.0


def _compute_box_cox_loss(
    compute_loss: Callable[[Problem], float], problem: Problem, power: float
) -> float:
    """Apply `compute_loss` to `problem` under `power`, and convert it to the original scale.

    The loss is a negative log-likelihood per measurement.
    """
    log_jacobian = (power - 1) * np.log(problem.y.values).mean()
    transformed = boxcox(problem.y.values, power)
    scale = transformed.std() or 1.0
    y = replace(problem.y, values=(transformed - transformed.mean()) / scale)
    return compute_loss(replace(problem, y=y)) + float(np.log(scale) - log_jacobian)


def _compute_forest_loss(problem: Problem) -> float:
    """Return a homoscedastic negative log-likelihood per measurement, up to a constant.

    The repeats have one variance about their mean, and the means have another about the out-of-fold
    prediction of a forest.
    """
    y = problem.y
    _, predicted = cross_validate_forest(
        problem.x, y.mean, y.count, problem.group, MIN_LEAF_SIZE, problem.rng()
    )
    repeat_count = len(y.values) - len(y.count)
    between = np.mean(y.count * (y.mean - predicted) ** 2)
    within = np.sum(y.deviation**2) / max(repeat_count, 1)
    log_variances = np.log(np.array([between, within]) + MIN_VARIANCE)
    return float(np.average(log_variances, weights=[len(y.count), repeat_count]) / 2)
