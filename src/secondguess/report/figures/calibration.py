"""Quantile calibration: whether the whole predictive distribution is correct."""

from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

BY_DATASET = True
CAPTION = (
    "The fraction of held-out measurements below each predicted quantile, with one line for each "
    "seed. A calibrated method follows the diagonal. A flatter curve means that its intervals are "
    "too narrow, and a steeper one that they are too wide. This tests only the sum of the "
    "aleatoric and epistemic variances."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results`, with a panel for each case."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        figure, panels = plotting.create_case_grid("quantile calibration", results, dataset)
        for case, ax in panels:
            ax.axline((0, 0), slope=1, **plotting.REFERENCE_LINE)
            plotting.plot_seed_lines(ax, case.metrics["share_below"], styles, x="level")
            ax.set(xlim=(0, 1), ylim=(-0.01, 1.01))
            ax.set(xlabel="Predicted quantile", ylabel="Observed fraction below")
        yield CaptionedFigure(figure, CAPTION, dataset.name)
