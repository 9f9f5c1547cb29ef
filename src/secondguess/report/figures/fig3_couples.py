"""The paper's Figure 3: the toy data set, trained on triplets and on couples."""

from collections.abc import Iterator

import numpy as np
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
PANEL_TITLES = {
    "pair_printed": "Triplets (x, y₁, y₂), by Eq. 9",
    "pair": "Triplets, centred",
    "pair_couples": "Couples (x, y, y), centred",
}
CAPTION = (
    "Top: the first seed's mean ± 2σ. Bottom: |cov| in colour and the first pass's variance in "
    "grey, with one line for each seed. The shaded regions have no training data."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `toy` in `results`."""
    variants = results.get_experiment_result("toy", "variants")
    styles = plotting.assign_method_styles(results.methods)
    x, methods = variants["along"], list(PANEL_TITLES)
    title = f"Figure 3. {results.get_dataset('toy').label}: triplets and couples"
    figure, axes = plotting.create_figure(
        title, 2, len(methods), row_height=2.2, sharex=True, sharey="row"
    )
    for method, (fit_ax, variance_ax) in zip(methods, axes.T, strict=True):
        profiles = variants.sel(method_name=method)
        first_seed = profiles.isel(seed=0)
        half_width = 2 * np.sqrt(first_seed["variance"])
        plotting.scatter_measurements(fit_ax, variants)
        plotting.plot_band(fit_ax, x, first_seed["mean"], half_width, styles[method].colour)
        fit_ax.plot(x, variants["true_mean"], **plotting.TRUTH_LINE)
        fit_ax.set(title=PANEL_TITLES[method], ylabel="y")

        variance_ax.plot(x, profiles["variance"].T, color=plotting.GREY, linewidth=0.7)
        plotting.plot_seed_lines(variance_ax, profiles["epistemic"], styles)
        variance_ax.set(xlabel="x", ylabel="Variance of y", yscale="log", ylim=(1e-3, None))
        plotting.format_log_ticks(variance_ax.yaxis)
    for ax in axes.flat:
        plotting.shade_extrapolation(ax, plotting.TOY_TRAINING_RANGE)
    extra_entries = {
        "variance": Line2D([], [], color=plotting.GREY),
        "true mean": Line2D([], [], **plotting.TRUTH_LINE),
    }
    plotting.add_method_legend(figure, styles, methods, extra_entries)
    yield CaptionedFigure(figure, CAPTION)
