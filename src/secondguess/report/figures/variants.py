"""Every method on the toy data set: its epistemic variance against its true squared error."""

import math
from collections.abc import Iterator

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
COLUMN_COUNT = 5
SMOOTHING_WINDOW = 21  # points, which span one unit of x
CAPTION = (
    "Coloured: the predicted epistemic variance, with one line for each seed. Dashed: the true "
    "squared error of the mean, averaged over seeds and smoothed over one unit of x. The three "
    "encodings of “no first measurement” are pair (a constant), pair_dropped and pair_flag; "
    "pair_slow has a lower learning rate."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `toy` in `results`."""
    variants = results.get_experiment_result("toy", "variants")
    styles = plotting.assign_method_styles(results.methods)
    methods = list(variants.indexes["method_name"])
    title = f"{results.get_dataset('toy').label}: the epistemic variance of every variant"
    row_count = math.ceil(len(methods) / COLUMN_COUNT)
    figure, axes = plotting.create_figure(
        title, row_count, COLUMN_COUNT, row_height=2.0, sharex=True, sharey=True
    )
    figure.set_figwidth(3.3 * plotting.PANEL_WIDTH)
    for method, ax in zip(methods, axes.flat, strict=False):
        profiles = variants.sel(method_name=method)
        squared_error = ((profiles["mean"] - profiles["true_mean"]) ** 2).mean("seed", skipna=False)
        smoothed_error = squared_error.rolling(condition=SMOOTHING_WINDOW, center=True).mean()
        plotting.plot_seed_lines(ax, profiles["epistemic"], styles)
        ax.plot(profiles["along"], smoothed_error, **plotting.TRUTH_LINE)
        ax.set(title=method, xlabel="x", ylabel="Squared error", yscale="log", ylim=(1e-5, 1e3))
        plotting.format_log_ticks(ax.yaxis)
        plotting.shade_extrapolation(ax, plotting.TOY_TRAINING_RANGE)
    for unused_ax in axes.flat[len(methods) :]:
        unused_ax.set_visible(False)
    yield CaptionedFigure(figure, CAPTION)
