"""Every method on every data set: its score, epistemic ratio and coverage."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from secondguess.metrics import pooling, ranking
from secondguess.metrics.pooling import CALIBRATION_TOLERANCE
from secondguess.metrics.run import Detail
from secondguess.report import plotting
from secondguess.report.case_groups import CaseGroup, group_cases
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_count
from secondguess.report.results import Case, Results

OPENS_PAGE = True


@dataclass(frozen=True)
class Scale:
    """A panel's x axis, which maps `limits` to the positions 0 and 1.

    The margins beyond them hold the marks for values that are off the scale or undefined. The
    limits are fixed, so that one extreme method does not compress the others.
    """

    title: str
    transform: Callable[[Any], Any]
    limits: tuple[float, float]
    tick_labels: dict[float, str]
    ideal_value: float
    position_limits: tuple[float, float]

    def compute_position(self, value: float) -> float:
        """Return the x coordinate of `value`, clipped to `limits`."""
        low, high = self.transform(np.array(self.limits))
        return float((self.transform(np.clip(value, *self.limits)) - low) / (high - low))


GAP_SCALE = Scale(
    title="Pair NLL behind\nthe best (nats)",
    transform=lambda gap: np.arcsinh(gap / 0.05),
    limits=(-0.04, 10),
    tick_labels={0: "0", 0.1: "0.1", 1: "1", 10: "10"},
    ideal_value=0,
    position_limits=(-0.02, 1.12),
)
RATIO_SCALE = Scale(
    title="Epistemic variance,\npredicted ÷ observed",
    transform=np.log,
    limits=(0.04, 25),
    tick_labels={0.1: "0.1", 1: "1", 10: "10"},
    ideal_value=1,
    position_limits=(-0.3, 1.12),
)
COVERAGE_SCALE = Scale(
    title="Coverage of\n90% intervals (%)",
    transform=np.asarray,
    limits=(0.5, 1),
    tick_labels={0.5: "50", 0.7: "70", 0.9: "90"},
    ideal_value=0.9,
    position_limits=(-0.15, 1.06),
)
SCALES = (GAP_SCALE, RATIO_SCALE, COVERAGE_SCALE)
UNRESOLVED_POSITION, UNRESOLVED_BOUNDARY = -0.22, -0.14  # on `RATIO_SCALE`
ARROW_OFFSET = 0.05  # from the end of a scale

# The layout is in inches. The constrained layout's solver can abort the process on this grid.
PANEL_WIDTHS = {1: (2.0, 1.9, 1.5), 2: (1.42, 1.36, 1.1)}  # by the number of groups of cases
PANEL_GAP, GROUP_GAP, SIDE_MARGIN = 0.07, 0.24, 0.1
METHOD_HEIGHT, LINE_HEIGHT = 0.07, 0.17
HEADER_HEIGHT, GROUP_TITLE_HEIGHT = 1.08, 0.56  # above the panels
FOOTER_HEIGHT, LEGEND_ROW_HEIGHT = 0.55, 0.22  # the footer holds tick labels and the symbols
LABEL_WIDTH = 24  # characters
MARKER_SIZE = 4.4  # points
MARKER_SCALES = {"D": 0.82, "s": 0.92, "P": 1.2, "X": 1.2}  # for about equal areas
STRIPE_COLOUR, BAND_COLOUR = "0.955", "#d5dde4"
CAPTION = (
    "Each marker is one method, pooled over {seeds}; the data are {origin}. First panel: the pair "
    "NLL, or without repeats the NLL, minus that of the row's best method, with the paired 95% "
    "interval. A method whose interval includes 0 is tied for best; the markers of the others are "
    "hollow in all three panels. The axis is linear near 0 and logarithmic beyond 0.1. Second "
    "panel: the predicted epistemic variance over the observed one, which is calibrated within a "
    f"factor of {CALIBRATION_TOLERANCE} of 1. It is unresolved (?) if the repeats cannot "
    "distinguish the observed variance from zero. Third panel: the measurements inside the 90% "
    "intervals. An arrowhead marks a value beyond the end of its axis, where intervals are also "
    "cut off. A method has no marker in a panel that needs more than it predicts."
)

RowKey = tuple[str, str, int]
"""A data set's name, a target's name, and the index of a split among its group's."""


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure: a row for each data set and target, and three panels for each group."""
    groups = group_cases(results)
    cases_by_group = [_index_cases(group) for group in groups]
    row_labels = _label_rows(results, cases_by_group)
    methods = [
        method
        for method in results.methods
        if any(method in dataset.methods for dataset in results.displayed_datasets)
    ]
    styles = plotting.assign_method_styles(results.methods)
    row_height = _compute_row_height(results, list(row_labels.values()))
    figure, axes_by_group = _create_panels(groups, list(row_labels.values()), row_height, methods)
    for cases, axes in zip(cases_by_group, axes_by_group, strict=True):
        for row, key in enumerate(row_labels):
            if key in cases:
                _plot_case(axes, cases[key], row, styles)
            else:
                axes[0].text(0.6, row, "not run", color="0.4", size=7, ha="center", va="center")
    _add_legends(figure, methods, styles)
    seeds = format_count(results.metrics.sizes["seed"], "seed")
    yield CaptionedFigure(figure, CAPTION.format(seeds=seeds, origin=results.data_origin))


def _index_cases(group: CaseGroup) -> dict[RowKey, Case]:
    cases: dict[RowKey, Case] = {}
    for case in group.cases:
        names = case.dataset.name, case.target.name
        cases[*names, sum(key[:2] == names for key in cases)] = case
    return cases


def _label_rows(results: Results, cases_by_group: list[dict[RowKey, Case]]) -> dict[RowKey, str]:
    """Return the label of each row, in the study's order.

    A label names its splits only if the target has several rows.
    """
    labels = {}
    for dataset in results.displayed_datasets:
        for target in dataset.targets:
            names = [dataset.label, target.name] if len(dataset.targets) > 1 else [dataset.label]
            has_several_rows = any(
                (dataset.name, target.name, 1) in cases for cases in cases_by_group
            )
            for split_index in range(len(dataset.split_descriptions)):
                key = dataset.name, target.name, split_index
                if splits := [cases[key].split for cases in cases_by_group if key in cases]:
                    parts = [*names, " | ".join(splits)] if has_several_rows else names
                    labels[key] = textwrap.fill(", ".join(parts), LABEL_WIDTH)
    return labels


def _compute_row_height(results: Results, row_labels: list[str]) -> float:
    """Return the height in inches that fits any data set's methods and any of `row_labels`."""
    method_count = max(len(dataset.methods) for dataset in results.displayed_datasets)
    line_count = max(len(label.splitlines()) for label in row_labels)
    return max(METHOD_HEIGHT * (method_count + 0.5), LINE_HEIGHT * max(line_count, 2))


