"""Each method's fit along one input, with aleatoric and epistemic uncertainty as separate bands."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from secondguess.core.arrays import Floats
from secondguess.core.observations import get_schema
from secondguess.core.schema import Column
from secondguess.metrics.run import Detail
from secondguess.report import plotting
from secondguess.report.conclusions import DETAIL_TERMS
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_significant
from secondguess.report.results import DatasetResults, Results

BY_DATASET = True
MAX_POINTS = 600  # of training measurements, and of held-out ones
BAND_ALPHA = 0.35
TRAINING_COLOUR = "0.65"
ALEATORIC_LINE: dict[str, Any] = plotting.TRUTH_LINE | {"linewidth": 0.7}
CAPTION = (
    "The predicted mean for seed {seed} and the first fold. The filled band is the epistemic "
    "uncertainty (model error). The dashed lines bound the aleatoric uncertainty (measurement "
    "noise) in the predicted shape: ±2σ for a Gaussian. The panel below each fit shows the same "
    "with the mean subtracted."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each target of each data set of `results` that has sweeps."""
    styles = plotting.assign_method_styles(results.methods)
    for dataset in results.displayed_datasets:
        details = results.metrics["detail"].sel(dataset=dataset.name)
        for target in dataset.targets if dataset.sweeps else []:
            figure = _draw_target(dataset, target, styles, details)
            yield CaptionedFigure(figure, _format_caption(dataset), dataset.name, target.name)


def _draw_target(
    dataset: DatasetResults, target: Column, styles: plotting.MethodStyles, details: xr.DataArray
) -> Figure:
    """Draw a fit panel above a residual panel, for each split and method of `details`."""
    column_count = plotting.compute_column_count(len(dataset.methods))
    rows = [
        (split, dataset.methods[start : start + column_count])
        for split in dataset.split_descriptions
        for start in range(0, len(dataset.methods), column_count)
    ]
    figure, axes = plotting.create_figure(
        f"{dataset.label}: fits of {target.name}",
        2 * len(rows),
        column_count,
        row_height=1.5,
        sharex=True,
        sharey="row",
        height_ratios=[5, 3] * len(rows),
    )
    swept_input = _get_swept_input(dataset)
    y = dataset.observations["y"].sel(target=target.name)
    low, high = float(y.min()), float(y.max())
    for (split, methods), fit_axes, residual_axes in zip(rows, axes[::2], axes[1::2], strict=True):
        sweep = dataset.sweeps[split].sel(target=target.name)
        points = _sample_measurements(sweep, swept_input)
        split_description = textwrap.fill(dataset.split_descriptions[split], plotting.TITLE_WIDTH)
        for method, fit_ax, residual_ax in zip(methods, fit_axes, residual_axes, strict=False):
            detail = details.sel(split=split, method_name=method).item()
            band_note = f" (band: {DETAIL_TERMS[detail]})" if detail in DETAIL_TERMS else ""
            fit_ax.set_title(f"{method}{band_note}\n{split_description}")
            predictions = sweep.reindex(method_name=[method]).squeeze("method_name")
            if detail == Detail.TOTAL_VARIANCE:
                total = predictions["aleatoric"] + predictions["epistemic"]
                predictions = predictions.assign(epistemic=total, aleatoric=np.nan * total)
            _plot_method(fit_ax, residual_ax, predictions, points, styles[method].colour)
        for unused_ax in (*fit_axes[len(methods) :], *residual_axes[len(methods) :]):
            unused_ax.set_visible(False)
        if high > low:  # a row shares its y axis, so one very wide band would flatten the others
            _clip_y_limits(fit_axes[0], 2 * low - high, 2 * high - low)
            _clip_y_limits(residual_axes[0], 1.5 * (low - high), 1.5 * (high - low))
        fit_axes[0].set_ylabel(target.label)
        residual_axes[0].set_ylabel("Residual")
    for ax in axes[-1]:
        _label_input_axis(ax, swept_input)
    plotting.add_legend(figure, _build_legend_entries())
    return figure


def _get_swept_input(dataset: DatasetResults) -> Column:
    sweep = next(iter(dataset.sweeps.values()))
    return next(
        column for column in get_schema(sweep).inputs if column.name == sweep.attrs["along"]
    )


