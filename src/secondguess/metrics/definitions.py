"""Every metric, as a function of one run. To add one, define it here with `@metric`.

A function's name is the metric's name in stores and tables, and its docstring is the definition in
docs/reference.md. `pointwise` defines the symbols.

The standard metrics average over measurements. Those that assess a and e separately average over
conditions with at least two repeats. A metric that is undefined for the data is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from secondguess.core.arrays import Floats
from secondguess.core.repeats import renumber_indices
from secondguess.core.variables import (
    DIMENSIONLESS,
    NATS,
    TARGET,
    TARGET_SQUARED,
    DataUnit,
    Description,
)
from secondguess.metrics import curves, pointwise
from secondguess.metrics.run import Detail, Run, cache_in_run, compute_mean

MetricFunction = Callable[[Run], float]

LOWEST, HIGHEST = -np.inf, np.inf  # values of `Metric.ideal`
TOTAL, SPLIT = Detail.TOTAL_VARIANCE, Detail.SPLIT_VARIANCE
CHEBYSHEV_BETA = 0.1


@dataclass(frozen=True)
class Metric:
    """A metric, with what stores and tables need to know about it.

    Attributes:
        function: Computes it for a run that has `detail`.
        description: Its long name and units.
        ideal: The best value, `LOWEST` or `HIGHEST`; None if no value is better than another.
        detail: What a method must predict. The metric does not apply to one that predicts less.
        is_ratio: Whether k and 1/k times the `ideal` are equally good.
    """

    function: MetricFunction
    description: Description
    ideal: float | None
    detail: Detail
    is_ratio: bool

    @property
    def finite_ideal(self) -> float | None:
        """The `ideal`, if values on both sides of it are worse."""
        return None if self.ideal in (LOWEST, HIGHEST) else self.ideal

    def compute(self, run: Run) -> float:
        """Return the metric of `run`, or NaN if it does not apply."""
        return self.function(run) if run.detail >= self.detail else np.nan


METRICS: dict[str, Metric] = {}


def metric(
    long_name: str,
    units: str | DataUnit = DIMENSIONLESS,
    *,
    ideal: float | None = None,
    detail: Detail = Detail.QUANTILES,
    is_ratio: bool = False,
) -> Callable[[MetricFunction], MetricFunction]:
    """Return a decorator that registers a function in `METRICS`. See `Metric` for the arguments."""

    def register(function: MetricFunction) -> MetricFunction:
        cached = cache_in_run(function)  # some metrics call others
        description = Description(long_name, units)
        METRICS[function.__name__] = Metric(cached, description, ideal, detail, is_ratio)
        return cached

    return register


@metric("Root mean squared error", TARGET, ideal=LOWEST)
def rmse(run: Run) -> float:
    """Return the root mean square of y − μ, in y's units. Lower is better."""
    return float(np.sqrt(run.mean_squared_residual))


@metric("Coefficient of determination", ideal=HIGHEST)
def r2(run: Run) -> float:
    """Return the coefficient of determination, 1 − mean (y − μ)² ÷ var y. Higher is better."""
    return 1 - _divide_or_nan(run.mean_squared_residual, run.target_variance)


@metric("Negative log-likelihood", NATS, ideal=LOWEST, detail=TOTAL)
def nll(run: Run) -> float:
    """Return the negative log of the predictive density at y, in nats. Lower is better."""
    return compute_mean(run.nll)


@metric("Continuous ranked probability score", TARGET, ideal=LOWEST, detail=TOTAL)
def crps(run: Run) -> float:
    """Return the continuous ranked probability score, in y's units. Lower is better."""
    return compute_mean(run.crps)


@metric("Interval score of 90% intervals", TARGET, ideal=LOWEST)
def interval_score_90(run: Run) -> float:
    """Return the central 90% interval's width plus 20 times y's distance outside it.

    It is in y's units. Lower is better.
    """
    return compute_mean(run.interval_score)


@metric("Coverage of 90% intervals", ideal=0.9)
def coverage_90(run: Run) -> float:
    """Return the fraction of measurements inside the central 90% interval. 0.9 is calibrated."""
    return compute_mean(run.is_covered)


@metric("Fraction below the 90% interval", ideal=0.05)
def below_90(run: Run) -> float:
    """Return the fraction of measurements below the central 90% interval. 0.05 is calibrated."""
    return compute_mean(run.interval_misses[0])


@metric("Fraction above the 90% interval", ideal=0.05)
def above_90(run: Run) -> float:
    """Return the fraction of measurements above the central 90% interval. 0.05 is calibrated."""
    return compute_mean(run.interval_misses[1])


