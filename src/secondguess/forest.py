"""Extremely randomised trees (Geurts et al. 2006), fitted by scikit-learn and stored as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from secondguess.core.arrays import Array, Floats, Indices, Mask, Weights
from secondguess.core.problem import FOLD_COUNT, assign_folds
from secondguess.core.serialization import FOREST_KEYS, deserialize_fields, serialize_fields

TREES_PER_FOLD = 8
MAX_TRAINING_ROWS = 20_000
MAX_LEAF_COUNT = 2000  # bounds the size of a saved model
CHUNK_SIZE = 2**20  # rows × trees
BLOCK_SIZE = 2**14  # of those, traversed together so that they and their trees stay in the cache
LEVELS_PER_CHECK = 4  # between removals of the rows that have reached a leaf
LEAF = -1  # scikit-learn's child index of a leaf


@dataclass(frozen=True)
class Forest:
    """Regression trees whose nodes are concatenated, so that a saved model holds only arrays."""

    roots: Array
    """(tree,) index of each tree's first node."""
    children: Array
    """(node, 2) indices of the left and the right child, which are `LEAF` in a leaf."""
    features: Array
    """(node,) index of the feature that a node tests."""
    values: Floats
    """(node,) a leaf's prediction, or the threshold above which a row goes to the right child."""

    @classmethod
    def from_trees(cls, trees: Sequence[Any]) -> Self:
        """Concatenate `trees`, the `tree_` attributes of fitted scikit-learn regressors."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children, values = [], []
        for tree, root in zip(trees, roots, strict=True):
            local_children = np.column_stack([tree.children_left, tree.children_right])
            children.append(np.where(local_children == LEAF, LEAF, local_children + root))
            values.append(np.where(tree.children_left == LEAF, tree.value.ravel(), tree.threshold))
        features = np.concatenate([tree.feature for tree in trees])
        return cls(
            roots,
            np.vstack(children).astype(np.int32),
            features.astype(np.int32),
            np.hstack(values),
        )

    def predict(self, x: Floats) -> Floats:
        """Return the trees' average prediction at each row of the (row, feature) array `x`."""
        chunks = np.array_split(x, 1 + len(x) * len(self.roots) // CHUNK_SIZE)
        return np.hstack([self.predict_by_tree(chunk).mean(axis=1) for chunk in chunks])

    def predict_by_tree(self, x: Floats) -> Floats:
        """Return the (row, tree) prediction of each tree at the (row, feature) array `x`."""
        flat_x = x.astype(np.float32).astype(float).ravel()  # scikit-learn compares in float32
        nodes = self.roots.astype(np.intp).repeat(len(x))
        row_offsets = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        for start in range(0, len(nodes), BLOCK_SIZE):
            block = slice(start, start + BLOCK_SIZE)
            nodes[block] = self._find_leaves(flat_x, row_offsets[block], nodes[block])
        return self.values[nodes].reshape(len(self.roots), len(x)).T

    def to_weights(self) -> Weights:
        """Return the arrays that a saved model stores."""
        return serialize_fields(self, FOREST_KEYS)

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Rebuild a forest from the result of `to_weights`."""
        return deserialize_fields(cls, weights, FOREST_KEYS)

    @cached_property
    def _transitions(self) -> tuple[Mask, Indices, Indices]:
        """Whether each node is internal; its feature; its flat children, or itself for a leaf."""
        is_internal = self.children[:, 0] != LEAF
        children = np.where(is_internal[:, None], self.children, np.c_[: len(is_internal)])
        return is_internal, (self.features * is_internal).astype(np.intp), children.ravel()

    def _find_leaves(self, flat_x: Floats, row_offsets: Indices, nodes: Indices) -> Indices:
        """Return the leaf below each of `nodes`, for the row at the same index of `row_offsets`."""
        is_internal, features, children = self._transitions
        leaves, pending = np.empty_like(nodes), np.arange(len(nodes))
        while len(pending):
            for _ in range(LEVELS_PER_CHECK):
                is_right = flat_x[row_offsets + features[nodes]] > self.values[nodes]
                nodes = children[2 * nodes + is_right]
            leaves[pending] = nodes
            (kept,) = is_internal[nodes].nonzero()
            nodes, pending, row_offsets = nodes[kept], pending[kept], row_offsets[kept]
        return leaves


def fit_trees(
    x: Floats,
    y: Floats,
    sample_weight: Array,
    min_leaf_size: int,
    rng: np.random.Generator,
    tree_count: int = TREES_PER_FOLD,
) -> list[Any]:
    """Return scikit-learn's trees (`tree_`), fitted to at most `MAX_TRAINING_ROWS` rows.

    `x` is (row, feature), and `y` and `sample_weight` are (row,). Rows of weight 0 are ignored.
    """
    # scikit-learn is slow to import, and not needed to predict.
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    rows = rng.permutation(np.flatnonzero(sample_weight))[:MAX_TRAINING_ROWS]
    data = x[rows].astype(np.float32), y[rows], sample_weight[rows].astype(float)
    options = {
        "min_samples_leaf": max(min_leaf_size, len(rows) // MAX_LEAF_COUNT),
        "random_state": np.random.RandomState(rng.integers(2**32)),
    }
    # On small data, `ExtraTreesRegressor` spends most of its time on cloning and validation.
    with config_context(skip_parameter_validation=True, assume_finite=True):
        return [
            ExtraTreeRegressor(**options).fit(*data, check_input=False).tree_
            for _ in range(tree_count)
        ]


def cross_validate_forest(
    x: Floats,
    y: Floats,
    sample_weight: Array,
    group: Indices,
    min_leaf_size: int,
    rng: np.random.Generator,
) -> tuple[Forest, Floats]:
    """Fit trees without each fold of `group` in turn. The other arguments are `fit_trees`'s.

    The rows of positive `sample_weight` must be in two groups at least.

    Returns:
        The forest of all folds' trees, and the out-of-fold prediction at every row.
    """
    # Folds are drawn among the groups that have weight, so that no training set is empty.
    has_weight = np.isin(group, group[sample_weight > 0])
    folds = np.zeros(len(x), np.intp)
    folds[has_weight] = assign_folds(group[has_weight], FOLD_COUNT, rng)
    trees, out_of_fold = [], np.empty(len(x))
    for fold in np.unique(folds):
        in_fold = folds == fold
        fold_trees = fit_trees(x, y, sample_weight * ~in_fold, min_leaf_size, rng)
        fold_x = x[in_fold].astype(np.float32)
        out_of_fold[in_fold] = np.mean([tree.predict(fold_x)[:, 0] for tree in fold_trees], axis=0)
        trees += fold_trees
    return Forest.from_trees(trees), out_of_fold
