"""Each variance as a non-negative linear combination of components, fitted out of fold."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from secondguess.core.arrays import Floats, Indices
from secondguess.core.problem import MIN_VARIANCE
from secondguess.core.repeats import Repeats
from secondguess.methods.crossfit.base_learners import MeanVariance
from secondguess.methods.crossfit.epistemic_scale import (
    OVERDISPERSION,
    compute_noise_offset,
    estimate_epistemic_scale,
    estimate_squared_errors,
)
from secondguess.methods.crossfit.forests import MIN_FOREST_WEIGHT

ALEATORIC_PRIOR_FRACTIONS = np.array([0.3, 0.3, 0.1, 0.3])  # of each aleatoric component
FOREST_INDEX = 3  # among the aleatoric components
LOG_FRACTION_PRIOR_SD = 1.5
LOG_FRACTION_BOUNDS = (-40, 10)


class VarianceComponents(NamedTuple):
    """The regressors of both variances, each a (component, row) array."""

    aleatoric: Floats
    """The Gaussian process's noise variance, the variance networks' output, a constant, and the
    variance forest's output."""
    epistemic: Floats
    """The networks' variance, the Gaussian process's variance, the squared difference of their
    means, the variance networks' output, and a constant."""

    @classmethod
    def from_predictions(
        cls,
        networks: MeanVariance,
        gp: MeanVariance,
        local_factor: Floats,
        gp_noise_variance: Floats,
        learnt_variances: Floats,
        forest_variance: Floats,
    ) -> Self:
        """Assemble the components from predictions at the same rows.

        Args:
            networks: The networks' prediction.
            gp: The Gaussian process's prediction.
            local_factor: The result of `StackingWeights.compute_local_factor`. It scales the
                components that depend on the networks.
            gp_noise_variance: The Gaussian process's noise variance.
            learnt_variances: The variance networks' (2, row) aleatoric and epistemic variances.
            forest_variance: The variance forest's aleatoric variance.
        """
        learnt_aleatoric, learnt_epistemic = learnt_variances
        network_variance = local_factor * networks.variance
        disagreement = local_factor * (networks.mean - gp.mean) ** 2
        constant = np.ones_like(local_factor)
        return cls(
            np.stack([gp_noise_variance, learnt_aleatoric, constant, forest_variance]),
            np.stack([network_variance, gp.variance, disagreement, learnt_epistemic, constant]),
        )

    def compute_variances(
        self, aleatoric_coefficients: Floats, epistemic_coefficients: Floats
    ) -> tuple[Floats, Floats]:
        """Return the aleatoric and epistemic variances at each row, for these coefficients."""
        aleatoric = aleatoric_coefficients @ self.aleatoric + MIN_VARIANCE
        return aleatoric, epistemic_coefficients @ self.epistemic


def fit_coefficients(
    components: VarianceComponents,
    residuals: Repeats,
    group: Indices,
    shift_residual_covariance: float,
    network_weight: float,
) -> tuple[Floats, Floats]:
    """Return the coefficients of the aleatoric components, and of the epistemic components.

    With too few repeats, the aleatoric coefficients are zero and all variance is epistemic.

    Args:
        components: Out-of-fold components at the training conditions.
        residuals: Out-of-fold residuals of every measurement.
        group: (condition,) group labels.
        shift_residual_covariance: See `epistemic_scale`.
        network_weight: The networks' stacking weight.
    """
    aleatoric_coefficients = np.zeros(len(components.aleatoric))
    if residuals.has_enough_repeats:
        aleatoric_coefficients = _fit_aleatoric_coefficients(components.aleatoric, residuals)
    aleatoric = aleatoric_coefficients @ components.aleatoric

    scale = estimate_epistemic_scale(shift_residual_covariance, residuals, aleatoric, group)
    epistemic_coefficients = _maximise_posterior(
        components.epistemic,
        average_variance=scale,
        is_average_fixed=True,
        prior_fractions=_compute_epistemic_prior(shift_residual_covariance / scale, network_weight),
        observed=estimate_squared_errors(residuals, aleatoric),
        offset=compute_noise_offset(residuals.count, aleatoric),
        degrees_of_freedom=np.ones(len(aleatoric)),
    )

    if residuals.has_enough_repeats and (residuals.count == 1).any():
        epistemic = epistemic_coefficients @ components.epistemic
        aleatoric_coefficients = _fit_aleatoric_coefficients(
            components.aleatoric, residuals, epistemic
        )
    return aleatoric_coefficients, epistemic_coefficients


