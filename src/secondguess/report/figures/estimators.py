"""The error of each covariance estimator against its cost."""

from collections.abc import Iterator

import seaborn as sns
from matplotlib.lines import Line2D

from secondguess.core.stores import convert_to_dataframe
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
# estimator: (label, colour, marker). All three belong to `pair`, so they are shades of its colour.
ESTIMATOR_STYLES = {
    "quadrature": ("centred, quadrature", "#003a5c", "o"),
    "sampling": ("centred, sampling", "#0072b2", "s"),
    "printed": ("as printed (Eq. 9)", "#7fbde0", "^"),
}
COST_LABELS = {"passes": "Second passes per row", "microseconds": "Time per row (µs)"}
CAPTION = (
    "The error of each estimate over the training range, against quadrature with {node_count} "
    "nodes on the same network. Points are seeds, and lines their medians. Eq. 9 levels off "
    "because it assumes that both passes have the same mean, and is biased by μ times any "
    "difference. Times are those of the machine that ran this study."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `estimators` in `results`."""
    errors = results.get_experiment_result("estimators", "errors")
    table = convert_to_dataframe(errors)
    title = f"{results.get_dataset('toy').label}: integrating the covariance"
    figure, (axes,) = plotting.create_figure(title, 1, 2, sharey=True)
    legend_entries = {}
    for estimator, (label, colour, marker) in ESTIMATOR_STYLES.items():
        runs = table[table["estimator"] == estimator]
        by_pass_count = runs.groupby("passes", as_index=False)
        medians = by_pass_count[["microseconds", "error"]].median(skipna=False)
        for ax, cost in zip(axes, COST_LABELS, strict=True):
            sns.scatterplot(runs, x=cost, y="error", color=colour, marker=marker, s=14, ax=ax)
            ax.plot(medians[cost], medians["error"], color=colour)
        legend_entries[label] = Line2D([], [], color=colour, marker=marker)
    for ax, label in zip(axes, COST_LABELS.values(), strict=True):
        ax.axhline(table["signal"].mean(skipna=False), **plotting.TRUTH_LINE)
        ax.set(xscale="log", yscale="log", xlabel=label, ylabel="RMS error of cov")
        plotting.format_log_ticks(ax.xaxis)
        plotting.format_log_ticks(ax.yaxis)
    legend_entries["RMS of cov itself"] = Line2D([], [], **plotting.TRUTH_LINE)
    plotting.add_legend(figure, legend_entries)
    yield CaptionedFigure(figure, CAPTION.format(node_count=errors.attrs["reference"]))
