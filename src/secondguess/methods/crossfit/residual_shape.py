"""A Gaussian mixture for the standardised out-of-fold residuals, where they are not Gaussian."""

import numpy as np

from secondguess.core.arrays import Floats, Weights
from secondguess.core.repeats import Repeats
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import as_variables
from secondguess.nn.density_estimation import SCREENING_SAMPLE_SIZE, fit_likelihood
from secondguess.nn.likelihoods import GaussianMixtureLikelihood

COMPONENT_COUNTS = (2, 3)
MIN_EFFECTIVE_SAMPLE_SIZE = 50
MAX_SAMPLE_SIZE = 5 * SCREENING_SAMPLE_SIZE
# Above this epistemic fraction of the variance, the fitted shape is mostly the epistemic error's.
DOMINANT_EPISTEMIC_FRACTION = 0.9


def fit_residual_shape(
    residuals: Repeats, aleatoric: Floats, epistemic: Floats, rng: np.random.Generator
) -> Weights:
    """Fit a Gaussian mixture to the standardised `residuals`, selecting its size by BIC.

    `aleatoric` and `epistemic` are the variances at each condition, and `rng` subsamples the
    residuals.

    Returns:
        Nothing if a single Gaussian is best, or if there are too few residuals. Otherwise
        `mixture`, the (3, component) weights, locations and scales of the standardised mixture, and
        `share`, the average epistemic fraction of the variance.
    """
    z = residuals.values / np.sqrt(aleatoric + epistemic)[residuals.condition]
    epistemic_fraction = float(np.mean(epistemic / (aleatoric + epistemic)))
    # The repeats of a condition have the same epistemic error, so they are correlated.
    design_effect = 1 + (residuals.count - 1) * epistemic_fraction
    effective_size = min(np.sum(residuals.count / design_effect), MAX_SAMPLE_SIZE)
    if effective_size < MIN_EFFECTIVE_SAMPLE_SIZE or not z.std() > 0:
        return {}
    z = rng.permutation(z)[:MAX_SAMPLE_SIZE]

    # BIC is in nats per residual here. Each component has three parameters.
    component_penalty = 1.5 * np.log(effective_size) / effective_size
    gaussian_nll = (1 + np.log(2 * np.pi * z.var())) / 2
    best_weights, best_bic = {}, gaussian_nll + component_penalty
    for component_count in COMPONENT_COUNTS:
        distribution, nll = fit_likelihood(
            GaussianMixtureLikelihood(component_count), z, start_count=2
        )
        if (bic := nll + component_count * component_penalty) >= best_bic:
            break
        shape, best_bic = distribution.standardised(), bic
        best_weights = {
            "mixture": np.stack([shape.weight, shape.location, shape.scale]),
            "share": np.array([epistemic_fraction]),
        }
    return best_weights


def predict_shape(
    weights: Weights, aleatoric: Floats, epistemic: Floats, extrapolation_variance: Floats
) -> dict[str, Floats]:
    """Return the shape variables at each row, or none if `fit_residual_shape` gave no `weights`.

    The residuals do not inform `extrapolation_variance`, nor any `epistemic` variance above
    its average fraction. That part is taken to be Gaussian, and is convolved with the mixture.
    """
    if not weights:
        return {}
    weight, location, scale = weights["mixture"]
    epistemic_fraction = weights["share"].item()
    total = aleatoric + epistemic + extrapolation_variance
    mixture_fraction = (aleatoric + epistemic) / total
    if epistemic_fraction < DOMINANT_EPISTEMIC_FRACTION:
        mixture_fraction = np.minimum(
            mixture_fraction, aleatoric / total / (1 - epistemic_fraction)
        )
    mixture_fraction = mixture_fraction[:, None]

    location = mixture_fraction**0.5 * location
    scale = np.sqrt(mixture_fraction * scale**2 + 1 - mixture_fraction)
    return as_variables(Mixture(np.broadcast_to(weight, scale.shape), location, scale))
