"""The theme, layouts and plot types that the figures share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import seaborn as sns
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray

from secondguess.report.formatting import format_significant
from secondguess.report.results import Case, DatasetResults, Results

BLACK, GREY = "#222222", "#8a8a8a"
PALETTE = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),  # Okabe and Ito
    *("#882255", "#999933", "#332288", "#44aa99", "#aa4499", "#661100"),  # Tol
]
"""Colours that stay distinct under the common kinds of colour blindness."""
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "<", ">", "p", "*", "d", "h"]
FIXED_STYLE_METHODS = ["pair", "ensemble", "dropout", "gp", "crossfit"]

TRUTH_LINE: dict[str, Any] = {"color": BLACK, "linewidth": 1.0, "linestyle": (0, (3, 2))}
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}

PANEL_WIDTH = 3.1  # inches
TITLE_WIDTH = 36  # characters
MAX_COLUMNS = 4
MAX_MEASUREMENT_POINTS = 1500
LOG_AXIS_MARGIN = 1.5  # the factor between the extreme values and the axis limits
TOY_TRAINING_RANGE = (-6, 6)  # of x, in the study `paper`


class MethodStyle(NamedTuple):
    """The colour and marker that identify a method in every figure of a report."""

    colour: str
    marker: str


MethodStyles = Mapping[str, MethodStyle]


def assign_method_styles(methods: Sequence[str]) -> dict[str, MethodStyle]:
    """Return a style for each of `methods`; `FIXED_STYLE_METHODS` have theirs in every study."""
    ordered_methods = dict.fromkeys([*FIXED_STYLE_METHODS, *methods])
    style_cycle = map(MethodStyle, cycle(PALETTE), cycle(MARKERS))
    styles = dict(zip(ordered_methods, style_cycle, strict=False))
    return {method: styles[method] for method in methods}


def apply_theme() -> AbstractContextManager[None]:
    """Return a context manager that applies the report's matplotlib settings."""
    overrides = {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.limits": (-4, 6),
        "axes.titley": 1.0,  # automatic placement measures every tick label on each draw
        "figure.titlesize": 11,
        "figure.titleweight": "bold",
        "font.sans-serif": ["DejaVu Sans"],
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "text.parse_math": False,  # a $ in a user's label is a literal character
    }
    return mpl.rc_context(sns.axes_style("ticks") | sns.plotting_context("paper") | overrides)


def create_figure(
    title: str, row_count: int, column_count: int, row_height: float = 2.6, **subplot_options: Any
) -> tuple[Figure, NDArray[Any]]:
    """Return a titled figure with space for a legend, and its axes, of shape (row, column).

    `row_height` is in inches, and `subplot_options` are passed to `Figure.subplots`.
    """
    size = (max(PANEL_WIDTH * column_count + 0.4, 4.8), row_height * row_count + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title, wrap=True)
    return figure, figure.subplots(row_count, column_count, squeeze=False, **subplot_options)


