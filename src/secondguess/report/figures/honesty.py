"""Calibration of the epistemic variance, for every method on every case with a known truth."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import seaborn as sns

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_significant
from secondguess.report.results import Results
from secondguess.report.tables import build_truth_table

# column: (title, transform to the colour scale from −1, red, to 1, blue)
PANELS: dict[str, tuple[str, Callable[[pd.DataFrame], pd.DataFrame]]] = {
    "true_ratio": ("Predicted ÷ true squared error", np.log10),
    "true_coverage_90": (
        "True means inside the 90% interval",
        lambda coverage: (coverage - 0.9) / 0.6,
    ),
    "relative_error": (
        "True squared error ÷ the lowest",
        lambda ratio: -np.log(ratio) / np.log(20),
    ),
}
CAPTION = (
    "Pooled over {seed_count} seeds. White is calibrated, or in the last panel the most accurate. "
    "Red is overconfident, or less accurate; blue is underconfident. An empty cell failed, was "
    "skipped, or has no epistemic variance."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure of heat maps, if any case of `results` has a known true mean."""
    table = build_truth_table(results)
    if table.empty:
        return
    cases, methods = table["case"].unique(), table["method"].unique()
    title = "Calibration of the epistemic variance"
    figure, axes = plotting.create_figure(title, len(PANELS), 1, row_height=0.6 + 0.2 * len(cases))
    figure.set_figwidth(4 + 0.65 * len(methods))
    for ax, (column, (panel_title, transform)) in zip(axes.flat, PANELS.items(), strict=True):
        values = table.pivot(index="case", columns="method", values=column).loc[cases, methods]
        sns.heatmap(
            transform(values.clip(lower=1e-9)),
            annot=values.map(lambda value: format_significant(value, 2)),
            fmt="",
            annot_kws={"size": "small"},
            cmap="RdBu",
            vmin=-1.25,
            vmax=1.25,
            cbar=False,
            linewidths=0.5,
            xticklabels=[re.sub(r"(?<=[ _])", "\n", method) for method in methods],
            yticklabels=True,
            ax=ax,
        )
        ax.set(title=panel_title, xlabel="", ylabel="")
        ax.tick_params(length=0, labelrotation=0)
    yield CaptionedFigure(figure, CAPTION.format(seed_count=results.metrics.sizes["seed"]))
