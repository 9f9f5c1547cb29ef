"""The coverage of each propagation method, and its interval score against its run time."""

from collections.abc import Iterator

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from secondguess.core.stores import convert_to_dataframe
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
NOMINAL_COVERAGE = 0.9
CAPTION = (
    "One point for each codec and rate, averaged over seeds. Top: how often nominal 90% intervals "
    "cover the output on the uncompressed field. “independent” averages activations as "
    "“correlated” does but drops correlations as “tuples” does, so its distance from each shows "
    "which of the two matters. Bottom: the interval score after each method's own scale factor; "
    "lower and further left is better."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of the experiment `compression` in `results`."""
    runs = convert_to_dataframe(results.get_experiment_result("compression", "runs"))
    runs = runs.query("matters and way != 'plain'")
    for dataset, dataset_runs in runs.groupby("dataset", sort=False):
        yield CaptionedFigure(_draw_dataset(dataset, dataset_runs), CAPTION, dataset)


def _draw_dataset(dataset: str, runs: pd.DataFrame) -> Figure:
    methods, by_network = list(runs["way"].unique()), runs.groupby("network", sort=False)
    styles = plotting.assign_method_styles(methods)
    title = f"{dataset}: one pass against sampling"
    figure, axes = plotting.create_figure(
        title, 2, by_network.ngroups, row_height=2.4, sharey="row"
    )
    for (network, network_runs), (coverage_ax, score_ax) in zip(by_network, axes.T, strict=True):
        means = network_runs.groupby(["way", "codec"]).mean(numeric_only=True)
        for method, (colour, marker) in styles.items():
            points = means.loc[method].assign(way=method)
            options = {"color": colour, "marker": marker, "s": 24, "linewidth": 0}
            sns.scatterplot(points, x="coverage", y="way", ax=coverage_ax, **options)
            sns.scatterplot(points, x="microseconds", y="relative_score", ax=score_ax, **options)
        coverage_ax.axvline(NOMINAL_COVERAGE, **plotting.REFERENCE_LINE)
        coverage_ax.set(title=network, xlabel="Coverage, with no scale factor", ylabel="")
        coverage_ax.set(xlim=(0, 1), ylim=(len(methods) - 0.5, -0.5))
        score_ax.axhline(1, **plotting.REFERENCE_LINE)
        score_ax.set(
            xscale="log", xlabel="Time per patch (µs)", ylabel="Interval score ÷ 32 samples'"
        )
        plotting.format_log_ticks(score_ax.xaxis)
    plotting.add_method_legend(figure, styles, methods)
    return figure