def _sample_measurements(sweep: xr.Dataset, swept_input: Column) -> pd.DataFrame:
    """Return the columns `x`, `y` and `held_out`."""
    conditions = sweep[["x", "held_out"]].sel(input=swept_input.name)
    conditions = conditions.isel(condition=sweep["condition_of"])
    points = pd.DataFrame(
        {"x": conditions["x"], "y": sweep["y"], "held_out": conditions["held_out"]}
    )
    shuffled = points.dropna().sample(frac=1, random_state=0)
    return shuffled.groupby("held_out").head(MAX_POINTS)


def _plot_method(
    fit_ax: Axes, residual_ax: Axes, predictions: xr.Dataset, points: pd.DataFrame, colour: str
) -> None:
    x, mean = predictions["point"].values, predictions["mean"].values
    if not np.isfinite(mean).all():
        fit_ax.text(0.5, 0.5, "failed or skipped", ha="center", transform=fit_ax.transAxes)
        return
    residuals = points.assign(y=points["y"] - np.interp(points["x"], x, mean))
    _plot_bands(fit_ax, predictions, mean, points, colour)
    _plot_bands(residual_ax, predictions, np.zeros_like(mean), residuals, colour)


def _plot_bands(
    ax: Axes, predictions: xr.Dataset, centre: Floats, points: pd.DataFrame, colour: str
) -> None:
    """Plot the variances or the quantiles of `predictions` around `centre`, and `points`."""
    x, half_width = predictions["point"].values, 2 * np.sqrt(predictions["epistemic"].values)
    aleatoric_sd = predictions["aleatoric"] ** 0.5
    low, high = (centre + predictions[bound] * aleatoric_sd for bound in ("low", "high"))
    band = [
        centre + np.where(np.isnan(half_width), predictions[name] - predictions["mean"], offset)
        for name, offset in (("lowest_quantile", -half_width), ("highest_quantile", half_width))
    ]
    ax.fill_between(x, *band, color=colour, alpha=BAND_ALPHA, linewidth=0)
    ax.plot(x, centre, color=colour, linewidth=1.2, zorder=3)
    ax.plot(x, low, x, high, zorder=3, **ALEATORIC_LINE)
    # One collection for each colour, because a colour for each point makes PDFs slow to write.
    for is_held_out, subset in points.groupby("held_out"):
        point_colour = plotting.BLACK if is_held_out else TRAINING_COLOUR
        size = 13 if len(points) < 200 else 3
        ax.scatter(subset["x"], subset["y"], size, color=point_colour, linewidth=0)


def _clip_y_limits(ax: Axes, low: float, high: float) -> None:
    ax.set_ylim(tuple(np.clip(ax.get_ylim(), low, high)))


def _label_input_axis(ax: Axes, swept_input: Column) -> None:
    ax.set_xlabel(swept_input.label)
    if swept_input.categories:
        ax.set_xticks(range(len(swept_input.categories)), swept_input.categories)
    elif swept_input.log:
        ax.set_xscale("log")
        plotting.format_log_ticks(ax.xaxis)


def _build_legend_entries() -> dict[str, Artist]:
    return {
        "epistemic, ±2σ": Patch(color=plotting.GREY, alpha=BAND_ALPHA, linewidth=0),
        "aleatoric, central 95%": Line2D([], [], **ALEATORIC_LINE),
        "training": Line2D([], [], color=TRAINING_COLOUR, marker=".", linestyle=""),
        "held out": Line2D([], [], color=plotting.BLACK, marker=".", linestyle=""),
    }


def _format_caption(dataset: DatasetResults) -> str:
    sentences = [CAPTION.format(seed=next(iter(dataset.sweeps.values())).attrs["seed"])]
    fixed_inputs = [
        f"For {split}, {_format_inputs(sweep.attrs['held'])}."
        for split, sweep in dataset.sweeps.items()
        if sweep.attrs["held"]
    ]
    if fixed_inputs:
        sentences.append(
            "The other inputs are those of the line with the most held-out conditions."
        )
    return " ".join(sentences + fixed_inputs)


def _format_inputs(inputs: dict[str, float | str]) -> str:
    return ", ".join(
        f"{name} = {value if isinstance(value, str) else format_significant(value, 6)}"
        for name, value in inputs.items()
    )
