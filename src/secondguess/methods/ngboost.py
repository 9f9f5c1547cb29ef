"""NGBoost (Duan et al. 2020): gradient-boosted trees for a Gaussian's mean and scale.

A single booster has no epistemic variance, so that is the variance of the means of an ensemble
(Malinin et al. 2021). The ngboost package fits the trees. They are stored and evaluated as arrays,
so loading unpickles nothing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.dependencies import require_package
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import MethodSettings, Problem, require_variation
from secondguess.methods._boosting import (
    CHUNK_SIZE,
    EARLY_STOPPING_ROUNDS,
    fit_members,
    predict_members,
    split_measurements,
)


class Settings(MethodSettings):
    members: PositiveInt = 3
    """Boosters, each with different validation groups. With 1, the epistemic variance is zero."""
    rounds: PositiveInt = 500
    """The maximum number of boosting rounds. Early stopping validates on a fifth of the groups."""
    learning_rate: PositiveFloat = 0.05
    """The shrinkage factor of each round."""
    depth: int = Field(4, ge=1, le=12)
    """The maximum depth of each tree."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Fit an ensemble of `settings.members` boosters to each of `problems`."""
    require_package("ngboost", "NGBoost")
    require_variation(problems, "NGBoost")
    fit_problem = partial(fit_members, partial(_fit_member, settings=settings), settings.members)
    return fit_each_problem("boosting", fit_problem, problems, settings, checkpoints=checkpoints)


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean and both variances at each row of the (row, feature) array `x`."""
    evaluate = partial(_evaluate_trees, x=x, depth=settings.depth)
    return predict_members(evaluate, settings.members, weights)


def fit_booster(problem: Problem, member_index: int, settings: Settings) -> Any:
    """Return an `NGBRegressor` fitted to `problem`, with the random seed of `member_index`."""
    from ngboost import NGBRegressor
    from sklearn.tree import DecisionTreeRegressor

    training, (x_validation, y_validation), seed = split_measurements(problem, member_index)
    booster = NGBRegressor(
        Base=DecisionTreeRegressor(max_depth=settings.depth, min_samples_leaf=5, random_state=seed),
        n_estimators=settings.rounds,
        learning_rate=settings.learning_rate,
        verbose=False,
        random_state=seed,
    )
    return booster.fit(
        *training,
        X_val=x_validation,
        Y_val=y_validation,
        early_stopping_rounds=EARLY_STOPPING_ROUNDS,
    )


def _fit_member(problem: Problem, member_index: int, settings: Settings) -> Weights:
    return _export_trees(fit_booster(problem, member_index, settings))


def _export_trees(booster: Any) -> Weights:
    """Return the trees of `booster`, up to its best round, as arrays.

    Trees alternate between the mean and the log standard deviation, whose initial values are
    `start`. `roots` is the index of each tree's first node. `nodes` is (5, node): left child, right
    child, feature, threshold and value. Both children of a leaf are the leaf itself.
    """
    round_count = (booster.best_val_loss_itr or 0) + 1
    trees = [learner.tree_ for pair in booster.base_models[:round_count] for learner in pair]
    step_sizes = -booster.learning_rate * np.repeat(booster.scalings[:round_count], 2)
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    nodes = []
    for tree, root, step_size in zip(trees, roots, step_sizes, strict=True):
        children = np.stack([tree.children_left, tree.children_right])
        children = root + np.where(children < 0, np.arange(tree.node_count), children)
        value = step_size * tree.value.ravel()
        nodes.append(np.stack([*children, tree.feature.clip(0), tree.threshold, value]))
    return {"start": booster.init_params, "roots": roots.astype(float), "nodes": np.hstack(nodes)}


def _evaluate_trees(trees: Weights, x: Floats, depth: int) -> Floats:
    """Return the (2, row) mean and log standard deviation, from the result of `_export_trees`."""
    roots = trees["roots"].astype(np.intp)
    left, right, feature = trees["nodes"][:3].astype(np.intp)
    threshold, value = trees["nodes"][3:]
    sums = []
    # scikit-learn's trees compare in float32.
    for chunk in np.array_split(x.astype(np.float32), 1 + len(x) * len(roots) // CHUNK_SIZE):
        node = np.broadcast_to(roots, (len(chunk), len(roots)))
        for _ in range(depth):
            is_left = np.take_along_axis(chunk, feature[node], axis=1) <= threshold[node]
            node = np.where(is_left, left[node], right[node])
        sums.append(value[node].reshape(len(chunk), -1, 2).sum(axis=1))
    return (trees["start"] + np.concatenate(sums)).T
