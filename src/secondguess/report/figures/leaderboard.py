"""The score and the two variance ratios of every method, for every case and seed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from secondguess.core.arrays import Floats
from secondguess.metrics.pooling import CALIBRATION_TOLERANCE
from secondguess.metrics.ranking import compute_score_gaps
from secondguess.report import plotting
from secondguess.report.conclusions import MAX_DISPLAYED_RATIO
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Case, Results

X_LABELS = {
    "behind": "Pair NLL behind the best\n(nats)",
    "epistemic_ratio": "Epistemic variance\n(predicted ÷ observed)",
    "aleatoric_ratio": "Aleatoric variance\n(predicted ÷ observed)",
}
DODGE_FRACTION = 0.6  # of a row's height, over which its methods are spread
CAPTION = (
    "Each point is one seed. Left: the pair NLL minus the best method's for the same seed and "
    "split, on an axis that is linear up to 0.1 and logarithmic beyond. Middle and right: the "
    "predicted variance over the observed one; the grey band is a factor of "
    f"{CALIBRATION_TOLERANCE} around the calibrated value, 1. Values beyond "
    f"{MAX_DISPLAYED_RATIO:,} or {1 / MAX_DISPLAYED_RATIO} are drawn at those limits. An "
    "unresolved ratio or a failed run has no point."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure of the methods that run on every data set of `results`, if any do."""
    if not (methods := results.ranked_methods):
        return
    cases = [case.select_methods(methods) for case in results.cases]
    styles = plotting.assign_method_styles(results.methods)
    row_height = 0.6 + len(cases) * max(0.42, 0.11 * len(methods))
    title = "Score and calibration of each method"
    figure, (axes,) = plotting.create_figure(title, 1, 3, row_height, sharey=True)
    runs = pd.concat(
        [_tabulate_runs(case, row) for row, case in enumerate(cases)], ignore_index=True
    )
    for ax, (column, label) in zip(axes, X_LABELS.items(), strict=True):
        _scale_x_axis(ax, column, runs[column].dropna().to_numpy())
        for method, points in runs.groupby("method_name"):
            colour, marker = styles[method]
            sns.scatterplot(points, x=column, y="row", color=colour, marker=marker, s=20, ax=ax)
        for row in range(1, len(cases)):
            ax.axhline(row - 0.5, color="0.88", linewidth=0.6)
        ax.set(xlabel=label, ylabel="", ylim=(len(cases) - 0.5, -0.5))
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(cases)), [case.label for case in cases])
    plotting.add_method_legend(figure, styles, methods)
    yield CaptionedFigure(figure, CAPTION)


def _tabulate_runs(case: Case, row: int) -> pd.DataFrame:
    """Return the clipped x values of each run of `case`, and y values spread around `row`."""
    method_count = case.metrics.sizes["method_name"]
    centred_indices = np.arange(method_count) - (method_count - 1) / 2
    y = row + centred_indices * DODGE_FRACTION / max(method_count - 1, 1)
    ratios = case.metrics[["epistemic_ratio", "aleatoric_ratio"]]
    ratios = ratios.clip(1 / MAX_DISPLAYED_RATIO, MAX_DISPLAYED_RATIO)
    gaps = compute_score_gaps(case.metrics).clip(max=MAX_DISPLAYED_RATIO)
    gaps = gaps.where(case.metrics["status"] == "ok")
    return ratios.assign(behind=gaps, row=("method_name", y)).to_dataframe().reset_index()


def _scale_x_axis(ax: Axes, column: str, values: Floats) -> None:
    if column == "behind":
        ax.set_xscale("symlog", linthresh=0.1, linscale=0.7)
        ax.set_xlim(-0.015, 1.6 * values.max(initial=0.7))
    else:
        ax.set(xscale="log", xlim=(values.min(initial=0.14) / 1.6, 1.6 * values.max(initial=7)))
        ax.axvspan(
            1 / CALIBRATION_TOLERANCE, CALIBRATION_TOLERANCE, color="0.92", linewidth=0, zorder=0
        )
        ax.axvline(1, color=plotting.GREY, linewidth=0.8, zorder=0)
        ax.locator_params(axis="x", numticks=6)
    plotting.format_log_ticks(ax.xaxis)