def create_wrapped_grid(
    title: str, panel_count: int, row_height: float
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `panel_count` axes, wrapped into rows of `row_height` inches."""
    column_count = compute_column_count(panel_count)
    figure, axes = create_figure(
        title, math.ceil(panel_count / column_count), column_count, row_height
    )
    for unused_ax in axes.flat[panel_count:]:
        unused_ax.remove()
    return figure, list(axes.flat[:panel_count])


def compute_column_count(panel_count: int) -> int:
    """Return the column count, up to `MAX_COLUMNS`, that spreads `panel_count` panels evenly."""
    return math.ceil(panel_count / math.ceil(panel_count / MAX_COLUMNS))


def create_case_grid(
    topic: str, results: Results, dataset: DatasetResults
) -> tuple[Figure, list[tuple[Case, Axes]]]:
    """Return a figure about `topic` with a method legend, and the axes of each case of `dataset`.

    There is a row for each target and a column for each split. Under a single split, up to three
    targets share one row.
    """
    row_count, column_count = len(dataset.targets), len(dataset.split_descriptions)
    if column_count == 1 and row_count <= 3:
        row_count, column_count = column_count, row_count
    figure, axes = create_figure(f"{dataset.label}: {topic}", row_count, column_count, 2.9)
    add_method_legend(figure, assign_method_styles(results.methods), dataset.methods)
    panels = list(zip(results.list_cases(dataset), axes.flat, strict=True))
    for case, ax in panels:
        split_description = textwrap.fill(dataset.split_descriptions[case.split], TITLE_WIDTH)
        ax.set_title(f"{case.target.name}\n{split_description}")
    return figure, panels


def add_legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Add a legend of `entries`, keyed by label, below `figure`, which grows to hold its rows."""
    entry_width = 0.55 + 0.07 * max(map(len, entries))  # inches
    column_count = max(1, min(len(entries), int(figure.get_figwidth() / entry_width)))
    figure.set_figheight(figure.get_figheight() + 0.18 * ((len(entries) - 1) // column_count))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=column_count)


def add_method_legend(
    figure: Figure,
    styles: MethodStyles,
    methods: Sequence[str],
    extra_entries: Mapping[str, Artist] | None = None,
) -> None:
    """Add a legend to `figure` that shows `methods` in their `styles`, then `extra_entries`."""
    method_entries = {
        method: Line2D([], [], color=styles[method].colour, marker=styles[method].marker)
        for method in methods
    }
    add_legend(figure, {**method_entries, **(extra_entries or {})})


def format_log_ticks(axis: Axis) -> None:
    """Label a logarithmic `axis` with plain numbers.

    The default labels need math text, which `apply_theme` disables.
    """
    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high < 40 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_significant(value, 2)))
    axis.set_minor_formatter(NullFormatter())


def scatter_methods(ax: Axes, metrics: xr.Dataset, styles: MethodStyles, x: str, y: str) -> None:
    """Plot the variable `y` of `metrics` against `x`, with each method in its style."""
    for method, points in metrics[[x, y]].to_dataframe().groupby("method_name", sort=False):
        colour, marker = styles[method]
        sns.scatterplot(points, x=x, y=y, color=colour, marker=marker, s=16, clip_on=False, ax=ax)


def plot_predicted_against_observed(
    ax: Axes,
    case: Case,
    styles: MethodStyles,
    variables: tuple[str, str],
    labels: tuple[str, str],
) -> None:
    """Plot the square roots of two variances on equal logarithmic axes, with the diagonal.

    Args:
        ax: The axes to draw on. A variance of zero or less lies on their edge.
        case: The case whose metrics are drawn.
        styles: The style of each method.
        variables: The names of the predicted and the observed variance in `case.metrics`.
        labels: The x and y labels, to which the target's unit is appended.
    """
    sds = case.metrics[list(variables)].clip(min=0) ** 0.5
    values = sds.to_dataarray().values
    positive_values = values[values > 0] if (values > 0).any() else np.ones(1)
    low = positive_values.min() / LOG_AXIS_MARGIN
    high = max(positive_values.max(), 10 * positive_values.min()) * LOG_AXIS_MARGIN
    ax.plot([low, high], [low, high], **REFERENCE_LINE)
    scatter_methods(ax, sds.clip(min=low), styles, *variables)
    unit = f" ({case.target.unit})" if case.target.unit else ""
    ax.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    ax.set(xlabel=labels[0] + unit, ylabel=labels[1] + unit)
    ax.locator_params(numticks=5)
    format_log_ticks(ax.xaxis)
    format_log_ticks(ax.yaxis)


def plot_seed_lines(ax: Axes, values: xr.DataArray, styles: MethodStyles, x: str = "along") -> None:
    """Plot `values` against their coordinate `x`, with one line for each method and seed.

    The seeds are not averaged, because a mean could hide an outlying run.
    """
    sns.lineplot(
        values.rename("value").to_dataframe().reset_index(),
        x=x,
        y="value",
        hue="method_name",
        units="seed",
        estimator=None,
        palette={method: style.colour for method, style in styles.items()},
        linewidth=0.9,
        alpha=0.75,
        legend=False,
        ax=ax,
    )


def plot_band(
    ax: Axes, x: ArrayLike, centre: xr.DataArray, half_width: ArrayLike, colour: str
) -> None:
    """Plot `centre` against `x`, inside a translucent band of ± `half_width`."""
    low, high = centre - half_width, centre + half_width
    ax.fill_between(x, low, high, color=colour, alpha=0.22, linewidth=0)
    ax.plot(x, centre, color=colour, linewidth=1.2)


def scatter_measurements(ax: Axes, profiles: xr.Dataset) -> None:
    """Plot a random sample of the variable `measured` of `profiles` against `measured_at`."""
    points = profiles[["measured_at", "measured"]].to_dataframe().dropna(subset="measured")
    points = points.sample(min(len(points), MAX_MEASUREMENT_POINTS), random_state=0)
    size = 14 if len(points) < 200 else 2
    sns.scatterplot(points, x="measured_at", y="measured", color="0.25", s=size, linewidth=0, ax=ax)


def shade_extrapolation(ax: Axes, training_range: tuple[float, float]) -> None:
    """Shade the parts of the x axis that lie outside `training_range`."""
    (left, right), (low, high) = ax.get_xlim(), training_range
    for span in ((left, low), (high, right)):
        ax.axvspan(*span, color="0.94", linewidth=0, zorder=0)
    ax.set_xlim(left, right)
