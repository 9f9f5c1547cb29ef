"""Find gross errors: deviations that a wide gap separates from all others in the data set.

A threshold alone would also cut the tail off heavy-tailed noise. Such a tail has no gap: under a
Pareto tail of index α, the k-th largest value exceeds the next by a factor r with probability
r^(−αk). All scores here are deviations in units of a local standard deviation.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.outliers.neighbours import (
    NeighbourSearch,
    compute_trimmed_max,
    predict_from_neighbours,
)
from secondguess.core.repeats import Repeats

MIN_GAP_SCORE = 2.5  # the lowest score from which a gap is measured
MAX_INLIER_SCORE = 4.0
GROSS_SCORE = 60.0  # Student noise with 3 degrees of freedom has 3% of its variance beyond this
# k outliers need a ratio of k to the next score, within these bounds: frequent deviations are more
# likely to be a component of the noise.
MIN_GAP, MAX_GAP = 4, 15
MAX_OUTLIER_FRACTION = 0.25
MAX_PASSES = 8  # outliers can mask others, which the next pass finds
MAX_NOISE_CONTRAST = 30  # between the noise sd at a condition and that of its neighbourhood
MIN_REFERENCE_CONDITIONS = 3
MIN_LEVEL_CONDITIONS = 8  # for a regression to show that a condition's level is wrong
MIN_TREND_CONDITIONS, MAX_TREND_CONDITIONS = 5, 300
MIN_TREND_RANGE = 30  # between the deciles of the levels' magnitudes
SD_PER_MAD = 1.4826  # Gaussian standard deviations per median absolute deviation


class Outliers(NamedTuple):
    """The result of screening one target."""

    is_excluded: Mask
    """Shape (measurement,): gross errors, which no part of the fit may use."""
    is_isolated: Mask
    """Shape (condition,): those whose scatter or level is anomalous, and must not affect others."""


def detect_outliers(x: Floats, y: Repeats) -> Outliers:
    """Screen one target's measurements for gross errors and anomalous conditions.

    A condition's level is the median of its repeats. Its scatter is screened first and then its
    level; the neighbours of each suspect condition determine which of its repeats are wrong.

    Args:
        x: The standardised features, of shape (condition, feature).
        y: The measurements at those conditions, in any units.
    """
    search, level = NeighbourSearch(x), _compute_medians(y.values, y.condition)
    deviation = np.abs(y.values - level[y.condition])
    is_scattered, noise_sd = _screen_scatter(search, y, level, deviation)
    is_near_level = deviation <= MAX_INLIER_SCORE * noise_sd[y.condition]
    has_level = ~is_scattered | (2 * np.bincount(y.condition, is_near_level) > y.count)
    is_displaced = _screen_levels(search, level, noise_sd / np.sqrt(y.count), has_level)
    is_suspect, is_reference = is_scattered | is_displaced, has_level & ~is_displaced

    expected, expected_sd = level.copy(), np.zeros(len(x))
    if is_suspect.any() and is_reference.sum() >= MIN_REFERENCE_CONDITIONS:
        expected[is_suspect], expected_sd[is_suspect] = predict_from_neighbours(
            search, level, np.flatnonzero(is_suspect), is_reference
        )
    is_inlier = ~is_suspect[y.condition] | _select_inliers(y, expected, expected_sd, noise_sd)

    # Distinct repeats confirm that a condition is unusual. One value, even if recurring, does not.
    has_distinct_repeats = y.average_by_condition(deviation) > 0
    is_isolated = has_distinct_repeats & (np.bincount(y.condition, is_inlier) == 0)
    return Outliers(~is_inlier & ~is_isolated[y.condition], is_isolated)


def _screen_scatter(
    search: NeighbourSearch, y: Repeats, level: Floats, deviation: Floats
) -> tuple[Mask, Floats]:
    """Return the conditions whose repeats differ grossly, and the noise sd expected at each."""
    is_scattered = np.zeros(len(level), bool)
    noise_sd = np.full(len(level), _estimate_resolution(level))
    if not (y.has_enough_repeats and deviation.any()):
        return is_scattered, noise_sd
    # The median of two repeats lies halfway to the outlier.
    max_deviation = np.maximum.reduceat(deviation, y.offsets) * np.where(y.count == 2, 2**0.5, 1)
    robust_sd = SD_PER_MAD * _compute_medians(deviation, y.condition)
    # The largest deviation shows a gross error, and the MAD of enough repeats a noisy condition.
    statistics = max_deviation, 1.5 * robust_sd * (y.count > 3)
    max_count = int(MAX_OUTLIER_FRACTION * len(y.values))
    for _ in range(MAX_PASSES):
        is_reference = y.count > 1 + is_scattered
        if is_reference.sum() < MIN_REFERENCE_CONDITIONS:
            break
        tail_sd = np.where(is_scattered, robust_sd, np.maximum(robust_sd, max_deviation / 3))
        noise_sd = _estimate_noise_sd(search, y, level, robust_sd, tail_sd, is_reference)
        is_outlier = np.any(
            [_find_scores_above_gap(statistic / noise_sd, max_count) for statistic in statistics],
            axis=0,
        )
        if not (is_outlier & ~is_scattered).any():
            break
        is_scattered |= is_outlier
    return is_scattered, noise_sd


def _estimate_noise_sd(
    search: NeighbourSearch,
    y: Repeats,
    level: Floats,
    robust_sd: Floats,
    tail_sd: Floats,
    is_reference: Mask,
) -> Floats:
    """Return the noise sd that other conditions, at similar inputs or levels, suggest for each."""
    queries = np.arange(len(level))
    input_neighbours = search.find_neighbours(queries, is_reference)
    min_value, max_value = (
        ufunc.reduceat(y.values, y.offsets) for ufunc in (np.minimum, np.maximum)
    )
    # Gross errors would give conditions similar levels, at which they would mask each other.
    plausible_level = np.median(level[input_neighbours], axis=1).clip(min_value, max_value)
    level_search = NeighbourSearch(pd.Series(plausible_level).rank().to_numpy()[:, None])
    level_neighbours = level_search.find_neighbours(queries, is_reference)
    trend = _fit_noise_trend(np.abs(plausible_level), robust_sd, is_reference)
    robust_sd, tail_sd = robust_sd / trend, tail_sd / trend
    # Rounded or censored repeats often tie, which says only that the noise is below one step.
    steps = max_value - min_value, np.abs(level - level[input_neighbours[:, 0]])
    floor = max(min(map(_compute_positive_quartile, steps)) / 3, _estimate_resolution(level))
    typical_sd = np.where(  # one outlier corrupts the MAD of two repeats, so trim more of those
        y.count == 2,
        np.median(robust_sd[input_neighbours], axis=1),
        compute_trimmed_max(robust_sd[input_neighbours]),
    ).clip(min=floor / np.maximum(trend, 1))
    estimates = [
        compute_trimmed_max(tail_sd[neighbours])
        for neighbours in (input_neighbours, level_neighbours)
    ]
    local_sd = np.max([*estimates, *robust_sd[input_neighbours[:, :2].T]], axis=0)
    return trend * local_sd.clip(typical_sd, MAX_NOISE_CONTRAST * typical_sd)


def _fit_noise_trend(magnitude: Floats, sd: Floats, is_reference: Mask) -> Floats:
    """Return each condition's noise relative to the median's, as a power of its `magnitude`.

    In a dilution series the noise grows so fast that no neighbour's noise is comparable.
    The result is 1 unless the magnitudes span `MIN_TREND_RANGE` and `sd` clearly grows with them.
    """
    indices = np.flatnonzero(is_reference & (magnitude > 0) & (sd > 0))
    indices = indices[:: 1 + len(indices) // MAX_TREND_CONDITIONS]
    if len(indices) < MIN_TREND_CONDITIONS:
        return np.ones(len(sd))
    low, median, high = np.quantile(magnitude[indices], [0.1, 0.5, 0.9])
    if high < MIN_TREND_RANGE * low:
        return np.ones(len(sd))
    from scipy.stats import theilslopes  # slow to import, and rarely needed

    fit = theilslopes(np.log(sd[indices]), np.log(magnitude[indices]))
    return (np.maximum(magnitude, low) / median) ** (min(fit.slope, 1) * (fit.low_slope > 0))


def _screen_levels(
    search: NeighbourSearch, level: Floats, level_sd: Floats, has_level: Mask
) -> Mask:
    """Return the conditions whose `level` is grossly far from what their neighbours predict."""
    is_reference = has_level.copy()
    for _ in range(MAX_PASSES):
        queries = np.flatnonzero(is_reference)
        if len(queries) < MIN_LEVEL_CONDITIONS:
            break
        expected, sd = predict_from_neighbours(search, level, queries, is_reference)
        floor = max(np.median(sd), _estimate_spread_around_mode(level[queries]))
        scores = np.abs(level[queries] - expected) / np.maximum(sd, level_sd[queries]).clip(floor)
        is_outlier = _find_scores_above_gap(scores, int(MAX_OUTLIER_FRACTION * len(queries)))
        if not is_outlier.any():
            break
        is_reference[queries[is_outlier]] = False
    return has_level & ~is_reference


def _select_inliers(y: Repeats, expected: Floats, expected_sd: Floats, noise_sd: Floats) -> Mask:
    """Return the measurements that agree with `expected` and with each other.

    A condition has none if it is merely noisy: if several of its repeats are moderately far off.
    """
    score = np.abs(y.values - expected[y.condition]) / np.hypot(expected_sd, noise_sd)[y.condition]
    is_near = score <= MAX_INLIER_SCORE
    centre = _compute_medians(np.where(is_near, y.values, np.nan), y.condition)
    deviation = np.abs(y.values - centre[y.condition]) / noise_sd[y.condition]
    is_inlier = is_near & (deviation <= MAX_INLIER_SCORE)
    is_moderate = ~is_inlier & (deviation < GROSS_SCORE)
    is_noisy = np.bincount(y.condition, is_moderate) > np.maximum(MAX_OUTLIER_FRACTION * y.count, 1)
    return is_inlier & ~is_noisy[y.condition]


def _find_scores_above_gap(scores: Floats, max_count: int) -> Mask:
    """Return the largest set of at most `max_count` scores that a gap separates from the rest.

    Once any score reaches `GROSS_SCORE`, the widest gap below that score counts, however narrow.
    """
    descending = np.append(np.sort(scores)[::-1], 0)[: max_count + 1]
    upper, lower = descending[:-1], descending[1:].clip(min=MIN_GAP_SCORE)
    is_gap = upper / lower >= np.arange(1, len(descending)).clip(MIN_GAP, MAX_GAP)
    if descending[0] >= GROSS_SCORE > descending[-1]:
        is_gap[np.argmax(upper / lower * (lower < GROSS_SCORE))] = True
    return scores >= upper[is_gap].min(initial=np.inf)


def _compute_medians(values: Floats, condition: Indices) -> Floats:
    return pd.Series(values).groupby(condition).median().to_numpy()


def _compute_positive_quartile(values: Floats) -> float:
    """Return the lower quartile of the positive `values`, or infinity if there are none."""
    return np.quantile(values[values > 0], 0.25) if values.any() else np.inf


def _estimate_spread_around_mode(values: Floats) -> float:
    """Return a scale for counts and censored values, whose ties make local estimates zero."""
    unique_values, counts = np.unique(values, return_counts=True)
    tied_fraction = (counts.max() - 1) / len(values)
    if tied_fraction <= MAX_OUTLIER_FRACTION:
        return 0.0
    mode = unique_values[counts.argmax()]
    return tied_fraction * _compute_positive_quartile(np.abs(unique_values - mode))


def _estimate_resolution(level: Floats) -> float:
    """Return the size below which a deviation is floating-point error."""
    centre = np.median(level)
    return max(1e-6 * np.median(np.abs(level - centre)), 1e-14 * abs(centre), 1e-100)
