"""Dropping irrelevant features, which all learners overfit when there are many."""

import numpy as np

from secondguess.core.arrays import Indices
from secondguess.core.problem import Problem
from secondguess.forest import fit_trees
from secondguess.gp.evidence import is_better_representation

MIN_FEATURE_COUNT = 10  # with fewer, the Gaussian process's length scales suffice
TREE_COUNT, MIN_LEAF_SIZE = 100, 5
MAX_CONDITIONS = 2000


def select_features(problem: Problem, rng: np.random.Generator) -> Indices:
    """Return the indices of the features of `problem` to train on.

    A feature is a candidate for removal if trees find it no more important than the best of the
    permuted features, as in Boruta (Kursa and Rudnicki 2010). The candidates are removed only if
    that improves the marginal likelihood. Binary features stay, because a rare category has little
    importance even if its effect is large.
    """
    rows = rng.permutation(len(problem.x))[:MAX_CONDITIONS]
    x = problem.x[rows]
    all_features = np.arange(x.shape[1])
    is_binary = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    if np.sum(~is_binary) < MIN_FEATURE_COUNT:
        return all_features

    augmented_x = np.hstack([x, rng.permutation(x[:, ~is_binary])])
    trees = fit_trees(
        augmented_x, problem.y.mean[rows], problem.y.count[rows], MIN_LEAF_SIZE, rng, TREE_COUNT
    )
    importances = np.mean([tree.compute_feature_importances() for tree in trees], axis=0)
    importance, null_importance = np.split(importances, [x.shape[1]])
    selected = np.flatnonzero(is_binary | (importance > null_importance.max()))
    if 0 < len(selected) < x.shape[1] and is_better_representation(problem, problem.x[:, selected]):
        return selected
    return all_features
