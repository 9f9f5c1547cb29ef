"""The paper's Figure 4: the toy data set at three noise levels."""

from collections.abc import Iterator

import numpy as np
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
# axis label: (variable, methods)
ROWS = {
    "Aleatoric": ("aleatoric", ["ensemble", "dropout", "pair"]),
    "Epistemic: |cov|": ("epistemic", ["pair_printed", "pair"]),
    "Epistemic: baselines": ("epistemic", ["ensemble", "dropout"]),
}
CAPTION = (
    "The measurement noise has standard deviation γ exp(−x²/2). All rows are predicted variances "
    "of y, with one line for each seed. The shaded regions have no training data."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `toy` in `results`."""
    profiles = results.get_experiment_result("toy", "by_noise")
    styles = plotting.assign_method_styles(results.methods)
    x = profiles["along"]
    title = f"Figure 4. {results.get_dataset('toy').label}: increasing noise"
    figure, axes = plotting.create_figure(
        title, len(ROWS), profiles.sizes["gamma"], row_height=1.8, sharex=True, sharey=True
    )
    for gamma, column in zip(profiles["gamma"].values, axes.T, strict=True):
        for ax, (label, (variable, methods)) in zip(column, ROWS.items(), strict=True):
            variances = profiles[variable].sel(gamma=gamma, method_name=methods)
            plotting.plot_seed_lines(ax, variances, styles)
            plotting.shade_extrapolation(ax, plotting.TOY_TRAINING_RANGE)
            ax.set(xlabel="x", ylabel=label)
        column[0].plot(x, gamma**2 * np.exp(-(x**2)), **plotting.TRUTH_LINE)
        column[0].set_title(f"γ = {gamma:g}")
    max_variance = profiles[["aleatoric", "epistemic"]].fillna(1).to_dataarray().max()
    axes[0, 0].set(yscale="log", ylim=(1e-4, 2 * max_variance))
    plotting.format_log_ticks(axes[0, 0].yaxis)
    truth_entry = {"true aleatoric": Line2D([], [], **plotting.TRUTH_LINE)}
    plotting.add_method_legend(figure, styles, list(profiles.indexes["method_name"]), truth_entry)
    yield CaptionedFigure(figure, CAPTION)
