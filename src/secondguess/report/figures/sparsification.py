"""Sparsification curves: whether the largest predicted variances have the largest residuals."""

from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

BY_DATASET = True
CAPTION = (
    "Held-out measurements are removed in order of decreasing predicted variance; lines are means "
    "over seeds. Lower is better. Dotted lines remove the largest residuals first, which no method "
    "can match, because part of every residual is random."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results`, with a panel for each case."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        figure, panels = plotting.create_case_grid("sparsification", results, dataset)
        for case, ax in panels:
            means = case.metrics[["rmse_left", "least_rmse_left"]].mean("seed", skipna=False)
            for method in dataset.methods:
                curves, colour = means.sel(method_name=method), styles[method].colour
                x = curves["removed"]
                ax.plot(x, curves["rmse_left"], color=colour, linewidth=1.2)
                ax.plot(x, curves["least_rmse_left"], ":", color=colour, linewidth=0.7)
            ax.axhline(1, **plotting.REFERENCE_LINE)
            ax.set(xlabel="Fraction of measurements removed", ylabel="Remaining ÷ overall RMSE")
            ax.set(xlim=(0, 0.95), ylim=(0, None))
        yield CaptionedFigure(figure, CAPTION, dataset.name)
