"""Tree ensembles for the mean and for the aleatoric variance. Trees follow steps and plateaus."""

from typing import NamedTuple

import numpy as np

from secondguess.core.arrays import Floats, Weights
from secondguess.core.problem import Problem
from secondguess.forest import Forest, cross_validate_forest
from secondguess.methods.crossfit.stacking import estimate_stacking_weight

MEAN_LEAF_SIZE = 1
VARIANCE_LEAF_SIZE = 5  # a sample variance is much noisier than a sample mean
# A forest with a smaller weight hardly changes a prediction, but takes a fifth of its time.
MIN_FOREST_WEIGHT = 0.02


class ForestFit(NamedTuple):
    weights: Weights
    """Empty if the forest is not used."""
    out_of_fold: Floats
    """What the corresponding `predict_*` function returns, at the training conditions."""


def fit_mean_forest(problem: Problem, smooth_mean: Floats, rng: np.random.Generator) -> ForestFit:
    """Stack a forest with `smooth_mean`, the other learners' out-of-fold mean.

    The forest's weight is the least-squares weight minus its standard error, so that smooth data
    get a smooth mean, without any trees.
    """
    y = problem.y
    forest, forest_mean = cross_validate_forest(
        problem.x, y.mean, y.count, problem.group, MEAN_LEAF_SIZE, rng
    )
    estimate, estimate_variance = estimate_stacking_weight(y.mean, forest_mean, smooth_mean)
    weight = min(estimate - np.sqrt(estimate_variance), 1)
    if weight < MIN_FOREST_WEIGHT:
        return ForestFit({}, smooth_mean)
    weights = forest.to_weights() | {"weight": np.array([weight])}
    return ForestFit(weights, smooth_mean + weight * (forest_mean - smooth_mean))


def predict_mean(weights: Weights, x: Floats, smooth_mean: Floats) -> Floats:
    """Return the stacked mean at each row of `x`, given the other learners' `smooth_mean`."""
    if not weights:
        return smooth_mean
    return smooth_mean + weights["weight"] * (Forest.from_weights(weights).predict(x) - smooth_mean)


def get_stacking_weight(weights: Weights) -> float:
    """Return the stacking weight of the mean forest that has these `weights`."""
    return weights["weight"].item() if weights else 0.0


def fit_variance_forest(problem: Problem, mean: Floats, rng: np.random.Generator) -> ForestFit:
    """Regress the repeats' sample variances on the inputs and on the out-of-fold `mean`."""
    degrees_of_freedom = problem.y.count - 1
    if len(np.unique(problem.group[degrees_of_freedom > 0])) < 2:
        return ForestFit({}, np.zeros(len(mean)))
    x, variance = np.column_stack([problem.x, mean]), np.nan_to_num(problem.y.variance)
    # scikit-learn does not split a node whose variance is below machine precision.
    scale = variance.mean() or 1.0
    forest, out_of_fold = cross_validate_forest(
        x, variance / scale, degrees_of_freedom, problem.group, VARIANCE_LEAF_SIZE, rng
    )
    return ForestFit(forest.to_weights(), out_of_fold)


def predict_variance(weights: Weights, x: Floats, mean: Floats) -> Floats:
    """Return the aleatoric variance at each row of `x`, up to a factor; zeros without `weights`."""
    if not weights:
        return np.zeros(len(x))
    return Forest.from_weights(weights).predict(np.column_stack([x, mean]))
