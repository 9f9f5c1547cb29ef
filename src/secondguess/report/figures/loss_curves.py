"""The training and held-out loss of each network method, against the optimiser's step."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

LINE_COLOURS = {"training_loss": plotting.GREY, "held_out_loss": plotting.PALETTE[0]}
LINE_LABELS = {"training_loss": "Training", "held_out_loss": "Held out for early stopping"}
MAX_RANGE_RATIO = 8  # of the y range to the distance from the lowest loss to the median
CAPTION = (
    "The median loss of a model's networks under the split “{split}”, with one line for each seed, "
    "fold and target. No test condition is used. Each method has its own loss, so the panels do "
    "not compare methods. A bump is a restart of the learning rate. High losses are cut off."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure of each data set's first split, with a panel for each method with curves."""
    for dataset in results.displayed_datasets:
        first_split = next(iter(dataset.split_descriptions))
        stores = {
            method: store
            for (split, method), store in dataset.training.items()
            if split == first_split and "training_loss" in store
        }
        if not stores:
            continue
        figure, axes = plotting.create_wrapped_grid(
            f"{dataset.label}: loss during training", len(stores), row_height=2.4
        )
        for ax, (method, store) in zip(axes, stores.items(), strict=True):
            _plot_curves(ax, store)
            ax.set(title=method, xlabel="Step", ylabel="Loss")
        handles = {LINE_LABELS[name]: Line2D([], [], color=c) for name, c in LINE_COLOURS.items()}
        plotting.add_legend(figure, handles)
        yield CaptionedFigure(figure, CAPTION.format(split=first_split), dataset.name)


def _plot_curves(ax: Axes, store: xr.Dataset) -> None:
    for name, colour in LINE_COLOURS.items():
        points = np.stack([store["step"], store[name]], axis=-1)
        lines = list(points.reshape(-1, store.sizes["point"], 2))
        ax.add_collection(LineCollection(lines, color=colour, linewidth=0.7, alpha=0.6))
    ax.autoscale_view()
    ax.locator_params("x", nbins=4, integer=True)
    # The initial losses, and the held-out loss after overfitting, would compress the rest.
    losses = store[list(LINE_COLOURS)].to_dataarray().values
    if (finite_losses := losses[np.isfinite(losses)]).size:
        low, median = np.quantile(finite_losses, [0, 0.5])
        initial = store["training_loss"].isel(point=0).to_series().median()
        high = min(max(initial, 2 * median - low), low + MAX_RANGE_RATIO * (median - low))
        if margin := 0.05 * (high - low):
            ax.set_ylim(low - margin, high + margin)
