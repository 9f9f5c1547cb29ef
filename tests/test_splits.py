"""Train/test splits: cross-validation, held-out regions and fractions, and published splits."""

import numpy as np
import pytest
from factories import make_observations, simulate_wave
from hypothesis import given
from hypothesis import strategies as st

from secondguess.core.errors import UserError
from secondguess.core.schema import Column, Schema
from secondguess.datasets.splits import Split

SCHEMA = Schema(
    inputs=[Column(name="speed"), Column(name="rig", categories=("1", "b"))],
    targets=[Column(name="y")],
)
X = np.array([[0.4, 0], [0.6, 1], [0.8, 0], [1.0, 1], [1.2, 0]])
SINGLETON_GROUPS = np.arange(5)


@given(
    st.lists(st.integers(0, 15), min_size=5).filter(lambda groups: len(set(groups)) >= 5),
    st.integers(2, 5),
    st.integers(0, 2**32),
)
def test_cross_validation_tests_each_condition_once_and_preserves_groups(groups, fold_count, seed):
    group = np.array(groups)
    folds = Split(folds=fold_count).compute_folds(SCHEMA, np.zeros((len(group), 2)), group, seed)
    assert (sum(fold.test for fold in folds) == 1).all()
    assert np.ptp([len(set(group[fold.test])) for fold in folds]) <= 1
    for train, test in folds:
        assert (train != test).all()
        assert not set(group[train]) & set(group[test])


def test_cross_validation_depends_only_on_seed():
    first, repeated, other = (
        Split(folds=5).compute_folds(SCHEMA, np.zeros((50, 2)), np.arange(50), seed)
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("region", "expected_indices", "description"),
    [
        ({"hold_out": "speed", "equals": 0.8}, [2], "speed = 0.8 held out"),
        ({"hold_out": "speed", "at_least": 1}, [3, 4], "speed ≥ 1 held out"),
        ({"hold_out": "speed", "at_least": 0.6, "at_most": 0.8}, [1, 2], "speed ≥ 0.6 and ≤ 0.8"),
        ({"hold_out": "speed", "outside": [0.6, 1]}, [0, 4], "speed outside 0.6 to 1 held out"),
        ({"hold_out": "rig", "equals": "b"}, [1, 3], "rig = b held out"),
        ({"hold_out": "rig", "equals": 1}, [0, 2, 4], "rig = 1 held out"),
    ],
)
def test_hold_out_selects_and_describes_region(region, expected_indices, description):
    ((train, test),) = Split.parse(region).compute_folds(SCHEMA, X, SINGLETON_GROUPS, 0)
    assert np.flatnonzero(test).tolist() == expected_indices
    assert (train != test).all()
    assert description in Split.parse(region).format_description()


@pytest.mark.parametrize(("fraction", "group_count"), [(0.001, 1), (0.3, 3), (0.999, 9)])
def test_random_fraction_takes_whole_groups_and_leaves_neither_set_empty(fraction, group_count):
    group = np.arange(30) % 10
    ((train, test),) = Split(share=fraction).compute_folds(SCHEMA, np.zeros((30, 2)), group, 0)
    assert len(set(group[test])) == group_count
    assert (test.sum(), train.sum()) == (3 * group_count, 30 - 3 * group_count)


def test_hold_out_excludes_overlapping_group_from_training():
    split = Split(hold_out="speed", equals=0.4)
    ((train, test),) = split.compute_folds(SCHEMA, X, np.array([0, 0, 1, 1, 2]), 0)
    assert (np.flatnonzero(test).tolist(), np.flatnonzero(train).tolist()) == ([0], [2, 3, 4])


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"folds": 6}, "6 folds need"),
        ({"folds": 2, "hold_out": "speed"}, "set `folds`, `share`"),
        ({"hold_out": "speed"}, "set `folds`, `share`"),
        ({"hold_out": "sped", "equals": 1}, "did you mean 'speed'"),
        ({"hold_out": "speed", "equals": 0.5}, "nothing to test"),
        ({"hold_out": "speed", "at_most": 9}, "nothing to train on"),
        ({"hold_out": "speed", "equals": "__import__('os')"}, "is numeric"),
        ({"hold_out": "rig", "at_most": 1}, "is categorical"),
    ],
)
def test_split_rejects_invalid_definition(split, message):
    with pytest.raises(UserError, match=message):
        Split.parse(split).compute_folds(SCHEMA, X, SINGLETON_GROUPS, 0)


def test_train_subsample_varies_with_seed_while_test_set_is_fixed():
    observations = make_observations(*simulate_wave(200), group=np.arange(200) // 2)
    split = Split(share=0.2, train=30, hold_out="x0", at_least=1.5)
    (first,), (second,) = (split.split_observations(observations, seed) for seed in (0, 1))
    is_in_region, group = observations["x"].values[:, 0] >= 1.5, observations["group"].values
    assert first.train.sum() == second.train.sum() == 60
    assert (first.train != second.train).any()
    assert (first.test == second.test).all()
    assert first.test[is_in_region].all()
    assert first.test[~is_in_region].any()
    assert not set(group[first.train]) & set(group[first.test])
    with pytest.raises(UserError, match="`train` is 90, but only 80"):
        Split(share=0.2, train=90).split_observations(observations, 0)


@pytest.mark.parametrize(
    ("row_count", "test_indices"),
    [(1030, [87, 751, 655]), (308, [121, 115, 286]), (45_730, [27343, 33875, 31047])],
)
def test_published_splits_match_uci_index_files(row_count, test_indices):
    observations = make_observations(*simulate_wave(row_count, repeats=1))
    first, second, repeated = (
        Split(published=5).split_observations(observations, seed)[0] for seed in (0, 1, 5)
    )
    assert first.test[test_indices].all()
    assert first.train.sum() == round(0.9 * row_count)
    assert (first.test != second.test).any()
    assert (first.test == repeated.test).all()
