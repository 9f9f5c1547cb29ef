"""Expected scores on the simplex of three outcomes: a proper score is lowest at the truth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
VERTICES = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
TRUTH_MARKER: dict[str, Any] = {
    "marker": "o",
    "markersize": 10,
    "color": plotting.BLACK,
    "fillstyle": "none",
}
MINIMUM_MARKER: dict[str, Any] = {"marker": "X", "markersize": 6, "color": plotting.PALETTE[4]}
CAPTION = (
    "Each point is a report of three probabilities, and a vertex is certain of one outcome. The "
    "colour is the report's expected score when the truth is {truth}, in deciles of all reports; "
    "lighter is better. The scores are computed exactly, and use no data."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `properness` in `results`."""
    surfaces = results.get_experiment_result("properness", "simplex")
    title = "Is the truth the best report?"
    figure, axes = plotting.create_wrapped_grid(title, surfaces.sizes["score"], row_height=2.6)
    points, truth = surfaces["report"].values @ VERTICES, surfaces["truth"].values
    colour_map = sns.light_palette(plotting.PALETTE[0], as_cmap=True)
    for ax, expected_scores in zip(axes, surfaces["expected"], strict=True):
        ranks = expected_scores.to_series().rank(pct=True)
        ax.tricontourf(
            points[:, 0], points[:, 1], ranks, levels=np.linspace(0, 1, 11), cmap=colour_map
        )
        ax.plot(*(truth @ VERTICES), **TRUTH_MARKER)
        ax.plot(*points[expected_scores.values.argmin()], **MINIMUM_MARKER)
        for outcome, vertex in enumerate(VERTICES):
            x, y = vertex + 0.08 * (vertex - VERTICES.mean(axis=0))
            ax.annotate(str(outcome), (x, y), ha="center", va="center")
        ax.set_title(expected_scores["score"].item())
        ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.07, 0.97))
        ax.set_axis_off()
    legend_entries = {
        "the truth": Line2D([], [], linestyle="", **TRUTH_MARKER),
        "the best report": Line2D([], [], linestyle="", **MINIMUM_MARKER),
    }
    plotting.add_legend(figure, legend_entries)
    yield CaptionedFigure(figure, CAPTION.format(truth=tuple(truth.tolist())))
