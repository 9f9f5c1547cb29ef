"""Whether repeats are independent, as separating aleatoric from epistemic variance assumes."""

import math
from collections.abc import Iterator

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from secondguess.core.arrays import Floats
from secondguess.core.observations import get_repeats
from secondguess.core.schema import Column
from secondguess.metrics import dependence
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_significant
from secondguess.report.results import DatasetResults, Results

BY_DATASET = True
MAX_POINTS = 2000
CAPTION = (
    "Δ is a condition's second measurement minus its first. Independent repeats scatter around "
    "zero with no pattern."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results` that has enough repeats to test."""
    for dataset in results.displayed_datasets:
        if not (by_target := _collect_differences(dataset)):
            continue
        title = f"{dataset.label}: are the repeats independent?"
        figure, rows = plotting.create_figure(
            title, len(by_target), 2, row_height=2.3, width_ratios=[2, 1]
        )
        sentences = [CAPTION]
        for (target, differences), (order_ax, lag_ax) in zip(by_target.items(), rows, strict=True):
            _plot_differences(order_ax, lag_ax, differences, f"Δ {target.label}")
            sentences.append(describe_differences(target.name, differences))
        yield CaptionedFigure(figure, " ".join(sentences), dataset.name)


def describe_differences(target: str, differences: Floats) -> str:
    """Return a sentence on whether the repeats of `target` are independent.

    `differences` holds each repeated condition's second measurement minus its first.
    """
    summary = dependence.summarise_differences(differences)
    conclusion = "neither is both significant and large enough to matter"
    if summary.violations:
        conclusion = f"{' and '.join(summary.violations)}, so the repeats are not independent"
    return (
        f"For {target}, Δ averages {format_significant(summary.mean, 2)} (standard error "
        f"{format_significant(summary.standard_error, 2)}) and its correlation with the next "
        f"condition's Δ is {format_significant(summary.lag_correlation, 2)}: {conclusion}."
    )


def _collect_differences(dataset: DatasetResults) -> dict[Column, Floats]:
    """Return the differences between repeats, for each target that has enough of them to test."""
    by_target = {}
    for target in dataset.targets:
        repeats, _ = get_repeats(dataset.observations, target.name)
        if dependence.is_testable(differences := dependence.compute_differences(repeats)):
            by_target[target] = differences
    return by_target


def _plot_differences(order_ax: Axes, lag_ax: Axes, differences: Floats, label: str) -> None:
    indices = np.arange(0, len(differences), math.ceil(len(differences) / MAX_POINTS))
    options = {"color": plotting.BLACK, "s": 7, "linewidth": 0}
    order_ax.axhline(0, color=plotting.GREY, linewidth=0.8)
    sns.scatterplot(x=indices + 1, y=differences[indices], ax=order_ax, **options)
    order_ax.set(xlabel="Condition, in the table's order", ylabel=label)
    sns.scatterplot(
        x=differences[indices[:-1]], y=differences[indices[:-1] + 1], ax=lag_ax, **options
    )
    lag_ax.set(xlabel=label, ylabel="The next condition's Δ")
