"""Variance calibration: whether the total variance matches the squared residual in each bin."""

from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

BY_DATASET = True
VARIABLES = ("claimed_total", "observed_total")
LABELS = ("Predicted total σ", "RMSE")
CAPTION = (
    "Held-out measurements are sorted into deciles of predicted total variance; each point is one "
    "decile for one seed. Calibrated predictions lie on the diagonal. ENCE is their mean relative "
    "distance from it."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results`, with a panel for each case."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        figure, panels = plotting.create_case_grid("variance calibration", results, dataset)
        for case, ax in panels:
            plotting.plot_predicted_against_observed(ax, case, styles, VARIABLES, LABELS)
        yield CaptionedFigure(figure, CAPTION, dataset.name)
