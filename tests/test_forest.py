"""Forests stored as arrays, against scikit-learn's own predictions."""

import numpy as np
import pytest

from secondguess import forest
from secondguess.forest import Forest, cross_validate_forest, fit_trees


@pytest.mark.parametrize("row_count", [1, 7, 3000])
def test_forest_predicts_as_scikit_learn_does(row_count):
    rng = np.random.default_rng(row_count)
    x, new_x = rng.normal(size=(row_count, 3)).round(1), rng.normal(0, 2, (2500, 3))
    trees = fit_trees(x, np.sin(x).sum(axis=1), np.ones(row_count), 1, rng)
    restored = Forest.from_weights(Forest.from_trees(trees).to_weights())
    for rows in (x, new_x):
        expected = np.hstack([tree.predict(rows.astype(np.float32)) for tree in trees])
        np.testing.assert_array_equal(restored.predict_by_tree(rows), expected)
        np.testing.assert_allclose(restored.predict(rows), expected.mean(axis=1), atol=1e-12)


def test_cross_validate_forest_excludes_the_predicted_group():
    """The inputs identify each group's offset, so any leakage would predict it."""
    rng = np.random.default_rng(0)
    group = np.arange(200) // 4
    x, y = rng.normal(size=(50, 6))[group], rng.normal(size=50)[group]
    fitted, out_of_fold = cross_validate_forest(x, y, np.ones(200), group, 1, rng)
    assert np.mean((out_of_fold - y) ** 2) > y.var() / 2
    assert np.mean((fitted.predict(x) - y) ** 2) < y.var() / 10


def test_cross_validate_forest_ignores_rows_without_weight():
    x, weight = np.arange(50.0)[:, None], np.isin(np.arange(50), [3, 40]) * 1.0
    y = np.where(weight > 0, 2.0, 1e6)
    _, out_of_fold = cross_validate_forest(x, y, weight, np.arange(50), 1, np.random.default_rng(0))
    np.testing.assert_array_equal(out_of_fold, 2.0)


def test_fit_trees_bounds_the_leaf_count(monkeypatch):
    monkeypatch.setattr(forest, "MAX_LEAF_COUNT", 20)
    rng = np.random.default_rng(0)
    trees = fit_trees(rng.normal(size=(1000, 2)), rng.normal(size=1000), np.ones(1000), 1, rng)
    assert max(tree.n_leaves for tree in trees) <= 20