def _create_panels(
    groups: list[CaseGroup], row_labels: list[str], row_height: float, methods: list[str]
) -> tuple[Figure, list[list[Axes]]]:
    """Return the figure, and for each of `groups` one empty panel for each of `SCALES`.

    `row_height` is in inches. Space is left below the panels for a legend of `methods`.
    """
    panel_widths = PANEL_WIDTHS[len(groups)]
    group_width = sum(panel_widths) + PANEL_GAP * (len(SCALES) - 1)
    left = _measure_width(row_labels) + 2 * SIDE_MARGIN
    width = left + (group_width + GROUP_GAP) * len(groups) - GROUP_GAP + SIDE_MARGIN
    legend_row_count = math.ceil(len(methods) / _count_legend_columns(methods, width))
    bottom = FOOTER_HEIGHT + LEGEND_ROW_HEIGHT * legend_row_count
    panel_height = row_height * len(row_labels)
    height = bottom + panel_height + HEADER_HEIGHT
    figure = Figure(figsize=(width, height))
    figure.suptitle("Every method on every data set", y=1 - 0.07 / height)

    axes_by_group = []
    for index, group in enumerate(groups):
        x, y = left + index * (group_width + GROUP_GAP), bottom + panel_height + GROUP_TITLE_HEIGHT
        options: dict[str, Any] = {"color": plotting.BLACK, "transform": figure.dpi_scale_trans}
        figure.add_artist(Line2D([x, x + group_width], [y, y], linewidth=1, **options))
        figure.text(
            x + group_width / 2, y + 0.06, group.title, ha="center", weight="bold", **options
        )
        axes = []
        for scale, panel_width in zip(SCALES, panel_widths, strict=True):
            ax = figure.add_axes(
                (x / width, bottom / height, panel_width / width, panel_height / height)
            )
            _format_panel(ax, scale, len(row_labels))
            axes.append(ax)
            x += panel_width + PANEL_GAP
        axes_by_group.append(axes)
    axes_by_group[0][0].set_yticks(range(len(row_labels)), row_labels, size="medium")
    return figure, axes_by_group


def _measure_width(labels: list[str]) -> float:
    """Return the width in inches of the longest line of `labels`, in the default font."""
    widths = (
        text_to_path.get_text_width_height_descent(line, FontProperties(), ismath=False)[0]
        for label in labels
        for line in label.splitlines()
    )
    return max(widths) / 72


def _count_legend_columns(methods: list[str], figure_width: float) -> int:
    return max(1, min(len(methods), int(figure_width / (_measure_width(methods) + 0.55))))


