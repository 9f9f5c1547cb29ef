"""A study's cases in two groups, which test interpolation and extrapolation."""

from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from secondguess.metrics import rank_tests
from secondguess.report.formatting import format_count, format_significant
from secondguess.report.results import Case, Results

MIN_DISPLAYED_P_VALUE = 0.001


@dataclass(frozen=True)
class CaseGroup:
    """The cases that score only a held-out region, or all the other cases.

    Attributes:
        title: The kind of split, for display.
        cases: At least one case.
        ranked_methods: The methods that are rankable in every one of `cases`.
        omitted_methods: The other methods that run in any of them.
    """

    title: str
    cases: list[Case]
    ranked_methods: list[str]
    omitted_methods: list[str]

    @cached_property
    def comparison(self) -> rank_tests.RankComparison | None:
        """The tests of `ranked_methods`; None without two of them and two scored data sets."""
        if len(self.ranked_methods) < 2:
            return None
        cases_by_dataset: dict[str, list[xr.Dataset]] = {}
        for case in self.cases:
            cases_by_dataset.setdefault(case.dataset.name, []).append(case.metrics)
        scores = rank_tests.compute_dataset_scores(cases_by_dataset, self.ranked_methods)
        return rank_tests.compare_across_datasets(scores) if len(scores) > 1 else None


def group_cases(results: Results) -> list[CaseGroup]:
    """Return the non-empty groups of the displayed cases of `results`, with the regions last."""
    region_cases = [case for case in results.cases if case.split in case.dataset.region_splits]
    random_cases = [case for case in results.cases if case.split not in case.dataset.region_splits]
    has_only_folds = all("cross-validation" in case.split_description for case in random_cases)
    cases_by_title = {
        "Cross-validation" if has_only_folds else "Random splits": random_cases,
        "Held-out regions": region_cases,
    }
    return [
        _build_group(title, cases, results.methods)
        for title, cases in cases_by_title.items()
        if cases
    ]


def describe_friedman_test(comparison: rank_tests.RankComparison) -> str:
    """Return the data set count of `comparison`, and its p-value or why there is none."""
    size = format_count(comparison.dataset_count, "data set")
    if not comparison.has_enough_datasets:
        method_count = len(comparison.methods)
        min_count = rank_tests.compute_min_dataset_count(method_count)
        return f"{size}, too few to test: {method_count} methods need {min_count}"
    if comparison.friedman_p_value < MIN_DISPLAYED_P_VALUE:
        return f"{size}, Friedman p < {MIN_DISPLAYED_P_VALUE}"
    return f"{size}, Friedman p = {format_significant(comparison.friedman_p_value, 2)}"


def _build_group(title: str, cases: list[Case], methods: list[str]) -> CaseGroup:
    ranked = [name for name in methods if all(name in case.rankable_methods for case in cases)]
    present = [name for name in methods if any(name in case.dataset.methods for case in cases)]
    return CaseGroup(
        title,
        cases,
        ranked_methods=ranked,
        omitted_methods=[name for name in present if name not in ranked],
    )
