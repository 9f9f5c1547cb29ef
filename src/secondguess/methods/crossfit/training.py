"""Fitting the parts of a `crossfit` model in order, each stage for all problems at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import Problem
from secondguess.core.progress import track_progress
from secondguess.core.serialization import CrossfitKey, flatten_state
from secondguess.gp.kriging import StochasticKriging
from secondguess.methods.crossfit import forests
from secondguess.methods.crossfit.base_learners import (
    GaussianProcessFit,
    NetworkFit,
    fit_gaussian_processes,
    fit_networks,
)
from secondguess.methods.crossfit.epistemic_scale import compute_shift_residual_covariance
from secondguess.methods.crossfit.extrapolation import ExtrapolationVariance
from secondguess.methods.crossfit.feature_selection import select_features
from secondguess.methods.crossfit.residual_shape import fit_residual_shape
from secondguess.methods.crossfit.stacking import StackedFit, stack_learners
from secondguess.methods.crossfit.variance_components import (
    FOREST_INDEX,
    VarianceComponents,
    fit_coefficients,
)
from secondguess.methods.crossfit.variance_networks import (
    VarianceNetworkFit,
    fit_variance_networks,
)
from secondguess.nn.settings import NetworkSettings

# Relative to the largest aleatoric variance at a training condition. The regressions on its
# logarithm would otherwise grow exponentially beyond the data.
MAX_ALEATORIC_GROWTH = 4


def fit(
    problems: Sequence[Problem],
    settings: NetworkSettings,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Fit a model to each of `problems`. One whose networks diverge has NaN weights.

    Raises:
        NotApplicableError: If a problem has fewer than 2 groups.
    """
    if (group_count := min(len(np.unique(problem.group)) for problem in problems)) < 2:
        raise NotApplicableError(
            f"crossfit requires at least 2 training groups, got {group_count}: cross-validation "
            "needs conditions in different groups"
        )
    rngs = [problem.rng() for problem in problems]
    selected_features = list(map(select_features, problems, rngs))
    problems = [
        replace(problem, x=problem.x[:, features])
        for problem, features in zip(problems, selected_features, strict=True)
    ]
    network_fits = fit_networks(problems, settings, rngs, checkpoints.create_scope("mean_networks"))
    converged = [index for index, networks in enumerate(network_fits) if not networks.has_diverged]
    converged_weights = _fit_remaining_steps(
        [problems[index] for index in converged],
        [network_fits[index] for index in converged],
        settings,
        [rngs[index] for index in converged],
        checkpoints,
    )
    weights_by_index = dict(zip(converged, converged_weights, strict=True))
    return [
        {name: array * np.nan for name, array in networks.weights.items()}
        if networks.has_diverged
        else {**networks.weights, **weights_by_index[index], CrossfitKey.FEATURES: features}
        for index, (networks, features) in enumerate(
            zip(network_fits, selected_features, strict=True)
        )
    ]


def _fit_remaining_steps(
    problems: Sequence[Problem],
    network_fits: Sequence[NetworkFit],
    settings: NetworkSettings,
    rngs: Sequence[np.random.Generator],
    checkpoints: CheckpointStore,
) -> list[Weights]:
    """Return the weights of everything but the mean networks, for each of `problems`."""
    if not problems:
        return []
    gp_fits = fit_gaussian_processes(problems, settings, rngs, checkpoints.create_scope("gp"))
    rngs = [gp_fit.rng for gp_fit in gp_fits]
    stacked_fits = list(map(stack_learners, problems, network_fits, gp_fits))
    smooth_means = [stacked_fit.mean for stacked_fit in stacked_fits]
    mean_fits = list(map(forests.fit_mean_forest, problems, smooth_means, rngs))
    means = [mean_fit.out_of_fold for mean_fit in mean_fits]
    variance_fits = fit_variance_networks(
        problems, means, settings, rngs, checkpoints.create_scope("variance_networks")
    )
    jobs = list(
        zip(
            problems,
            network_fits,
            gp_fits,
            stacked_fits,
            mean_fits,
            variance_fits,
            rngs,
            strict=True,
        )
    )
    return [_fit_variances(*job) for job in track_progress("fitting the variances", jobs)]


def _fit_variances(
    problem: Problem,
    network_fit: NetworkFit,
    gp_fit: GaussianProcessFit,
    stacked_fit: StackedFit,
    mean_fit: forests.ForestFit,
    variance_fit: VarianceNetworkFit,
    rng: np.random.Generator,
) -> Weights:
    """Fit all that follows the variance networks, and return the weights under their keys."""
    mean = mean_fit.out_of_fold
    residuals = replace(problem.y, values=problem.y.values - mean[problem.y.condition])
    variance_forest = forests.fit_variance_forest(problem, mean, rng)
    covariance = compute_shift_residual_covariance(stacked_fit.in_sample_shift, residuals)
    components = VarianceComponents.from_predictions(
        network_fit.out_of_fold,
        gp_fit.out_of_fold,
        stacked_fit.local_factor,
        gp_fit.noise_variance,
        variance_fit.out_of_fold,
        variance_forest.out_of_fold,
    )
    aleatoric_coefficients, epistemic_coefficients = fit_coefficients(
        components, residuals, problem.group, covariance, stacked_fit.weights.network_weight
    )
    aleatoric, epistemic = components.compute_variances(
        aleatoric_coefficients, epistemic_coefficients
    )
    epistemic_scale = float(np.mean(epistemic))
    process = StochasticKriging.from_weights(gp_fit.weights).mean_process
    extrapolation = ExtrapolationVariance.fit(
        problem.x, process, gp_fit.out_of_fold, epistemic_scale
    )
    is_forest_used = aleatoric_coefficients[FOREST_INDEX] > 0
    submodels: dict[str, Weights] = {
        CrossfitKey.RESIDUAL_SHAPE: fit_residual_shape(residuals, aleatoric, epistemic, rng),
        CrossfitKey.VARIANCE_NETWORKS: variance_fit.weights,
        CrossfitKey.MEAN_FOREST: mean_fit.weights,
        CrossfitKey.VARIANCE_FOREST: variance_forest.weights if is_forest_used else {},
        CrossfitKey.GAUSSIAN_PROCESS: gp_fit.weights,
        CrossfitKey.EXTRAPOLATION: extrapolation.to_weights(),
    }
    return flatten_state(**submodels) | {
        CrossfitKey.ALEATORIC_COEFFICIENTS: aleatoric_coefficients,
        CrossfitKey.MAX_ALEATORIC: MAX_ALEATORIC_GROWTH * aleatoric.max(keepdims=True),
        CrossfitKey.EPISTEMIC_COEFFICIENTS: epistemic_coefficients,
        CrossfitKey.STACKING: stacked_fit.weights.to_array(),
        CrossfitKey.SCALE_RATIO: np.array([epistemic_scale / covariance]),
    }