def _format_panel(ax: Axes, scale: Scale, row_count: int) -> None:
    ticks = {scale.compute_position(value): label for value, label in scale.tick_labels.items()}
    for row in range(0, row_count, 2):
        ax.axhspan(row - 0.5, row + 0.5, color=STRIPE_COLOUR, linewidth=0, zorder=0)
    if scale is RATIO_SCALE:
        low, high = map(scale.compute_position, (1 / CALIBRATION_TOLERANCE, CALIBRATION_TOLERANCE))
        ax.axvspan(low, high, color=BAND_COLOUR, linewidth=0, zorder=0.5)
        ax.axvline(UNRESOLVED_BOUNDARY, color=plotting.GREY, linewidth=0.6, linestyle=":")
        ticks[UNRESOLVED_POSITION] = "?"
    ax.axvline(scale.compute_position(scale.ideal_value), color="0.45", linewidth=0.7, zorder=1)
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(xlim=scale.position_limits, ylim=(row_count - 0.5, -0.5), yticks=[])
    ax.set_title(scale.title, size=8.5, y=1, pad=17)
    ax.tick_params(axis="x", top=True, labeltop=True, length=2.5, width=0.7, pad=1.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.spines[["top", "bottom"]].set(visible=True, linewidth=0.7)


def _plot_case(axes: Sequence[Axes], case: Case, row: int, styles: plotting.MethodStyles) -> None:
    """Plot `case` in `row`, with its methods from top to bottom in the study's order."""
    gap_ax, ratio_ax, coverage_ax = axes
    methods = case.dataset.methods
    for method, result in ranking.compare_with_best(case.metrics).to_dataframe().iterrows():
        y = row + (methods.index(method) - (len(methods) - 1) / 2) / (len(methods) + 0.8)
        colour, marker = styles[method]
        if not result["standing"]:
            gap_ax.plot(1 + ARROW_OFFSET, y, "x", color=colour, markersize=4, markeredgewidth=1.2)
            continue
        is_leader = result["standing"] in (ranking.BEST, ranking.TIED)
        style, runs = (
            _build_marker_style(colour, marker, is_filled=is_leader),
            case.get_runs(method),
        )
        _plot_value(coverage_ax, COVERAGE_SCALE, runs["coverage_90"].values.mean(), y, style)
        if result["standing"] == ranking.NOT_APPLICABLE:
            continue
        if np.isnan(gap := result["difference"]):  # the lowest score has no difference from itself
            gap = 0
        else:
            bounds = result["difference_low"], result["difference_high"]
            positions = list(map(GAP_SCALE.compute_position, bounds))
            gap_ax.plot(positions, [y, y], color=colour, linewidth=0.9)
        _plot_value(gap_ax, GAP_SCALE, gap, y, style)
        if runs["detail"] < Detail.SPLIT_VARIANCE:
            continue
        if np.isnan(ratio := pooling.compute_pooled_epistemic_ratio(runs)):
            ratio_ax.plot(UNRESOLVED_POSITION, y, **style)
        else:
            _plot_value(ratio_ax, RATIO_SCALE, ratio, y, style)


def _plot_value(ax: Axes, scale: Scale, value: float, y: float, style: dict[str, Any]) -> None:
    """Plot `value`; if it is beyond the limits of `scale`, at that limit and with an arrowhead."""
    if np.isnan(value):
        return
    ax.plot(scale.compute_position(value), y, **style)
    low, high = scale.limits
    if not low <= value <= high:
        x, arrow = (
            (-ARROW_OFFSET, CARETLEFTBASE) if value < low else (1 + ARROW_OFFSET, CARETRIGHTBASE)
        )
        ax.plot(x, y, marker=arrow, color=plotting.BLACK, markersize=3.6, markeredgewidth=0)


def _build_marker_style(colour: str, marker: str, *, is_filled: bool = True) -> dict[str, Any]:
    return {
        "color": colour,
        "marker": marker,
        "markerfacecolor": colour if is_filled else "white",
        "markersize": MARKER_SIZE * MARKER_SCALES.get(marker, 1),
        "markeredgewidth": 0.9,
        "linestyle": "",
        "zorder": 3,
    }


def _build_legend_handle(colour: str, marker: Any, *, is_filled: bool = True) -> Line2D:
    return Line2D([], [], **_build_marker_style(colour, marker, is_filled=is_filled))


def _add_legends(figure: Figure, methods: list[str], styles: plotting.MethodStyles) -> None:
    """Add a legend of `methods` below the panels, and one of the other symbols below that."""
    method_handles: dict[str, Artist] = {
        method: _build_legend_handle(*styles[method]) for method in methods
    }
    symbol_handles: dict[str, Artist] = {
        "best or tied for best": _build_legend_handle(plotting.BLACK, "o"),
        "behind": _build_legend_handle(plotting.BLACK, "o", is_filled=False),
        "failed or skipped": _build_legend_handle(plotting.BLACK, "x"),
        "off the scale": _build_legend_handle(plotting.BLACK, CARETRIGHTBASE),
        "calibrated": Patch(color=BAND_COLOUR),
        "?  unresolved": Patch(visible=False),
    }
    width, height = figure.get_size_inches()
    for handles, y, column_count, font_size in (
        (method_handles, 0.04 + LEGEND_ROW_HEIGHT, _count_legend_columns(methods, width), "medium"),
        (symbol_handles, 0.04, len(symbol_handles), 8),
    ):
        figure.legend(
            handles.values(),
            handles.keys(),
            loc="lower center",
            bbox_to_anchor=(0.5, y / height),
            ncols=column_count,
            fontsize=font_size,
            markerscale=1.35,
            handlelength=1.2,
            handletextpad=0.4,
            columnspacing=1.4,
            borderaxespad=0,
        )
