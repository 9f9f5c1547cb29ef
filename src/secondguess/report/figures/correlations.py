"""The predicted correlations between targets, beside those in the repeats and any true ones."""

from collections.abc import Iterator

import numpy as np
import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes

from secondguess.core.arrays import Floats
from secondguess.core.joint import COVARIANCE_NAMES
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import typeset_minus_signs
from secondguess.report.joint import list_joint_cases, list_joint_methods
from secondguess.report.results import DatasetResults, Results

MAX_ANNOTATED_TARGETS = 6
CAPTION = (
    "Each cell is the correlation of a covariance that is averaged over held-out conditions and "
    "seeds. Below the diagonal is the prediction, and above it the estimate from the held-out "
    "repeats; a calibrated panel is symmetric. The epistemic estimate is of that method's own "
    "errors. It can exceed ±1 by chance, and is blank where a target's epistemic variance is "
    "within two standard errors of zero."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set and split on which a method predicts covariances."""
    for dataset, split, metrics in list_joint_cases(results):
        panels = [_list_panels(dataset, metrics, variance) for variance in COVARIANCE_NAMES]
        title = f"{dataset.label}, {split}: correlations between targets"
        figure, axes = plotting.create_figure(title, len(panels), len(panels[0]), row_height=2.6)
        targets = list(metrics.indexes["target"])
        for variance, row_axes, row in zip(COVARIANCE_NAMES, axes, panels, strict=True):
            for ax, (label, matrix) in zip(row_axes, row.items(), strict=True):
                _draw_matrix(ax, matrix, targets)
                ax.set_title(f"{variance.capitalize()}: {label}")
        figure.supxlabel("◣ predicted        ◥ estimated from held-out repeats", fontsize=9)
        figure.colorbar(axes[0, 0].collections[0], ax=axes, shrink=0.6, label="Correlation")
        has_splits = len(dataset.split_descriptions) > 1
        yield CaptionedFigure(figure, CAPTION, dataset.name, split if has_splits else None)


def _list_panels(dataset: DatasetResults, metrics: xr.Dataset, variance: str) -> dict[str, Floats]:
    """Return the matrices of `variance`, which is `aleatoric` or `epistemic`, by title."""
    name, panels = f"{variance}_correlation", {}
    is_lower = np.tri(len(dataset.targets), dtype=bool)
    for method in list_joint_methods(metrics):
        runs = metrics.sel(method_name=method)
        panels[method] = np.where(is_lower, runs[name], runs[f"observed_{name}"])
    if f"true_{name}" in dataset.observations:
        panels["true"] = dataset.observations[f"true_{name}"].values
    return panels


def _draw_matrix(ax: Axes, matrix: Floats, targets: list[str]) -> None:
    labels = [[typeset_minus_signs(f"{value:z.2f}") for value in row] for row in matrix]
    sns.heatmap(
        matrix,
        mask=np.eye(len(targets), dtype=bool),
        vmin=-1,
        vmax=1,
        cmap="vlag",
        annot=labels if len(targets) <= MAX_ANNOTATED_TARGETS else False,
        fmt="",
        annot_kws={"fontsize": 8},
        linewidths=1,
        cbar=False,
        xticklabels=targets,
        yticklabels=targets,
        ax=ax,
    )
    ax.tick_params(length=0)