def _compute_epistemic_prior(covariance_fraction: float, network_weight: float) -> Floats:
    """Return the prior fraction of the epistemic scale that each epistemic component explains.

    The three components from the base learners are expected to explain `covariance_fraction`, the
    ratio of the shift-residual covariance to the scale. The other two explain the remainder.
    """
    learner_fraction = min(covariance_fraction, 0.9)
    learner_split = np.array([0.8 * network_weight, 0.8 * (1 - network_weight), 0.2])
    remainder_split = np.array([0.7, 0.3])
    return np.hstack([learner_fraction * learner_split, (1 - learner_fraction) * remainder_split])


def _fit_aleatoric_coefficients(
    components: Floats, residuals: Repeats, epistemic: Floats | None = None
) -> Floats:
    """Fit `components` to the sample variances of the repeats.

    If the `epistemic` variance is known, the squared residuals of unrepeated conditions count too.
    The forest's coefficient is 0 unless it explains `MIN_FOREST_WEIGHT` of the variance.
    """
    is_single = residuals.count == 1
    offset = np.where(is_single, 0.0 if epistemic is None else epistemic, 0.0)
    observed = np.where(is_single, residuals.mean**2 - offset, residuals.variance) + MIN_VARIANCE
    pooled_variance = np.average(observed, weights=residuals.count - 1)
    fit = partial(
        _maximise_posterior,
        average_variance=pooled_variance,
        is_average_fixed=False,
        prior_fractions=ALEATORIC_PRIOR_FRACTIONS,
        observed=observed,
        offset=offset,
        degrees_of_freedom=residuals.count - 1.0 + is_single * (epistemic is not None),
    )
    coefficients = fit(components)
    contributions = coefficients * components.mean(axis=1)
    if 0 < contributions[FOREST_INDEX] < MIN_FOREST_WEIGHT * contributions.sum():
        return fit(components * (np.c_[: len(components)] != FOREST_INDEX))
    return coefficients


def _maximise_posterior(
    components: Floats,
    *,
    average_variance: float,
    is_average_fixed: bool,
    prior_fractions: Floats,
    observed: Floats,
    offset: Floats,
    degrees_of_freedom: Floats,
) -> Floats:
    """Return the maximum a posteriori coefficients, or 0 for a component that is zero everywhere.

    The quasi-likelihood treats `observed + offset` as a scaled χ² variable whose mean is
    `coefficients @ components + offset`.

    Args:
        components: (component, condition) regressors.
        average_variance: The variance of which each component contributes a fraction, on average.
        is_average_fixed: Whether the fractions must sum to 1.
        prior_fractions: (component,) medians of the fractions' log-normal prior.
        observed: (condition,) unbiased estimates of the variance.
        offset: (condition,) known variance that adds to their sampling error.
        degrees_of_freedom: (condition,) degrees of freedom of each estimate.
    """
    averages = components.mean(axis=1)
    is_active = averages > 0
    normalised = components[is_active] / averages[is_active, None]
    prior_mean = np.log(prior_fractions[is_active])

    def compute_contributions(log_fractions: Floats) -> Floats:
        return average_variance * (softmax if is_average_fixed else np.exp)(log_fractions)

    initial_variance = compute_contributions(prior_mean) @ normalised + offset
    weights, target = degrees_of_freedom / OVERDISPERSION, observed + offset
    initial_ratio = target / initial_variance

    def compute_loss(log_fractions: Floats) -> tuple[float, Floats]:
        """Return −2 log posterior, relative to its value at `prior_mean`, and its gradient."""
        contributions = compute_contributions(log_fractions)
        variance = contributions @ normalised + offset
        ratio, z_scores = target / variance, (log_fractions - prior_mean) / LOG_FRACTION_PRIOR_SD
        deviance = np.log(variance / initial_variance) + (ratio - initial_ratio)
        gradient = contributions * (normalised @ (weights * (1 - ratio) / variance))
        if is_average_fixed:
            gradient -= contributions / average_variance * gradient.sum()
        loss = weights @ deviance + z_scores @ z_scores
        return loss, gradient + 2 * z_scores / LOG_FRACTION_PRIOR_SD

    bounds = [LOG_FRACTION_BOUNDS] * len(prior_mean)
    optimum = minimize(compute_loss, prior_mean, jac=True, bounds=bounds)
    coefficients = np.zeros(len(components))
    coefficients[is_active] = compute_contributions(optimum.x) / averages[is_active]
    return coefficients