@metric("Quantile calibration error", ideal=LOWEST, detail=TOTAL)
def quantile_error(run: Run) -> float:
    """Return the quantile calibration error. 0 is calibrated.

    It is the mean of |fraction of y below the p-quantile − p| over p = 0.01 … 0.99.
    """
    return compute_mean(np.abs(curves.compute_quantile_curve(run) - curves.QUANTILE_LEVELS))


@metric("Expected normalised calibration error", ideal=LOWEST, detail=TOTAL)
def ence(run: Run) -> float:
    """Return the expected normalised calibration error (Levi et al. 2022). 0 is calibrated.

    It is the mean of |RMSE ÷ √(a + e) − 1| over ten bins of a + e.
    """
    predicted, observed = curves.compute_variance_curve(run)
    is_filled = ~np.isnan(predicted)
    return compute_mean(np.abs(np.sqrt(observed[is_filled] / predicted[is_filled]) - 1))


@metric("Strong variance calibration error", ideal=LOWEST, detail=TOTAL)
def strong_error(run: Run) -> float:
    """Return the strong variance calibration error (the paper's Definition B.1). 0 is calibrated.

    It is the mean of |bias ÷ √(a + e)| + |RMSE ÷ √(a + e) − 1| over 4 × 4 cells of μ and a + e.
    """
    relative_bias, relative_rmse = curves.compute_strong_calibration(run)
    cell_errors = np.abs(relative_bias) + np.abs(relative_rmse - 1)
    return compute_mean(cell_errors[~np.isnan(relative_bias)])


@metric("Covariance calibration error", ideal=LOWEST, detail=SPLIT)
def covariance_error(run: Run) -> float:
    """Return the covariance calibration error (Definition B.3), from 0 (calibrated) to 1.

    It is Σ|observed − predicted| ÷ Σ(|observed| + predicted) for the squared error of μ, over ten
    bins of e.
    """
    predicted, observed = curves.compute_epistemic_curve(run)
    return _divide_or_nan(
        np.nansum(np.abs(observed - predicted)), np.nansum(np.abs(observed) + predicted)
    )


@metric("Pair negative log-likelihood", NATS, ideal=LOWEST, detail=SPLIT)
def pair_nll(run: Run) -> float:
    """Return the NLL of pairs of repeats, in nats per measurement. Lower is better.

    It is proper for μ, a and e jointly.
    """
    return compute_mean(run.pair_nll[run.is_repeated])


@metric("Estimated squared error of the mean", TARGET_SQUARED, ideal=LOWEST)
def mean_error(run: Run) -> float:
    """Return the mean of (ȳ − μ)² − s²/n, in y's units squared. Lower is better.

    It estimates the squared error of μ without the measurement noise.
    """
    return compute_mean(run.mean_error[run.is_repeated])


@metric("Standard error of the mean's estimated squared error", TARGET_SQUARED)
def mean_error_se(run: Run) -> float:
    """Return the standard error of `mean_error`, with groups as the independent units."""
    errors = run.mean_error[run.is_repeated]
    group_ids, group_indices = renumber_indices(run.group[run.is_repeated])
    if len(group_ids) < 2:
        return np.nan
    group_sums = np.bincount(group_indices, errors - errors.mean())
    return float(np.sqrt(len(group_ids) * group_sums.var(ddof=1)) / len(errors))


@metric("True squared error of the mean", TARGET_SQUARED, ideal=LOWEST)
def true_error(run: Run) -> float:
    """Return the mean of (true mean − μ)², if the true mean is known. Lower is better."""
    return np.nan if run.true_mean is None else compute_mean((run.true_mean - run.mean) ** 2)


@metric("Coverage of the true mean by 90% intervals", ideal=0.9, detail=SPLIT)
def true_coverage_90(run: Run) -> float:
    """Return the fraction of true means inside the 90% interval of N(μ, e). 0.9 is calibrated."""
    if run.true_mean is None:
        return np.nan
    return float(np.mean(np.abs(run.true_mean - run.mean) <= ndtri(0.95) * run.epistemic**0.5))


@metric("Mean epistemic variance", TARGET_SQUARED, detail=SPLIT)
def mean_epistemic(run: Run) -> float:
    """Return the mean of e over the conditions that `epistemic_ratio` uses, for pooling seeds."""
    predicted, _ = run.predicted_and_observed_epistemic
    return compute_mean(predicted)


@metric("Mean aleatoric variance", TARGET_SQUARED, detail=SPLIT)
def mean_aleatoric(run: Run) -> float:
    """Return the mean of a, in y's units squared."""
    return compute_mean(run.aleatoric)


