"""Strong variance calibration: whether the mean and the variance are both correct in each cell."""

from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

BY_DATASET = True
CAPTION = (
    "Held-out measurements are sorted into quartiles of predicted mean, and each of those into "
    "quartiles of predicted variance; each point is one such cell for one seed. Calibrated cells "
    "lie where the lines cross. A model that absorbs a bias into its variance lies to one side."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results`, with a panel for each case."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        figure, panels = plotting.create_case_grid("strong calibration", results, dataset)
        for case, ax in panels:
            ax.axvline(0, **plotting.REFERENCE_LINE)
            ax.axhline(1, **plotting.REFERENCE_LINE)
            plotting.scatter_methods(ax, case.metrics, styles, "cell_bias", "cell_spread")
            ax.set(xlabel="Mean residual ÷ predicted σ", ylabel="RMSE ÷ predicted σ")
        yield CaptionedFigure(figure, CAPTION, dataset.name)
