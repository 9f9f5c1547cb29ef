"""The effect of a hidden part of a system's state on each variance, against the exact values."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

# predicted variable: (axis label, exact variable)
ROWS = {
    "binned_epistemic": ("Epistemic σ", "binned_least_error"),
    "binned_aleatoric": ("Aleatoric σ", "binned_true_noise"),
}
CAPTION = (
    "The first seed's predictions at held-out conditions, as root mean squares in bins of the "
    "swept input. The exact epistemic σ is the spread that the hidden state causes, by quadrature. "
    "It is a lower bound for any model; scarce data add to it."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, with a column for each data set of `results` that has a hidden state."""
    datasets = [
        dataset
        for dataset in results.displayed_datasets
        if "least_error" in dataset.observations and dataset.sweeps
    ]
    if not datasets:
        return
    styles = plotting.assign_method_styles(results.methods)
    title = "A hidden state is epistemic, unless each repeat resamples it"
    figure, axes = plotting.create_figure(
        title, len(ROWS), len(datasets), row_height=2.3, sharex=True, sharey=True
    )
    for dataset, column in zip(datasets, axes.T, strict=True):
        sweep = next(iter(dataset.sweeps.values())).sel(target=dataset.targets[0].name)
        for ax, (predicted, (label, exact)) in zip(column, ROWS.items(), strict=True):
            _plot_sds(ax, sweep[predicted], sweep[exact], styles)
            ax.set(ylabel=label if dataset is datasets[0] else "")
        column[0].set_title(dataset.label)
        column[-1].set_xlabel(sweep.attrs["along"])
    axes[0, 0].set_ylim(bottom=0)
    truth_entry = {"exact": Line2D([], [], **plotting.TRUTH_LINE)}
    plotting.add_method_legend(figure, styles, results.methods, truth_entry)
    yield CaptionedFigure(figure, CAPTION)


def _plot_sds(
    ax: Axes, predicted: xr.DataArray, exact: xr.DataArray, styles: plotting.MethodStyles
) -> None:
    """Plot the square roots of the variances `predicted` (method, bin) and `exact` (bin)."""
    for method, variances in predicted.transpose("bin", ...).to_pandas().items():
        colour, marker = styles[method]
        ax.plot(variances**0.5, color=colour, marker=marker, markersize=3, linewidth=1)
    ax.plot(exact["bin"], exact**0.5, zorder=3, **plotting.TRUTH_LINE)
