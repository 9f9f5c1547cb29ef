"""The inner score of each trial of a tuned method, against each searched setting."""

import json
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results
from secondguess.report.tuning import format_setting, iter_tuned_fits

LOG_SCALE_RATIO = 8  # of the largest value to the smallest
MAX_LINEAR_GAP = 1.0  # a poor trial can be thousands of nats behind
CAPTION = (
    "One point for each trial and split: its score on inner folds of the training conditions minus "
    "the best trial's, averaged over seeds and folds. Lower is better. A filled point was chosen "
    "at least once, and a trial that failed is not drawn. If the best values are at the edge of "
    "a range, widen it."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure of each data set with tuned methods, with a panel for each setting."""
    for dataset in results.displayed_datasets:
        panels: dict[tuple[str, str], dict[str, xr.Dataset]] = {}
        for split, method, store in iter_tuned_fits(dataset):
            if store["trial_score"].notnull().all(["seed", "fold"]).any():
                for key in _parse_trials(store)[0]:
                    panels.setdefault((method, key), {})[split] = store
        if not panels:
            continue
        figure, axes = plotting.create_wrapped_grid(
            f"{dataset.label}: tuning trials", len(panels), row_height=2.6
        )
        markers = dict(zip(dataset.split_descriptions, cycle(plotting.MARKERS), strict=False))
        for ax, ((method, key), stores) in zip(axes, panels.items(), strict=True):
            for split, store in stores.items():
                _plot_trials(ax, store, key, markers[split])
            ax.set(title=method, xlabel=key, ylabel="Inner score behind the best")
            if ax.dataLim.y1 > MAX_LINEAR_GAP:
                ax.set_yscale("symlog", linthresh=MAX_LINEAR_GAP / 10)
                ax.set_ylim(-0.01 * MAX_LINEAR_GAP, 2 * ax.dataLim.y1)
                plotting.format_log_ticks(ax.yaxis)
        handles = {
            split: Line2D([], [], color=plotting.BLACK, marker=marker, linestyle="")
            for split, marker in markers.items()
        }
        plotting.add_legend(figure, handles)
        yield CaptionedFigure(figure, CAPTION, dataset.name)


def _parse_trials(store: xr.Dataset) -> list[dict[str, Any]]:
    return list(map(json.loads, store["trial_settings"].values))


def _plot_trials(ax: Axes, store: xr.Dataset, key: str, marker: str) -> None:
    scores = store["trial_score"]
    gaps = (scores - scores.min("trial")).mean(["seed", "fold"], skipna=False).values
    is_chosen = store["trial"].isin(store["chosen_trial"]).values
    values = [trial[key] for trial in _parse_trials(store)]
    is_numeric = all(type(value) in (int, float) for value in values)
    x = np.array(values if is_numeric else list(map(format_setting, values)))
    fill_colours = np.where(is_chosen, plotting.BLACK, "none").tolist()
    ax.scatter(x, gaps, s=24, marker=marker, facecolors=fill_colours, edgecolors=plotting.BLACK)
    if not is_numeric:
        ax.margins(x=0.2)
        ax.tick_params("x", rotation=30 if sum(map(len, set(x))) > 30 else 0)
    elif 0 < LOG_SCALE_RATIO * x.min() <= x.max():
        ax.set_xscale("log")
        plotting.format_log_ticks(ax.xaxis)
