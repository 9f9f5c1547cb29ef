"""The text that opens a study's report: the conclusions over all of its cases."""

from collections.abc import Collection

import pandas as pd

from secondguess.core.registry import DEFAULT_METHOD
from secondguess.metrics import ranking
from secondguess.metrics.rank_tests import RankComparison
from secondguess.report.case_groups import describe_friedman_test, group_cases
from secondguess.report.conclusions import NO_DECOMPOSITION
from secondguess.report.formatting import format_count, format_list, format_significant
from secondguess.report.published import NLL_MARGIN
from secondguess.report.results import Case, Results
from secondguess.report.tables import Table

MAX_LISTED_NAMES = 4  # of data sets or cases in one sentence

# For each verdict on a claim, its singular and plural predicates.
CLAIM_PREDICATES = {
    "holds": ("holds", "hold"),
    "does not reproduce": ("does not reproduce", "do not reproduce"),
    "is missed": ("is missed", "are missed"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
}


def build_overview(results: Results, tables: dict[str, Table]) -> list[str]:
    """Return the sentences of the overview of `results`, given `tables` from `build_tables`."""
    sentences = []
    if "claims" in tables:
        sentences.append(_describe_claims(tables["claims"].values))
    if "published" in tables:
        sentences.append(_describe_published_matches(tables["published"].values))
    return sentences + _describe_methods(results, tables["leaderboard"].values)


def describe_case_groups(results: Results) -> dict[str, list[str]]:
    """Return sentences on the ranks and on the default method, by the title of a group of cases."""
    paragraphs = {}
    for group in group_cases(results):
        sentences = [_describe_ranks(group.comparison)] if group.comparison else []
        if cases := [case for case in group.cases if DEFAULT_METHOD in case.dataset.methods]:
            sentences += _describe_default_method(DEFAULT_METHOD, cases)
        if sentences:
            paragraphs[group.title] = sentences
    return paragraphs


def _describe_claims(claims: pd.DataFrame) -> str:
    counts = claims["verdict"].value_counts()
    clauses = [
        f"{counts[verdict]} {plural if counts[verdict] > 1 else singular}"
        for verdict, (singular, plural) in CLAIM_PREDICATES.items()
        if verdict in counts
    ]
    subject = "the targets" if (claims["source"] == "Target").all() else "the paper's claims"
    return f"Of {len(claims)} checks of {subject}, {format_list(clauses)}."


def _describe_published_matches(published: pd.DataFrame) -> str:
    clauses = [
        f"for {method} on {rows['matched'].sum()} of {len(rows)} sets"
        for method, rows in published.groupby("method")
    ]
    return f"The NLL is within {NLL_MARGIN} of the published, or better, {format_list(clauses)}."


def _describe_methods(results: Results, leaderboard: pd.DataFrame) -> list[str]:
    if leaderboard.empty:
        return [
            "No method runs on every data set and predicts what the ranking score needs, so there "
            "is no overall ranking.",
            *_describe_unranked_methods(results),
        ]
    if (leaderboard["unfinished"] == leaderboard["cases"]).all():
        return ["No method finished any case with every seed. The verdicts give the reasons."]
    if not results.has_tested_repeats:
        return [
            f"No held-out condition was measured twice, so {NO_DECOMPOSITION}.",
            f"At predicting single measurements, {_describe_leaders(leaderboard)}.",
            *_describe_unranked_methods(results),
        ]
    return [
        f"Across {format_count(len(results.cases), 'case')}, {_describe_leaders(leaderboard)}.",
        *_describe_unranked_methods(results),
        _describe_calibration(leaderboard),
        *_describe_decompositions(results),
        *_describe_dependence(results),
    ]


def _describe_leaders(leaderboard: pd.DataFrame) -> str:
    first = leaderboard.iloc[0]
    leaders = leaderboard.loc[leaderboard["rank"] == first["rank"], "method"]
    if len(leaders) > 1:
        return f"{format_list(leaders)} share first place"
    return (
        f"{first['method']} ranks first: it is best in {format_count(first['won'], 'case')} and "
        f"tied for best in {first['tied']}"
    )


def _describe_unranked_methods(results: Results) -> list[str]:
    methods = dict.fromkeys(
        method
        for case in results.cases
        for method in case.dataset.methods
        if method not in case.rankable_methods
    )
    if not methods:
        return []
    return [
        f"The ranking score does not apply to {format_list(methods)}; “Case by case” has the "
        "metrics that do."
    ]


def _describe_calibration(leaderboard: pd.DataFrame) -> str:
    case_counts = leaderboard.set_index("method")["believable"]
    case_counts = case_counts[case_counts > 0].sort_values(ascending=False, kind="stable")
    if case_counts.empty:
        return (
            "In no case are any method's aleatoric and epistemic variances shown to be calibrated."
        )
    clauses = [f"for {method} in {count}" for method, count in case_counts.items()]
    if len(case_counts) < len(leaderboard):
        clauses.append("for no other ranked method")
    return f"The aleatoric and epistemic variances are calibrated {format_list(clauses)}."


def _describe_decompositions(results: Results) -> list[str]:
    decompositions = [case.decomposition for case in results.cases if case.decomposition]
    if not decompositions:
        return []
    epistemic_count = sum(decomposition.is_mostly_epistemic for decomposition in decompositions)
    aleatoric_count = sum(decomposition.is_mostly_aleatoric for decomposition in decompositions)
    clauses = [
        f"mostly epistemic (model error) in {format_count(epistemic_count, 'case')}",
        f"mostly aleatoric (measurement noise) in {aleatoric_count}",
    ]
    if undecided_count := len(decompositions) - epistemic_count - aleatoric_count:
        clauses.append(f"not clearly either in {undecided_count}")
    return [f"With each case's leading method, the error is {format_list(clauses)}."]


def _describe_dependence(results: Results) -> list[str]:
    dataset_labels = dict.fromkeys(
        case.dataset.label
        for case in results.cases
        if case.dependence_notice and not case.has_shared_offset
    )
    case_labels = [f"“{case.label}”" for case in results.cases if case.has_shared_offset]
    sentences = []
    if dataset_labels:
        sentences.append(
            f"In {_format_names(dataset_labels, 'data set')} the repeats are not independent, so "
            "the decomposition is only a guide."
        )
    if case_labels:
        sentences.append(
            f"In {_format_names(case_labels, 'case')} the repeats share an offset, so there is no "
            "decomposition."
        )
    return sentences


def _format_names(names: Collection[str], noun: str) -> str:
    """Return `names` as a list, or their count with `noun` if they exceed `MAX_LISTED_NAMES`."""
    if len(names) > MAX_LISTED_NAMES:
        return f"{format_count(len(names), noun)} (see “Case by case”)"
    return format_list(names)


def _describe_ranks(comparison: RankComparison) -> str:
    first, ranks = comparison.methods[0], comparison.mean_ranks
    leaders = ranks.index[ranks == ranks[first]]
    verb = "has" if len(leaders) == 1 else "share"
    sentence = (
        f"{format_list(leaders)} {verb} the best mean rank, {ranks[first]:.2f} "
        f"({describe_friedman_test(comparison)})"
    )
    if not comparison.has_enough_datasets or len(leaders) > 1:
        return f"{sentence}."
    if unseparated := comparison.list_unseparated(first):
        return f"{sentence}, but cannot be told apart from {format_list(unseparated)}."
    return f"{sentence}, and is told apart from every other ranked method."


def _describe_default_method(method: str, cases: list[Case]) -> list[str]:
    """Return how often `method` leads in `cases`, which all run it, and where it does not."""
    losses, unfinished_labels, lowest_count = [], [], 0
    for case in cases:
        result = ranking.compare_with_best(case.metrics).sel(method_name=method)
        winner = case.dataset.methods[ranking.compute_mean_scores(case.metrics).argmin()]
        if not (standing := result["standing"].item()):
            unfinished_labels.append(f"“{case.label}”")
        elif standing == ranking.BEHIND:
            losses.append((result["difference"].item(), case.label, winner))
        elif winner == method:
            lowest_count += 1
    lead_count = len(cases) - len(losses) - len(unfinished_labels)
    sentences = [
        f"The default method, {method}, is best or tied for best in {lead_count} of "
        f"{format_count(len(cases), 'case')}, and has the lowest score in {lowest_count}."
    ]
    if losses:
        clauses = [
            f"to {winner} in “{label}” by {format_significant(gap, 2)} nats"
            for gap, label, winner in sorted(losses, reverse=True)[:MAX_LISTED_NAMES]
        ]
        extent = f" in {len(losses)}, most of all" if len(losses) > len(clauses) else ""
        sentences.append(f"It loses{extent} {format_list(clauses)}.")
    if unfinished_labels:
        sentences.append(f"It failed or was skipped in {_format_names(unfinished_labels, 'case')}.")
    return sentences
