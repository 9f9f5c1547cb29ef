"""Tests over data sets, against SciPy and the worked examples of Demšar 2006 (JMLR 7)."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from secondguess.metrics import rank_tests

# Table 6: the ranks of four variants of C4.5 on 14 data sets.
DEMSAR_RANKS = np.array(
    [
        *([4, 3, 2, 1], [1, 2, 3, 4], [4, 1, 2, 3], [4, 1, 3, 2], [4, 2, 3, 1], [1, 2.5, 4, 2.5]),
        *([3, 2, 4, 1], [2.5, 2.5, 4, 1], [4, 3, 2, 1], [2.5] * 4, [4, 2.5, 1, 2.5]),
        *([3, 2, 4, 1], [4, 1, 2, 3], [3, 1, 4, 2]),
    ]
)


def compare_scores(scores):
    return rank_tests.compare_across_datasets(
        pd.DataFrame(scores, columns=list("abcdef"[: np.shape(scores)[1]]))
    )


def test_mean_ranks_and_friedman_statistic_match_demsar():
    mean_ranks = compare_scores(DEMSAR_RANKS).mean_ranks
    expected = {"a": 3.143, "b": 2.000, "c": 2.893, "d": 1.964}
    assert mean_ranks.to_dict() == pytest.approx(expected, abs=5e-4)
    tie_factor = np.mean([stats.tiecorrect(row) for row in DEMSAR_RANKS])  # Demšar omits it
    statistic = rank_tests.compute_friedman_statistic(DEMSAR_RANKS)
    assert statistic * tie_factor == pytest.approx(9.28, abs=0.01)


def test_wilcoxon_p_value_matches_demsar_critical_value():
    """On 14 data sets, a rank sum of at most 21 is significant at 0.05."""
    ranks = np.arange(1.0, 15)
    at_21, at_22 = (np.where(np.isin(ranks, [rank, 14]), -ranks, ranks) for rank in (7, 8))
    assert rank_tests.compute_wilcoxon_p_value(at_21) < 0.05
    assert rank_tests.compute_wilcoxon_p_value(at_22) > 0.05


def test_holm_correction_matches_demsar_thresholds():
    adjusted = rank_tests.apply_holm_correction(np.array([0.607, 0.016, 0.019]))
    assert adjusted == pytest.approx([0.607, 0.048, 0.048])
    assert rank_tests.apply_holm_correction(np.array([0.9, 0.6])).tolist() == [1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_p_values_match_scipy(seed):
    scores = np.random.default_rng(seed).normal(np.linspace(0, 1, 6), size=(17, 6))
    comparison = compare_scores(scores)
    for pair in comparison.pairs.itertuples():
        columns = comparison.scores[pair.method], comparison.scores[pair.rival]
        assert pair.p_value == pytest.approx(stats.wilcoxon(*columns, method="exact").pvalue)
    tied_scores = scores.round()
    expected = stats.friedmanchisquare(*tied_scores.T).pvalue
    assert compare_scores(tied_scores).friedman_p_value == pytest.approx(expected)


def test_wilcoxon_p_value_is_exact_with_ties_and_zeros():
    differences = np.array([1.0, 1, -1, 0, 2, 2, 3, 4])
    expected = stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue
    assert rank_tests.compute_wilcoxon_p_value(differences) == pytest.approx(expected)


@pytest.mark.parametrize(("method_count", "min_count"), [(2, 6), (3, 7), (6, 10)])
def test_unanimous_order_is_separated_from_min_dataset_count(method_count, min_count):
    scores = np.tile(np.arange(method_count), (min_count, 1))
    assert rank_tests.compute_min_dataset_count(method_count) == min_count
    assert compare_scores(scores).list_groups() == []
    too_few = compare_scores(scores[1:])
    assert not too_few.has_enough_datasets
    assert np.isnan(too_few.friedman_p_value)
    assert too_few.pairs["adjusted_p_value"].min() > 0.05
    assert too_few.list_groups() == [too_few.methods]


def test_list_groups_returns_overlapping_maximal_runs():
    alternating = np.resize([1, -1], 20)
    columns = [np.full(20, -9), np.zeros(20), 0.1 + alternating, np.full(20, 0.2), np.full(20, 9)]
    comparison = compare_scores(np.column_stack(columns))
    assert comparison.list_groups() == [["b", "c"], ["c", "d"]]
    assert comparison.list_unseparated("c") == ["b", "d"]


def test_identical_methods_are_not_separated():
    comparison = compare_scores(np.ones((12, 3)))
    assert comparison.friedman_p_value == 1
    assert comparison.list_groups() == [["a", "b", "c"]]


def test_unfinished_method_ranks_last_and_loses_by_most():
    scores = np.random.default_rng(0).normal(size=(12, 3))
    scores[:3, 1] = scores[2:4, 2] = np.inf
    comparison = compare_scores(scores)
    assert comparison.unfinished_counts.to_dict() == {"a": 0, "b": 3, "c": 2}
    pd.testing.assert_frame_equal(comparison.pairs, compare_scores(scores.clip(max=1e300)).pairs)


@pytest.mark.parametrize("scores", [np.ones((0, 2)), np.ones((9, 1)), [[1, np.nan]]])
def test_compare_across_datasets_rejects_invalid_scores(scores):
    with pytest.raises(ValueError, match="`scores` needs"):
        compare_scores(scores)
