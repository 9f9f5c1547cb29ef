"""The input of every metric: one model's predictions of one target, with the measurements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, wraps
from itertools import pairwise
from typing import Any, cast

import numpy as np
from scipy.special import ndtr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.core.quantiles import format_interval_names
from secondguess.core.repeats import Repeats
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import compute_standard_quantile
from secondguess.densities.support import Support
from secondguess.metrics import pointwise
from secondguess.metrics.fraction_interval import FractionInterval, compute_fraction_interval

MAX_Z_SCORE = 1e6  # replaces the infinite one at the end of a transform's domain
CRPS_CELL_EDGES = np.sinh(np.linspace(-3.2, 3.2, 201))  # in latent standard deviations


class Detail(IntEnum):
    """What predictions give beside a mean. Each level implies the lower ones."""

    QUANTILES = 0
    TOTAL_VARIANCE = 1
    SPLIT_VARIANCE = 2


@dataclass(frozen=True)
class Run:
    """Predictions and measurements at the scored conditions, in the target's units.

    The properties cache the intermediate results that several metrics use. `pointwise` defines the
    symbols. Array fields have the shape (condition,); optional ones are None if unavailable.

    Attributes:
        y: The measurements.
        condition_indices: Each condition's index among all predicted conditions.
        group: Each condition's index among all groups.
        mean: μ.
        aleatoric: a.
        epistemic: e.
        true_mean: The noise-free value of the target, which only simulated data have.
        covariance: A pair model's signed covariance of two repeats.
        variance: The variance of a pair model's first pass.
        second_variance: The variance of its second pass's marginal.
        second_shift: The squared distance between the means of those two distributions.
        standardised_distribution: The distribution of `z_score`; None if Gaussian.
        support: The target's bounds and transform. See `densities.support`.
        latent_mean: The mean of the transformed target.
        latent_var: Its total variance.
        detail: What the predictions give. A metric that requires more is NaN.
        quantiles: The variables of `core.quantiles`, if the predictions have no variances.
        region: The same model's run in a held-out region, which excludes this run's conditions.
    """

    y: Repeats
    condition_indices: Indices
    group: Indices
    mean: Floats
    aleatoric: Floats
    epistemic: Floats
    true_mean: Floats | None = None
    covariance: Floats | None = None
    variance: Floats | None = None
    second_variance: Floats | None = None
    second_shift: Floats | None = None
    standardised_distribution: Mixture | None = None
    support: Support | None = None
    latent_mean: Floats | None = None
    latent_var: Floats | None = None
    detail: Detail = Detail.SPLIT_VARIANCE
    quantiles: Mapping[str, Floats] = field(default_factory=dict)
    region: "Run | None" = None
    _cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    # Arrays of shape (measurement,)

    @cached_property
    def residual(self) -> Floats:
        """y − μ."""
        return self.y.values - self.mean[self.y.condition]

    @cached_property
    def total_variance(self) -> Floats:
        """a + e."""
        return self.condition_variance[self.y.condition]

    @cached_property
    def z_score(self) -> Floats:
        """(y − μ)/√(a + e), or the equivalent on the transformed scale if there is one."""
        return pointwise.compute_z_score(*self._latent_residual_and_variance)

    @cached_property
    def pit_values(self) -> Floats:
        """The probability integral transform: the predictive CDF at y.

        The CDF jumps at a bound. There this is the level in the jump that is nearest to ½, so a
        measurement on a bound is inside every central interval that reaches the bound.
        """
        cdf = self._measurement_distribution.cdf if self.standardised_distribution else ndtr
        if not self.support:
            return cdf(self.z_score)
        levels = cdf(self.z_score.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
        y, support = self.y.values, self.support.take(self.y.condition)
        return np.select(
            [y < support.lower, y > support.upper, y == support.lower, y == support.upper],
            [0.0, 1.0, np.minimum(levels, 0.5), np.maximum(levels, 0.5)],
            levels,
        )

    @cached_property
    def residual_bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bounds of the central 90% interval, minus μ; NaN if not given."""
        if self.quantiles:
            lower, upper = (
                (self.quantiles.get(name, np.nan) - self.mean)[self.y.condition]
                for name in format_interval_names(0.9)
            )
            return lower, upper
        return self._compute_residual_quantile(0.05), self._compute_residual_quantile(0.95)

    @cached_property
    def interval_misses(self) -> tuple[Floats, Floats]:
        """1 where y is below the central 90% interval, and 1 where it is above; otherwise 0."""
        if self.quantiles:
            lower, upper = self.residual_bounds
            return np.heaviside(lower - self.residual, 0), np.heaviside(self.residual - upper, 0)
        return (self.pit_values < 0.05).astype(float), (self.pit_values > 0.95).astype(float)

    @cached_property
    def is_covered(self) -> Floats:
        """1 where y is inside the central 90% interval; otherwise 0."""
        below, above = self.interval_misses
        return 1 - below - above

    @cached_property
    def interval_score(self) -> Floats:
        """The interval score of the central 90% interval."""
        return pointwise.compute_interval_score(self.residual, *self.residual_bounds)

    @cached_property
    def nll(self) -> Floats:
        """The negative log of the predictive density at y, before censoring at any bounds."""
        residual, variance = self._latent_residual_and_variance
        if self.standardised_distribution:
            z_score = np.where(np.isinf(residual), 0.0, self.z_score)
            nll = np.log(variance) / 2 - self._measurement_distribution.log_density(z_score)
            nll[np.isinf(residual)] = np.inf
        else:
            nll = pointwise.compute_gaussian_nll(residual, variance)
        if not self.support:
            return nll
        return nll - self.support.take(self.y.condition).compute_log_jacobian(self.y.values)

    @cached_property
    def crps(self) -> Floats:
        """The continuous ranked probability score; before censoring, unless y has a transform."""
        if self._transformed_moments:
            return self._integrate_crps()
        sd = np.sqrt(self.total_variance)
        if not self.standardised_distribution:
            cdf = ndtr(self.z_score) if self.support else self.pit_values
            return pointwise.compute_crps_from_cdf(self.residual, sd, self.z_score, cdf)
        standardised_crps = (
            self._measurement_distribution.mean_distance(self.z_score)
            - self.standardised_distribution.half_gini()[self.y.condition]
        )
        return np.where(self.total_variance > 0, sd * standardised_crps, np.abs(self.residual))

    def _integrate_crps(self) -> Floats:
        """Return twice the quantile loss, summed over narrow cells of the latent distribution."""
        assert self.support
        assert self._transformed_moments
        (mean, variance), shape = self._transformed_moments, self.standardised_distribution
        sd, (crps, previous_level) = np.sqrt(variance), np.zeros((2, len(self.residual)))
        for start, stop in pairwise(CRPS_CELL_EDGES):
            level = shape.cdf(stop)[self.y.condition] if shape else ndtr(stop)
            quantile = self.support.from_latent(mean + sd * (start + stop) / 2)
            error = self.y.values - quantile[self.y.condition]
            loss = error * ((previous_level + level) / 2 - (error < 0))
            crps += 2 * (level - previous_level) * loss
            previous_level = level
        return crps

    def _compute_residual_quantile(self, level: float) -> Floats:
        """Return the predictive quantile at `level`, minus μ."""
        mean, variance = self._transformed_moments or (self.mean, self.condition_variance)
        quantile = compute_standard_quantile(self.standardised_distribution, level)
        offset = np.sqrt(variance) * quantile
        if self.support:
            offset = self.support.from_latent(mean + offset) - self.mean
        return offset[self.y.condition]

    @cached_property
    def _latent_residual_and_variance(self) -> tuple[Floats, Floats]:
        if not (self.support and self._transformed_moments):
            return self.residual, self.total_variance
        mean, variance = (values[self.y.condition] for values in self._transformed_moments)
        return self.support.take(self.y.condition).to_latent(self.y.values) - mean, variance

    @cached_property
    def _measurement_distribution(self) -> Mixture:
        assert self.standardised_distribution
        return self.standardised_distribution.take(self.y.condition)

    # Arrays of shape (condition,)

    @cached_property
    def _transformed_moments(self) -> tuple[Floats, Floats] | None:
        """The mean and the variance of the transformed target; None without a transform."""
        if not (self.support and self.support.has_transform):
            return None
        if self.latent_mean is None or self.latent_var is None:
            raise UserError("predictions with `support_transform` need `latent_mean`, `latent_var`")
        has_transform = self.support.transform_code > 0  # it can differ between folds
        return (
            np.where(has_transform, self.latent_mean, self.mean),
            np.where(has_transform, self.latent_var, self.condition_variance),
        )

    @cached_property
    def condition_variance(self) -> Floats:
        """a + e."""
        return self.aleatoric + self.epistemic

    @cached_property
    def squared_residual(self) -> Floats:
        """The mean of (y − μ)² over the condition's repeats."""
        return self.mean_residual**2 + self.y.scatter

    @cached_property
    def is_repeated(self) -> Mask:
        """Whether n ≥ 2."""
        return self.y.count > 1

    @cached_property
    def mean_residual(self) -> Floats:
        """ȳ − μ."""
        return self.y.mean - self.mean

    @cached_property
    def mean_error(self) -> Floats:
        """The estimated squared error of μ; NaN where n = 1."""
        return pointwise.estimate_mean_error(self.mean_residual, self.y.variance, self.y.count)

    @cached_property
    def pair_nll(self) -> Floats:
        """The mean NLL of the condition's pairs of repeats; NaN where n = 1."""
        return pointwise.compute_pair_nll(
            self.mean_error, self.y.variance, self.aleatoric, self.epistemic
        )

    @cached_property
    def predicted_and_observed_epistemic(self) -> tuple[Floats, Floats]:
        """e and the true squared error of μ if known; otherwise e and `mean_error` where n ≥ 2."""
        if self.true_mean is not None:
            return self.epistemic, (self.true_mean - self.mean) ** 2
        return self.epistemic[self.is_repeated], self.mean_error[self.is_repeated]

    # Statistics of all measurements

    @cached_property
    def mean_squared_residual(self) -> float:
        """The mean of (y − μ)²."""
        return compute_mean(self.residual**2)

    @cached_property
    def target_variance(self) -> float:
        """The variance of y."""
        return float(self.y.values.var())

    # Statistics of the conditions with n ≥ 2

    @cached_property
    def repeat_variance(self) -> float:
        """The mean of s²."""
        return compute_mean(self.y.variance[self.is_repeated])

    @cached_property
    def fraction_interval(self) -> FractionInterval:
        """The confidence interval of the epistemic fraction."""
        mask = self.is_repeated
        return compute_fraction_interval(
            self.mean_residual[mask], self.y.variance[mask], self.y.count[mask], self.group[mask]
        )


def cache_in_run[Result](function: Callable[[Run], Result]) -> Callable[[Run], Result]:
    """Return `function`, memoised for the lifetime of its argument."""

    @wraps(function)
    def get_result(run: Run) -> Result:
        if function not in run._cache:
            run._cache[function] = function(run)
        return cast(Result, run._cache[function])

    return get_result


def compute_mean(values: Floats) -> float:
    """Return the mean of 1-D `values`; NaN, without a warning, if they are empty or contain NaN."""
    return float(values.mean()) if len(values) else np.nan
