"""The summary of a user's data set: three questions per target, answered for an experimentalist.

It opens the report, and is also printed in the terminal.
"""

import textwrap
from typing import NamedTuple

import numpy as np
import xarray as xr

from secondguess.core.observations import get_schema
from secondguess.metrics.decomposition import Decomposition
from secondguess.metrics.pooling import is_calibrated, list_failures
from secondguess.metrics.ranking import BEHIND, BEST, list_leaders, recommend_method
from secondguess.metrics.standings import compare_on_metric
from secondguess.report import conclusions
from secondguess.report.formatting import format_list, format_significant
from secondguess.report.results import Case, DatasetResults, Results

DECOMPOSITION_QUESTION = "Noise or model?"
METHOD_QUESTION = "Which method?"
DESIGN_QUESTION = "Repeats or new conditions?"

MIN_REDUCTION_GAP = 0.1  # of the epistemic variance; by this much new conditions must beat repeats
MIN_RELIABLE_COVERAGE = 0.8  # of 90% intervals
LINE_WIDTH = 100


class DatasetSummary(NamedTuple):
    """The summary of one data set."""

    dataset: str
    """The name of the data set."""
    size_description: str
    notices: list[str]
    answers: dict[str, dict[str, str]]
    """By target name, and then by question."""

    def format_text(self) -> str:
        """Return the summary as plain text, wrapped for a terminal."""
        lines = [self.size_description, *self.notices]
        for target, answers in self.answers.items():
            lines += ["", target]
            lines += [f"  {question} {answer}" for question, answer in answers.items()]
        return "\n".join(
            textwrap.fill(line, LINE_WIDTH, subsequent_indent="    ") for line in lines
        )


def build_summaries(results: Results) -> list[DatasetSummary]:
    """Return a summary of each user's data set in `results`. Built-in data sets have none."""
    return [
        _summarise_dataset(results, dataset)
        for dataset in results.datasets
        if dataset.forecast is not None
    ]


def _summarise_dataset(results: Results, dataset: DatasetResults) -> DatasetSummary:
    answers_by_target, notices = {}, dataset.observations.attrs.get("notices", [])
    # A random split describes interpolation, the usual use, so it precedes held-out regions.
    cases = sorted(
        results.list_cases(dataset), key=lambda case: case.split in dataset.region_splits
    )
    for target in dataset.targets:
        main_case, *other_cases = (case for case in cases if case.target == target)
        answers = _answer_questions(main_case, other_cases)
        if (dependence := main_case.dependence_notice) and not main_case.has_shared_offset:
            answer = answers.get(DECOMPOSITION_QUESTION, "")
            answers[DECOMPOSITION_QUESTION] = f"{dependence} {answer}".strip()
            notices = [notice for notice in notices if notice != dependence]
        answers_by_target[target.name] = answers
    return DatasetSummary(dataset.name, _describe_size(dataset), notices, answers_by_target)


def _describe_size(dataset: DatasetResults) -> str:
    counts = np.bincount(dataset.observations["condition_of"])
    size = f"{dataset.label}: {counts.sum():,} measurements of {len(counts):,} conditions"
    if counts.max() == 1:
        return f"{size}, and no repeats."
    repeat_counts = counts[counts > 1]
    bounds = np.unique([repeat_counts.min(), repeat_counts.max()])
    count_range = " to ".join(f"{count:,}" for count in bounds)
    if len(repeat_counts) == len(counts):
        return f"{size}, with {count_range} repeats each."
    return f"{size}, of which {len(repeat_counts):,} have {count_range} repeats."


