"""The methods' mean ranks over data sets, with bars over those that cannot be told apart."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from secondguess.metrics.rank_tests import SIGNIFICANCE, RankComparison
from secondguess.report import plotting
from secondguess.report.case_groups import CaseGroup, describe_friedman_test, group_cases
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_count, format_list
from secondguess.report.results import Results

# In inches, as are the y coordinates, which increase downwards from the rank axis.
FIGURE_WIDTH, HEADER_HEIGHT, BAR_SPACING, LABEL_SPACING = 7.5, 0.7, 0.1, 0.21
CAPTION = (
    "On each data set the methods are ranked by pair NLL, or without repeats by NLL, averaged over "
    "its seeds, targets and splits, so that it counts once. Rank 1 is best. A black bar joins "
    "methods that cannot be told apart, which does not show that they are equal. Two methods are "
    "told apart if Friedman's test, and Wilcoxon's signed-rank test with Holm's correction, both "
    f"give p < {SIGNIFICANCE}."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, with a diagram for each group of cases that has a comparison."""
    panels = [(group, group.comparison) for group in group_cases(results) if group.comparison]
    if not panels:
        return
    heights = [_compute_label_depths(comparison)[-1] + LABEL_SPACING for _, comparison in panels]
    figure_height = sum(heights) + HEADER_HEIGHT * len(panels) + 0.3
    figure = Figure(figsize=(FIGURE_WIDTH, figure_height), layout="constrained")
    figure.suptitle("Mean rank across data sets")
    axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    styles, sentences = plotting.assign_method_styles(results.methods), [CAPTION]
    for (group, comparison), ax, height in zip(panels, axes.flat, heights, strict=True):
        _plot_diagram(ax, comparison, styles)
        ax.set_ylim(height, 0)
        ax.set_title(f"{group.title} ({describe_friedman_test(comparison)})", pad=22)
        sentences += _describe_missing_methods(group, comparison)
    yield CaptionedFigure(figure, " ".join(sentences))


def _compute_label_depths(comparison: RankComparison) -> list[float]:
    """Return the y coordinate of each row of labels. They lie below the bars, two in a row."""
    first_depth = BAR_SPACING * (len(comparison.list_groups()) + 2)
    row_count = math.ceil(len(comparison.methods) / 2)
    return [first_depth + LABEL_SPACING * row for row in range(row_count)]


def _plot_diagram(ax: Axes, comparison: RankComparison, styles: plotting.MethodStyles) -> None:
    ranks, depths = comparison.mean_ranks, _compute_label_depths(comparison)
    method_count = len(ranks)
    margin = 0.03 * (method_count - 1)
    left, right = 1 - margin, method_count + margin
    for index, (method, rank) in enumerate(ranks.items()):
        colour, marker = styles[str(method)]
        is_left = index < len(depths)
        x, y = (left, depths[index]) if is_left else (right, depths[method_count - 1 - index])
        ax.plot([rank, rank, x], [0, y, y], color=colour, linewidth=1.2, clip_on=False)
        ax.plot(rank, 0, marker, color=colour, markersize=6, clip_on=False, zorder=4)
        ax.annotate(
            f"{method}  {rank:.2f}" if is_left else f"{rank:.2f}  {method}",
            (x, y),
            xytext=(-4 if is_left else 4, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            annotation_clip=False,
        )
    for row, methods in enumerate(comparison.list_groups(), start=1):
        ends = ranks[methods[0]] - margin / 3, ranks[methods[-1]] + margin / 3
        ax.plot(ends, [BAR_SPACING * (row + 0.3)] * 2, color=plotting.BLACK, linewidth=3, zorder=3)
    ax.set(xlim=(left, right), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.xaxis.tick_top()
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, method_count))


def _describe_missing_methods(group: CaseGroup, comparison: RankComparison) -> list[str]:
    clauses = [
        f"{method} failed or was skipped on {format_count(count, 'data set')}, and ranks last there"
        for method, count in comparison.unfinished_counts.items()
        if count
    ]
    if group.omitted_methods:
        clauses.append(
            f"omitted, as not scored on all data sets: {format_list(group.omitted_methods)}"
        )
    return [f"{group.title}: {'; '.join(clauses)}."] if clauses else []
