"""Rank methods within one case, and over all cases of a study.

A method beats another if the confidence interval of their paired difference is below zero; if
neither beats the other, they are tied. `case_metrics` holds one case's metrics by method and seed,
and its `DIFFERENCE_VARIABLES` by method and `rival`. Arrays by method follow its order.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Mask
from secondguess.core.summaries import compute_mean_and_sd
from secondguess.metrics.comparison import DIFFERENCE_VARIABLES
from secondguess.metrics.definitions import METRICS
from secondguess.metrics.pooling import is_calibrated, list_failures

BEST, TIED, BEHIND = "best", "tied for best", "behind"  # values of `standing`
NOT_APPLICABLE = "not applicable"


def get_ranking_metric(case_metrics: xr.Dataset) -> str:
    """Return `pair_nll`, or `nll` if no run has that, as without repeats in the test conditions."""
    return "nll" if np.isnan(case_metrics["pair_nll"].values).all() else "pair_nll"


def find_applicable_methods(case_metrics: xr.Dataset, metric: str) -> Mask:
    """Return whether each method predicts what `metric` needs. One that did not run counts."""
    return np.greater_equal(case_metrics["detail"].values, METRICS[metric].detail)


def list_rankable_methods(case_metrics: xr.Dataset) -> list[str]:
    """Return the methods to which the ranking score applies. No rank should involve any other."""
    is_applicable = find_applicable_methods(case_metrics, get_ranking_metric(case_metrics))
    return list(case_metrics.indexes["method_name"][is_applicable])


def compute_mean_scores(case_metrics: xr.Dataset) -> Floats:
    """Return each method's mean ranking score in nats; infinite unless every seed finished."""
    return _get_ranking_scores(case_metrics).fillna(np.inf).values.mean(axis=1)


def compute_score_gaps(case_metrics: xr.Dataset) -> xr.DataArray:
    """Return the ranking score minus the same seed's lowest, in nats, by method and seed.

    The gap of a run without a score is infinite.
    """
    scores = _get_ranking_scores(case_metrics)
    return (scores - scores.fillna(np.inf).min("method_name")).fillna(np.inf)


def compute_ranks(case_metrics: xr.Dataset) -> Floats:
    """Return each method's rank: 1, plus 1 for each method that beats it and ½ for each tie."""
    wins = _compute_win_matrix(case_metrics)
    return (len(wins) + 1 + wins.sum(axis=0) - wins.sum(axis=1)) / 2


def compare_with_best(case_metrics: xr.Dataset) -> xr.Dataset:
    """Return each method's `standing`, and its `DIFFERENCE_VARIABLES` from the lowest mean score.

    `standing` is `BEST`, `TIED`, `BEHIND` or `NOT_APPLICABLE`, or empty if a seed has no score.
    """
    mean_scores = compute_mean_scores(case_metrics)
    best_index, is_finished = mean_scores.argmin(), np.isfinite(mean_scores)
    is_leader = is_finished & ~_compute_win_matrix(case_metrics)[best_index]
    standing = np.where(is_leader, BEST if is_leader.sum() == 1 else TIED, BEHIND)
    differences = _get_differences(case_metrics).isel(rival=best_index, drop=True)
    is_applicable = find_applicable_methods(case_metrics, get_ranking_metric(case_metrics))
    standing = np.select([is_finished, ~is_applicable], [standing, NOT_APPLICABLE], "")
    return differences.assign(standing=("method_name", standing))


def list_leaders(case_metrics: xr.Dataset) -> list[str]:
    """Return the methods that are best or tied for best."""
    standings = compare_with_best(case_metrics)["standing"].to_series()
    return [method for method, standing in standings.items() if standing in (BEST, TIED)]


def recommend_method(case_metrics: xr.Dataset) -> str | None:
    """Return the leader with the lowest score, preferring a calibrated one.

    The result is None if no method has a ranking score for every seed.
    """
    methods = case_metrics.indexes["method_name"]
    mean_scores = dict(zip(methods, compute_mean_scores(case_metrics), strict=True))

    def get_sort_key(method: str) -> tuple[bool, float]:
        return not is_calibrated(case_metrics.sel(method_name=method)), mean_scores[method]

    return min(list_leaders(case_metrics), key=get_sort_key, default=None)


def compute_leaderboard(
    cases_by_dataset: Mapping[str, Sequence[xr.Dataset]], methods: list[str]
) -> pd.DataFrame:
    """Rank `methods` over all cases, with equal weight for each data set.

    Args:
        cases_by_dataset: For each data set's name, the `case_metrics` of its cases.
        methods: The methods to rank. Every case has them, and may have others.

    Returns:
        One row per method, in order of mean `rank`, whose SD is over data sets. `behind` is the
        median score gap over cases, whose SD is over seeds. `won`, `tied`, `believable` (which
        means calibrated) and `unfinished` are counts out of `cases`.
    """
    dataset_names = [name for name, cases in cases_by_dataset.items() for _ in cases]
    all_cases = [case for cases in cases_by_dataset.values() for case in cases]
    ranked_cases = [case.sel(method_name=methods) for case in all_cases]
    gaps = np.stack([compute_score_gaps(case) for case in ranked_cases])  # (case, method, seed)
    case_ranks = pd.DataFrame(map(compute_ranks, ranked_cases), index=dataset_names)
    dataset_ranks = case_ranks.groupby(level=0).mean()
    # A standing is among all of a case's methods, so that a loss to an unranked one still counts.
    standings = np.stack(
        [compare_with_best(case)["standing"].sel(method_name=methods) for case in all_cases]
    )

    rows = []
    for index, method in enumerate(methods):
        case_runs = [case.isel(method_name=index) for case in ranked_cases]
        rows.append(
            {
                "method": method,
                **compute_mean_and_sd("rank", dataset_ranks[index].to_numpy()),
                **compute_mean_and_sd("behind", np.median(gaps[:, index], axis=0)),
                "cases": len(case_runs),
                "won": (standings[:, index] == BEST).sum(),
                "tied": (standings[:, index] == TIED).sum(),
                "believable": sum(is_calibrated(runs) for runs in case_runs),
                "unfinished": sum(bool(list_failures(runs)) for runs in case_runs),
            }
        )
    return pd.DataFrame(rows).sort_values("rank", kind="stable", ignore_index=True)


def _get_ranking_scores(case_metrics: xr.Dataset) -> xr.DataArray:
    return case_metrics[get_ranking_metric(case_metrics)].transpose("method_name", "seed")


def _get_differences(case_metrics: xr.Dataset) -> xr.Dataset:
    """Return the `DIFFERENCE_VARIABLES` as square matrices over the case's methods."""
    differences = case_metrics[DIFFERENCE_VARIABLES]
    return differences.sel(rival=differences["method_name"].values).transpose(
        "method_name", "rival"
    )


def _compute_win_matrix(case_metrics: xr.Dataset) -> Mask:
    """Return whether each row's method beats each column's. Finishing beats not finishing."""
    is_finished = np.isfinite(compute_mean_scores(case_metrics))
    upper_bounds = _get_differences(case_metrics)["difference_high"].values
    return (upper_bounds < 0) | (is_finished[:, None] & ~is_finished)