def _answer_questions(case: Case, other_cases: list[Case]) -> dict[str, str]:
    """Return the answers by question, from `case`; `other_cases` are the target's other splits."""
    if not case.rankable_methods:
        return {
            METHOD_QUESTION: "None can be ranked, because each predicts only quantiles. Compare "
            "their `interval_score_90` in metrics.csv, or add a method that predicts variances."
        }
    if (method := recommend_method(case.metrics)) is None:
        reason = "finished with every seed"
        if len(case.rankable_methods) < len(case.dataset.methods):
            reason = "that the ranking score applies to has finished"
        return {METHOD_QUESTION: f"No method {reason}; the verdicts below say why."}
    y, runs = case.measurements, case.get_runs(method)
    if not np.ptp(y.values):
        return {DECOMPOSITION_QUESTION: "Neither: it never varies."}
    if decomposition := case.decomposition:
        decomposition_answer = _describe_decomposition(case, decomposition)
        design_answer = _recommend_design(case, decomposition)
    elif case.has_shared_offset:
        decomposition_answer = (
            "No epistemic fraction can be given: the repeats share an offset, so they are not "
            "independent. Predictions are closer to the mean of the repeats than independent noise "
            "allows, as when each repeat is one specimen's or one day's whole curve. The error on "
            "a new specimen is then larger than the scores show."
        )
        design_answer = (
            "Repeats on new specimens or on new days. To test on unseen ones, name the column "
            "that identifies them as `--group`."
        )
    elif y.has_enough_repeats and not runs["rmse"].values.any():
        return {DECOMPOSITION_QUESTION: "There is no error to decompose."}
    else:
        decomposition_answer = (
            f"A new measurement differs from the prediction by about {_format_rmse(runs, case)}. "
            f"There are too few repeats, so {conclusions.NO_DECOMPOSITION}."
        )
        design_answer = (
            "Repeats. Measure ten or so of the conditions again, to show how large the noise is."
        )
    answers = {
        DECOMPOSITION_QUESTION: decomposition_answer,
        METHOD_QUESTION: _describe_method(case, method) + _describe_unranked_winner(case, method),
        DESIGN_QUESTION: design_answer,
    }
    for other_case in other_cases:
        question = f"And in the split “{other_case.split}”?"
        answers[question] = _describe_other_split(other_case, method)
    return answers


def _describe_decomposition(case: Case, decomposition: Decomposition) -> str:
    aleatoric_sd = _format_deviation(decomposition.aleatoric**0.5, case)
    interval = conclusions.format_fraction_interval(decomposition)
    if decomposition.is_resolved:
        epistemic_sd = _format_deviation(decomposition.epistemic**0.5, case)
        epistemic_fraction, aleatoric_fraction = conclusions.format_fractions(decomposition)
        return (
            f"{_name_dominant_source(decomposition)}: {aleatoric_fraction} of the squared error is "
            f"aleatoric (measurement noise, {aleatoric_sd}), and {epistemic_fraction} is epistemic "
            f"(model error, {epistemic_sd}). The epistemic fraction could be from {interval}."
        )
    if decomposition.is_mostly_aleatoric:
        return (
            f"Mostly noise: {aleatoric_sd} between repeats. The epistemic variance (model error) "
            "is too small to measure beside it, and is at most "
            f"{conclusions.format_upper_bound(decomposition)} of the squared error."
        )
    return (
        f"Undecided: the noise is {aleatoric_sd} between repeats, but these data cannot "
        "distinguish the epistemic variance (model error) from zero. The epistemic fraction could "
        f"be from {interval}."
    )


def _name_dominant_source(decomposition: Decomposition) -> str:
    if decomposition.is_mostly_epistemic:
        return "Mostly the model"
    if decomposition.is_mostly_aleatoric:
        return "Mostly noise"
    return "Both" if decomposition.low > 0 else "Undecided"


def _describe_method(case: Case, method: str) -> str:
    runs = case.get_runs(method)
    if len(case.dataset.methods) == 1:
        standing = "is the only one tried"
    elif len(case.rankable_methods) == 1:
        standing = "is the only one that can be ranked"
    elif tied_methods := [leader for leader in list_leaders(case.metrics) if leader != method]:
        standing = f"is tied for best with {format_list(tied_methods)}"
    else:
        standing = "scores best"
    performance = f"{standing} on held-out conditions, where {_describe_coverage(runs)}"
    if case.decomposition is None:
        return f"{method} {performance}."
    if not is_calibrated(runs):
        caveat = conclusions.format_verdict(runs)
    elif case.dependence_notice:
        caveat = "the repeats are not independent"
    else:
        return (
            f"Trust {method}. It {performance}. Its aleatoric and epistemic variances are "
            "calibrated."
        )
    return (
        f"Use {method}, with care. It {performance}. But its variances are not shown to be "
        f"calibrated: {caveat}."
    )


