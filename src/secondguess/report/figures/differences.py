"""Each method's score difference from the best method, with the interval that decides ties."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes

from secondguess.metrics import ranking
from secondguess.metrics.comparison import DIFFERENCE_VARIABLES
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Case, Results

LINEAR_THRESHOLD = 0.1  # nats; the axis is logarithmic beyond it
MAX_DIFFERENCE = 30  # nats
CAPTION = (
    "The pair NLL, or without repeats the NLL, minus that of each case's best method, with the 95% "
    "interval over seeds and held-out conditions. A filled marker is the best or tied with it. The "
    f"axis is linear up to {LINEAR_THRESHOLD}, logarithmic beyond, and ends at {MAX_DIFFERENCE}."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure with a panel for each case, if `results` has at least two methods."""
    if len(results.methods) < 2:
        return
    styles = plotting.assign_method_styles(results.methods)
    row_height = 0.75 + 0.16 * max(len(case.dataset.methods) for case in results.cases)
    title = "Score differences from the best method"
    figure, axes = plotting.create_wrapped_grid(title, len(results.cases), row_height)
    for case, ax in zip(results.cases, axes, strict=True):
        _plot_intervals(ax, case, styles)
    figure.supxlabel("Score behind the best (nats)", fontsize="medium")
    yield CaptionedFigure(figure, CAPTION)


def _plot_intervals(ax: Axes, case: Case, styles: plotting.MethodStyles) -> None:
    table = ranking.compare_with_best(case.metrics).to_dataframe()
    intervals = table[DIFFERENCE_VARIABLES].clip(-MAX_DIFFERENCE, MAX_DIFFERENCE)
    for row, (method, difference, low, high) in enumerate(intervals.itertuples()):
        colour, marker = styles[method]
        if (standing := table.loc[method, "standing"]) in ("", ranking.NOT_APPLICABLE):
            text = standing or "failed or skipped"
            ax.text(0.02, row, text, color=plotting.GREY, va="center", size="small")
            continue
        face_colour = "white" if standing == ranking.BEHIND else colour
        x = 0 if math.isnan(difference) else difference
        ax.plot([low, high], [row, row], color=colour, linewidth=1.4)
        ax.plot(x, row, marker, color=colour, markerfacecolor=face_colour, markersize=5)
    ax.axvline(0, zorder=0, **plotting.REFERENCE_LINE)
    ax.set_xscale("symlog", linthresh=LINEAR_THRESHOLD, linscale=0.9)
    ax.set(xlim=(-1.2 * LINEAR_THRESHOLD, 1.3 * MAX_DIFFERENCE), ylim=(len(table) - 0.4, -0.6))
    ax.set_xticks([-LINEAR_THRESHOLD, 0, LINEAR_THRESHOLD, 1, 10])
    ax.set_yticks(range(len(table)), table.index)
    ax.set_title(case.label.replace(", ", "\n", 1), size="medium")
    plotting.format_log_ticks(ax.xaxis)
