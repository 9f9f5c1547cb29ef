"""Predictions near isolated conditions, whose measurements the fit did not use."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from secondguess.core.arrays import Floats, Weights
from secondguess.core.observations import get_repeats, get_schema
from secondguess.core.problem import Problem
from secondguess.core.scaling import Scaling
from secondguess.core.serialization import flatten_state, get_substate

MAX_CHANCE_OFFSET = 3  # standard errors of a condition's mean


def summarise_isolated_conditions(
    marked: xr.Dataset, target: str, problem: Problem, scaling: Scaling
) -> Weights:
    """Return the weights that `apply_isolated_conditions` reads; empty if nothing is isolated.

    Args:
        marked: The training observations, with or without the masks of `mark_suspects`.
        target: The name of the target.
        problem: The standardised problem, which omits the isolated conditions. The influence of an
            isolated condition ends halfway to the nearest condition of `problem`.
        scaling: The standardisation of `problem`, which also applies to the result.
    """
    if "is_isolated" not in marked or not marked["is_isolated"].sel(target=target).any():
        return {}
    isolated = marked.assign(y=marked["y"].where(marked["is_isolated"]))
    y, condition_indices = get_repeats(isolated, target)
    y = replace(y, values=scaling.standardise_target(y.values))
    x = scaling.compute_features(marked["x"].values[condition_indices], get_schema(marked).inputs)
    radius = KDTree(problem.x).query(x)[0] / 2
    summary = {"x": x, "radius": radius, "mean": y.mean, "variance": y.variance}
    return flatten_state(isolated=summary | {"count": y.count.astype(float)})


def has_isolated_conditions(weights: Weights) -> bool:
    """Return whether `apply_isolated_conditions` can change the predictions of `weights`."""
    return bool(get_substate(weights, "isolated"))


def apply_isolated_conditions(
    weights: Weights, x: Floats, mean: Floats, aleatoric: Floats, epistemic: Floats
) -> dict[str, Floats]:
    """Update a prediction with the measurements of any isolated condition nearby.

    At such a condition, the aleatoric variance is at least that of its repeats, and the mean moves
    to theirs if the two differ significantly. Around it, the result is a mixture of that prediction
    and the original one.

    Args:
        weights: A model's weights, which may include those of `summarise_isolated_conditions`.
        x: The standardised features, of shape (point, feature).
        mean: The predicted mean in standardised units, of shape (point,).
        aleatoric: The predicted aleatoric variance, likewise.
        epistemic: The predicted epistemic variance, likewise.

    Returns:
        The updated `mean`, `aleatoric` and `epistemic`, by name.
    """
    if isolated := get_substate(weights, "isolated"):
        distance, nearest = KDTree(isolated["x"]).query(x)
        radius = isolated["radius"][nearest]
        radius_fraction = np.divide(distance, radius, out=np.ones(len(x)), where=distance < radius)
        weight = (1 - radius_fraction) ** 2

        local_aleatoric = np.maximum(isolated["variance"][nearest], aleatoric)
        mean_variance = local_aleatoric / isolated["count"][nearest]
        offset = isolated["mean"][nearest] - mean
        prior_variance = epistemic + (offset**2 - MAX_CHANCE_OFFSET**2 * mean_variance).clip(min=0)
        gain = prior_variance / (prior_variance + mean_variance)

        mean = mean + weight * gain * offset
        aleatoric = aleatoric + weight * (local_aleatoric - aleatoric)
        epistemic = (1 - weight) * (epistemic + weight * (gain * offset) ** 2)
        epistemic += weight * gain * mean_variance
    return {"mean": mean, "aleatoric": aleatoric, "epistemic": epistemic}