@metric("Predicted ÷ observed epistemic variance", ideal=1, is_ratio=True, detail=SPLIT)
def epistemic_ratio(run: Run) -> float:
    """Return the mean of e ÷ `mean_error`, or ÷ `true_error` if that is known. 1 is calibrated.

    It is NaN unless `mean_error` exceeds its standard error, below which chance dominates it.
    """
    if run.true_mean is None and not mean_error(run) > mean_error_se(run):
        return np.nan
    predicted, observed = run.predicted_and_observed_epistemic
    return _divide_or_nan(compute_mean(predicted), compute_mean(observed))


@metric("Predicted ÷ observed aleatoric variance", ideal=1, is_ratio=True, detail=SPLIT)
def aleatoric_ratio(run: Run) -> float:
    """Return the mean of a ÷ the mean of s². 1 is calibrated."""
    return _divide_or_nan(compute_mean(run.aleatoric[run.is_repeated]), run.repeat_variance)


@metric("Epistemic fraction")
def model_share(run: Run) -> float:
    """Return the epistemic fraction of the squared error.

    It is `mean_error` ÷ (`mean_error` + mean s²).
    """
    return _divide_or_nan(mean_error(run), mean_error(run) + run.repeat_variance)


@metric("Lower 95% bound of the epistemic fraction")
def model_share_low(run: Run) -> float:
    """Return the lower bound of the 95% confidence interval for `model_share`; at least 0."""
    return run.fraction_interval.low


@metric("Upper 95% bound of the epistemic fraction")
def model_share_high(run: Run) -> float:
    """Return the upper bound of that interval; above 0 even if `mean_error` is negative."""
    return run.fraction_interval.high


@metric("Probability of so low an estimated squared error")
def negative_error_p_value(run: Run) -> float:
    """Return the probability of so low a `mean_error` from independent repeats and an exact μ.

    A small value means that the repeats share an offset, so `model_share` does not apply.
    """
    return run.fraction_interval.negative_p_value


@metric("Fraction of violations of Chebyshev's bound", detail=SPLIT)
def chebyshev_violations(run: Run) -> float:
    """Return the fraction of conditions with |true mean − μ| ≥ √(10 e). Up to 0.1 is calibrated.

    The bound is the paper's Corollary A.1. If the true mean is unknown, ȳ replaces it and e + a/n
    replaces e.
    """
    if run.true_mean is not None:
        residual, variance = run.true_mean - run.mean, run.epistemic
    else:
        residual, variance = run.mean_residual, run.epistemic + run.aleatoric / run.y.count
    return compute_mean(pointwise.flag_chebyshev_violations(residual, variance, CHEBYSHEV_BETA))


@metric("Fraction of negative covariances", ideal=LOWEST)
def negative_share(run: Run) -> float:
    """Return the fraction of conditions at which a pair model's covariance is negative.

    0 is calibrated.
    """
    return np.nan if run.covariance is None else compute_mean(np.heaviside(-run.covariance, 0))


@metric("Divergence of the second pass's marginal", NATS, ideal=LOWEST)
def marginal_gap(run: Run) -> float:
    """Return the mean KL divergence, in nats, of the second pass's marginal from the first pass.

    Both are treated as Gaussian. A calibrated pair model has 0 (Theorem 2.4).
    """
    if run.variance is None or run.second_variance is None or run.second_shift is None:
        return np.nan
    ratio = run.second_variance / run.variance
    return compute_mean(ratio - 1 - np.log(ratio) + run.second_shift / run.variance) / 2


@metric("Area under the sparsification error curve", ideal=LOWEST, detail=TOTAL)
def sparsification_error(run: Run) -> float:
    """Return the area under the sparsification error curve (Ilg et al. 2018). Lower is better.

    It is the mean gap between the RMSEs that remain after removing 0 to 95% of the measurements by
    largest a + e and by largest residual, as a fraction of the overall RMSE.
    """
    curve, oracle_curve = curves.compute_sparsification_curves(run)
    return compute_mean(curve - oracle_curve)


@metric("AUROC of detecting the held-out region", ideal=HIGHEST, detail=SPLIT)
def region_auroc(run: Run) -> float:
    """Return the probability that e is larger in the held-out region than outside it.

    0.5 is chance level. Higher is better.
    """
    return _compute_auroc(run.epistemic, run.region.epistemic) if run.region else np.nan


@metric("Coverage of 90% intervals in the held-out region", ideal=0.9)
def region_coverage_90(run: Run) -> float:
    """Return the `coverage_90` in the held-out region, if the split also tests outside it."""
    return coverage_90(run.region) if run.region else np.nan


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else np.nan


def _compute_auroc(negatives: Floats, positives: Floats) -> float:
    """Return the probability that a positive exceeds a negative, with ties counted as half."""
    positive_ranks = rankdata(np.concatenate([positives, negatives]))[: len(positives)]
    return (positive_ranks.mean() - (len(positives) + 1) / 2) / len(negatives)
