"""Significance tests that compare methods over several data sets (Demšar 2006).

A data set is one independent unit, so its cases are averaged into one score for each method.
Friedman's test asks whether any methods differ. Wilcoxon's signed-rank test, with Holm's
correction, then separates pairs. It replaces Nemenyi's test, whose conclusion on a pair depends on
the other methods (Benavoli et al. 2016).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from secondguess.core.arrays import Floats
from secondguess.metrics.ranking import compute_mean_scores

SIGNIFICANCE = 0.05  # the family-wise error rate over all pairs of methods


@dataclass(frozen=True)
class RankComparison:
    """The result of `compare_across_datasets`.

    Attributes:
        scores: The scores by data set and method, with the methods in order of mean rank.
        mean_ranks: By method, in the same order. The lowest score has rank 1.
        friedman_p_value: NaN if there are too few data sets.
        pairs: One row for each `method` and each `rival` after it. `wins` and `losses` count the
            data sets on which `method` has the lower and the higher score. `p_value` is Wilcoxon's,
            `adjusted_p_value` is Holm's, and `separated` is whether both that and Friedman's are
            below `SIGNIFICANCE`.
    """

    scores: pd.DataFrame
    mean_ranks: pd.Series
    friedman_p_value: float
    pairs: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        return list(self.scores.columns)

    @property
    def dataset_count(self) -> int:
        return len(self.scores)

    @property
    def has_enough_datasets(self) -> bool:
        return self.dataset_count >= compute_min_dataset_count(len(self.methods))

    @property
    def unfinished_counts(self) -> pd.Series:
        """By method, the number of data sets on which it failed or was skipped."""
        return (self.scores == np.inf).sum()

    def list_unseparated(self, method: str) -> list[str]:
        """Return the other methods that the tests do not separate from `method`."""
        pairs = self.pairs.loc[~self.pairs["separated"], ["method", "rival"]].to_numpy()
        return [name for pair in pairs if method in pair for name in pair if name != method]

    def list_groups(self) -> list[list[str]]:
        """Return the maximal runs of two or more consecutive methods with no separated pair."""
        methods, groups, previous_stop = self.methods, [], 0
        unseparated = {method: set(self.list_unseparated(method)) for method in methods}
        for start in range(len(methods)):
            stop = start + 1
            while stop < len(methods) and unseparated[methods[stop]] >= set(methods[start:stop]):
                stop += 1
            if stop > max(previous_stop, start + 1):
                groups.append(methods[start:stop])
            previous_stop = stop
        return groups


def compute_dataset_scores(
    cases_by_dataset: Mapping[str, Sequence[xr.Dataset]], methods: list[str]
) -> pd.DataFrame:
    """Return the ranking score in nats, averaged over seeds and cases, by data set and method.

    The score of a method that did not finish one of the cases is infinite. A case that none of
    `methods` finished is omitted, and so is a data set without any other case.
    """
    rows = {}
    for name, cases in cases_by_dataset.items():
        scores = np.array([compute_mean_scores(case.sel(method_name=methods)) for case in cases])
        if (is_scored := np.isfinite(scores).any(axis=1)).any():
            rows[name] = scores[is_scored].mean(axis=0)
    return pd.DataFrame.from_dict(rows, orient="index", columns=methods)


def compare_across_datasets(scores: pd.DataFrame) -> RankComparison:
    """Rank and test the methods by `scores`, from `compute_dataset_scores`; lower is better.

    An infinite score loses to every finite one, by more than any finite difference.

    Raises:
        ValueError: If `scores` has no row, fewer than two columns, or a NaN.
    """
    if scores.empty or scores.shape[1] < 2 or scores.isna().to_numpy().any():
        raise ValueError(
            "`scores` needs at least 1 data set, at least 2 methods and no NaN, but has shape "
            f"{scores.shape} and {scores.isna().to_numpy().sum()} NaN"
        )
    ranks = pd.DataFrame(stats.rankdata(scores, axis=1), columns=scores.columns)
    mean_ranks = ranks.mean().sort_values(kind="stable")
    friedman_p_value = np.nan
    if len(scores) >= compute_min_dataset_count(len(mean_ranks)):
        statistic = compute_friedman_statistic(ranks.to_numpy())
        friedman_p_value = float(stats.chi2.sf(statistic, len(mean_ranks) - 1))
    pairs = pd.DataFrame(
        [_compare_pair(scores, *pair) for pair in combinations(mean_ranks.index, 2)]
    )
    pairs["adjusted_p_value"] = apply_holm_correction(pairs["p_value"].to_numpy())
    is_significant = pairs["adjusted_p_value"] < SIGNIFICANCE
    pairs["separated"] = is_significant & (friedman_p_value < SIGNIFICANCE)
    return RankComparison(scores[mean_ranks.index], mean_ranks, friedman_p_value, pairs)


def compute_min_dataset_count(method_count: int) -> int:
    """Return the fewest data sets on which any pair of `method_count` methods can be separated.

    On N data sets the lowest p-value is 2 ÷ 2ᴺ, and Holm's correction multiplies it by the number
    of pairs.
    """
    return math.floor(math.log2(2 * math.comb(method_count, 2) / SIGNIFICANCE)) + 1


def compute_friedman_statistic(ranks: Floats) -> float:
    """Return Friedman's χ², corrected for ties, of `ranks` of shape (data set, method)."""
    method_count = ranks.shape[1]
    centred = ranks - (method_count + 1) / 2
    if not centred.any():
        return 0.0
    return float((method_count - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum())


def compute_wilcoxon_p_value(differences: Floats) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test of 1-D `differences`.

    Zeros are discarded. The p-value is exact even with tied or infinite differences.
    """
    differences = differences[differences != 0]
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # doubled, since ties give halves
    statistic = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    probabilities = np.ones(1)  # of each sum of the positive ranks, under random signs
    for rank in ranks:
        probabilities = (np.pad(probabilities, (0, rank)) + np.pad(probabilities, (rank, 0))) / 2
    return min(2 * float(probabilities[: statistic + 1].sum()), 1.0)


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return 1-D `p_values` adjusted by Holm's step-down procedure, in their original order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _compare_pair(scores: pd.DataFrame, method: str, rival: str) -> dict[str, str | float]:
    differences = (scores[method] - scores[rival]).fillna(0).to_numpy()  # NaN if neither finished
    return {
        "method": method,
        "rival": rival,
        "wins": int((differences < 0).sum()),
        "losses": int((differences > 0).sum()),
        "p_value": compute_wilcoxon_p_value(differences),
    }
