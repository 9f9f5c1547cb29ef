"""The wording of the conclusions that the summary and the tables both state."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from secondguess.metrics import pooling, ranking
from secondguess.metrics.decomposition import Decomposition
from secondguess.metrics.run import Detail
from secondguess.report.formatting import format_significant
from secondguess.report.results import Case

MAX_DISPLAYED_RATIO = 1000
DETAIL_TERMS = {Detail.QUANTILES: "quantiles", Detail.TOTAL_VARIANCE: "a total variance"}
NO_DECOMPOSITION = (
    "aleatoric variance (measurement noise) cannot be separated from epistemic variance "
    "(model error)"
)


class VerdictTerms(NamedTuple):
    """The terms in which a verdict on calibration is stated."""

    calibrated: str
    epistemic: str
    aleatoric: str


DISPLAY_TERMS = VerdictTerms("calibrated", "epistemic variance", "aleatoric variance")
CSV_TERMS = VerdictTerms("believable", "model error", "noise")  # part of the format of cases.csv


def format_verdict(runs: xr.Dataset, terms: VerdictTerms = DISPLAY_TERMS) -> str:
    """Return, in `terms`, that one method's `runs` on a case are calibrated, or why not."""
    if failures := pooling.list_failures(runs):
        return f"{failures[0]} ({len(failures)} of {runs.sizes['seed']} seeds)"
    if (detail := runs["detail"].item()) < Detail.SPLIT_VARIANCE:
        return f"{ranking.NOT_APPLICABLE}: predicts only {DETAIL_TERMS[detail]}"
    ratios = pooling.compute_variance_ratios(runs)
    clauses = [
        f"{term} {_describe_miscalibration(ratio)}"
        for term, ratio in zip((terms.epistemic, terms.aleatoric), ratios, strict=True)
        if not pooling.is_within_tolerance(ratio)
    ]
    return "; ".join(clauses) or terms.calibrated


def format_gap(standing: str, difference: float, low: float, high: float) -> str:
    """Return one method's values from `ranking.compare_with_best` as a table cell."""
    if np.isnan(difference):
        return standing or format_significant(difference)
    text = "{} ({} to {})".format(*(format_significant(x, 2) for x in (difference, low, high)))
    return f"tied: {text}" if standing == ranking.TIED else text


def format_case_note(case: Case) -> str:
    """Return the epistemic fraction of `case` and its caveats, for a table's heading; or ""."""
    clauses = ["repeats not independent"] if case.dependence_notice else []
    if case.has_shared_offset:
        clauses.append("no epistemic fraction, because the repeats share an offset")
    elif decomposition := case.decomposition:
        if decomposition.is_resolved:
            fraction, _ = format_fractions(decomposition)
            estimate = f"{fraction} ({format_fraction_interval(decomposition)})"
        else:
            estimate = f"at most {format_upper_bound(decomposition)}"
        clauses.append(f"epistemic fraction {estimate} with {decomposition.method}")
    return "; ".join(clauses)


def format_fractions(decomposition: Decomposition) -> tuple[str, str]:
    """Return the epistemic and aleatoric percentages of `decomposition`, which sum to 100."""
    percentage = round(100 * decomposition.fraction)
    return _format_percentage(percentage), _format_percentage(100 - percentage)


def format_fraction_interval(decomposition: Decomposition) -> str:
    """Return the confidence interval of `decomposition` in percent, rounded outwards."""
    return f"{math.floor(100 * decomposition.low)}% to {format_upper_bound(decomposition)}"


def format_upper_bound(decomposition: Decomposition) -> str:
    """Return the upper confidence bound of `decomposition` in percent, rounded up."""
    return f"{math.ceil(100 * decomposition.high)}%"


def _format_percentage(percentage: int) -> str:
    return {0: "under 1%", 100: "over 99%"}.get(percentage, f"{percentage}%")


def _describe_miscalibration(ratio: float) -> str:
    if np.isnan(ratio):
        return "unresolved"
    direction = "too small" if ratio < 1 else "too large"
    if not 1 / MAX_DISPLAYED_RATIO <= ratio <= MAX_DISPLAYED_RATIO:
        return f"far {direction}"
    return f"{format_significant(max(ratio, 1 / ratio), 2)}× {direction}"
