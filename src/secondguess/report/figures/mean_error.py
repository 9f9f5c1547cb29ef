"""Covariance calibration: the predicted error of the mean against the observed error."""

from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

BY_DATASET = True
VARIABLES = ("claimed_error", "observed_error")
LABELS = ("Predicted epistemic σ", "Observed error")
CAPTION = (
    "Covariance calibration. Held-out conditions are sorted into deciles of predicted epistemic "
    "variance; each point is the root mean square over one decile, for one seed. Calibrated "
    "predictions lie on the diagonal, and overconfident ones above it."
)
KNOWN_TRUTH_NOTE = "The observed error is measured from the simulation's true mean."
UNKNOWN_TRUTH_NOTE = (
    "The observed error is estimated from the repeats by subtracting the aleatoric variance; a "
    "decile whose estimate is not positive is drawn on the bottom edge."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results`, with a panel for each case."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        figure, panels = plotting.create_case_grid("error of the mean", results, dataset)
        for case, ax in panels:
            plotting.plot_predicted_against_observed(ax, case, styles, VARIABLES, LABELS)
        note = KNOWN_TRUTH_NOTE if "true_mean" in dataset.observations else UNKNOWN_TRUTH_NOTE
        yield CaptionedFigure(figure, f"{CAPTION} {note}", dataset.name)
