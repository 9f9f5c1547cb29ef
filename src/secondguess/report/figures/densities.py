"""Each head's predicted density beside the true density."""

import textwrap
from collections.abc import Iterator

from matplotlib.patches import Patch

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
TRUE_DENSITY_COLOUR = "0.85"
CAPTION = (
    "The density of one new measurement, with one line for each seed. Where an input is hidden, "
    "the true density is averaged over it."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `densities` in `results`."""
    all_curves = results.get_experiment_result("densities", "curves")
    styles = plotting.assign_method_styles(results.methods)
    methods = list(all_curves.indexes["method_name"])
    title = f"Predicted and true densities at x = {all_curves.attrs['at']}"
    figure, axes = plotting.create_wrapped_grid(title, all_curves.sizes["dataset"], row_height=2.4)
    for ax, dataset in zip(axes, all_curves.indexes["dataset"], strict=True):
        curves = all_curves.sel(dataset=dataset)
        ax.fill_between(curves["y"], curves["true"], color=TRUE_DENSITY_COLOUR, linewidth=0)
        for method in methods:
            by_seed = curves["predicted"].sel(method_name=method).transpose("y", "seed")
            ax.plot(curves["y"], by_seed, color=styles[method].colour, linewidth=0.7, alpha=0.7)
        ax.set(title=textwrap.fill(dataset, plotting.TITLE_WIDTH), xlabel="y", ylabel="Density")
        ax.set_ylim(0, None)
    plotting.add_method_legend(figure, styles, methods, {"true": Patch(color=TRUE_DENSITY_COLOUR)})
    yield CaptionedFigure(figure, CAPTION)