def _describe_unranked_winner(case: Case, method: str) -> str:
    """Return a further sentence if an unranked method's intervals beat those of `method`."""
    standings = compare_on_metric(case.metrics, "interval_score_90")["standing"]
    winners = [
        name for name in standings.index[standings == BEST] if name not in case.rankable_methods
    ]
    if not winners or standings[method] != BEHIND:
        return ""
    return (
        f" For single measurements, {winners[0]} has better 90% intervals, but it does not "
        "separate the two variances."
    )


def _recommend_design(case: Case, decomposition: Decomposition) -> str:
    """Return what to measure next. A forecast is quoted only if the interval excludes zero."""
    if decomposition.low > 0:
        return _describe_forecast(case)
    if decomposition.is_mostly_aleatoric:
        return (
            "Neither is shown to help, since the epistemic variance may be zero already. To "
            "predict single measurements better, reduce the noise."
        )
    return "Both: new conditions, each with repeats, until the epistemic fraction is clear."


def _describe_forecast(case: Case) -> str:
    if get_schema(case.dataset.observations).input_shape:
        return "New conditions, or a better network. There is no forecast for an array input."
    assert case.dataset.forecast is not None
    forecast = case.dataset.forecast.sel(target=case.target.name)
    reduction_by_repeats, reduction_by_conditions, irreducible_fraction = (
        forecast[name].item() for name in ("by_repeats", "by_conditions", "rough")
    )
    if np.isnan(irreducible_fraction):
        return "New conditions: there are too few to forecast from."
    reductions = (
        f"Twice the measurements would remove about {reduction_by_conditions:.0%} of the epistemic "
        f"variance as new conditions, and {reduction_by_repeats:.0%} as repeats, by a Gaussian "
        "process's forecast."
    )
    if irreducible_fraction > 0.5:
        return (
            "Repeats will not help, and new conditions may help little: about "
            f"{irreducible_fraction:.0%} of the model's error is no smooth function of the inputs. "
            f"Look for an input that is missing, or for detail between the conditions. {reductions}"
        )
    if reduction_by_conditions - reduction_by_repeats > MIN_REDUCTION_GAP:
        return f"New conditions would help more. {reductions}"
    return f"Repeats would help about as much, so take them if they are cheaper. {reductions}"


def _describe_other_split(case: Case, method: str) -> str:
    runs = case.get_runs(method)
    if list_failures(runs):
        return f"{method} did not finish there."
    is_unreliable = runs["coverage_90"].mean() < MIN_RELIABLE_COVERAGE
    warning = ", so do not rely on them there" if is_unreliable else ""
    leaders = list_leaders(case.metrics)
    return (
        f"With {case.split_description}, the residuals of {method} are about "
        f"{_format_rmse(runs, case)}, and {_describe_coverage(runs)}{warning}. "
        f"{'Tied for best' if len(leaders) > 1 else 'Best'} there: {format_list(leaders)}."
    )


def _describe_coverage(runs: xr.Dataset) -> str:
    return f"its 90% intervals hold {runs['coverage_90'].values.mean():.0%} of the measurements"


def _format_rmse(runs: xr.Dataset, case: Case) -> str:
    return _format_deviation(runs["rmse"].values.mean(), case)


def _format_deviation(deviation: float, case: Case) -> str:
    """Return "±`deviation`" in the unit of the target of `case`."""
    return f"±{format_significant(deviation, 2)}\N{NO-BREAK SPACE}{case.target.unit}".strip()
