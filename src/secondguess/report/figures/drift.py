"""Drift along the run order, and offsets between batches."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

MAX_POINTS = 2000
CAPTION = (
    "Δ is a measurement minus the mean of its condition. Independent repeats scatter around zero "
    "with no pattern."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results` that has repeats and an order or batches."""
    for dataset in results.displayed_datasets:
        observations = dataset.observations
        variables = [name for name in ("order", "batch") if name in observations]
        if not variables or observations.sizes["measurement"] == observations.sizes["condition"]:
            continue
        title = f"{dataset.label}: drift and offsets between repeats"
        figure, rows = plotting.create_figure(
            title, len(dataset.targets), len(variables), sharey="row"
        )
        figure.set_figwidth(4.6 * len(variables))
        for target, axes in zip(dataset.targets, rows, strict=True):
            deviations = _subsample_points(_compute_deviations(observations, target.name))
            for variable, ax in zip(variables, axes, strict=True):
                if len(deviations):
                    _plot_deviations(ax, deviations, variable)
                ax.set(xlabel=observations[variable].attrs["label"], ylabel=f"Δ {target.label}")
        caption = " ".join([CAPTION, *observations.attrs["drift"]])
        yield CaptionedFigure(figure, caption, dataset.name)


def _compute_deviations(observations: xr.Dataset, target: str) -> pd.DataFrame:
    """Return the repeated measurements of `target`, with their `deviation` from their mean."""
    variables = [name for name in ("y", "condition_of", "order", "batch") if name in observations]
    table = observations[variables].sel(target=target, drop=True).to_dataframe().dropna()
    by_condition = table.groupby("condition_of")["y"]
    table = table.assign(deviation=table["y"] - by_condition.transform("mean"))
    table = table[by_condition.transform("size") > 1]
    if "batch" in table:
        table["batch"] = np.take(observations["batch"].attrs["names"], table["batch"])
    return table


def _subsample_points(table: pd.DataFrame) -> pd.DataFrame:
    """Return up to `MAX_POINTS` rows, equally many per batch so that small batches stay visible."""
    if len(table) <= MAX_POINTS or "batch" not in table:
        return table.sample(min(len(table), MAX_POINTS), random_state=0).sort_index()
    by_batch = table.sample(frac=1, random_state=0).groupby("batch")
    rows_per_batch = max(MAX_POINTS // by_batch.ngroups, 1)
    return by_batch.head(rows_per_batch).head(MAX_POINTS).sort_index()


def _plot_deviations(ax: Axes, deviations: pd.DataFrame, variable: str) -> None:
    batch_count = deviations["batch"].nunique() if "batch" in deviations else 0
    has_batch_colours = 0 < batch_count <= len(plotting.PALETTE)
    colour_options = (
        {"hue": "batch", "palette": plotting.PALETTE[:batch_count]}
        if has_batch_colours
        else {"color": plotting.BLACK}
    )
    options = {"x": variable, "y": "deviation", "legend": False, "ax": ax, **colour_options}
    ax.axhline(0, **plotting.REFERENCE_LINE)
    if variable == "order":
        sns.scatterplot(deviations, s=9, linewidth=0, **options)
    else:
        sns.boxplot(deviations, fill=False, fliersize=2, linewidth=1, **options)
        ax.tick_params(axis="x", labelrotation=90, labelbottom=has_batch_colours)
