"""The covariance operator of a trained pair model, beside the exact operator."""

from collections.abc import Iterator

import seaborn as sns

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.formatting import format_significant
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
PANEL_TITLES = {"exact": "Exact", "learnt": "pair, first seed"}
CAPTION = (
    "Σ = p(y₁, y₂) − p(y₁) p(y₂) is positive where two measurements occur together more often than "
    "independent ones would. Its double integral is taken on a grid twice as wide as the part "
    "shown."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `theorems` in `results`."""
    operators = results.get_experiment_result("theorems", "operator")
    attrs, grid_size = operators.attrs, operators.sizes["y1"]
    title = (
        f"{results.get_dataset('symmetric').label}: the covariance operator at |x| = {attrs['at']}"
    )
    figure, (axes,) = plotting.create_figure(title, 1, 2, sharey=True)
    central_half = slice(grid_size // 4, -grid_size // 4)
    cropped = operators.isel(y1=central_half, y2=central_half)
    limit = abs(cropped.to_dataarray()).max().item()
    colour_scale = {"cmap": sns.color_palette("vlag", as_cmap=True), "vmin": -limit, "vmax": limit}
    for ax, (name, panel_title) in zip(axes, PANEL_TITLES.items(), strict=True):
        mesh = ax.pcolormesh(
            cropped["y1"], cropped["y2"], cropped[name].T, rasterized=True, **colour_scale
        )
        integral = format_significant(attrs[f"{name}_integral"])
        covariance = format_significant(attrs[f"{name}_covariance"])
        ax.set(title=f"{panel_title}\n∬ Σ y₁y₂ = {integral}; cov = {covariance}", xlabel="y₁")
    axes[0].set_ylabel("y₂")
    figure.colorbar(mesh, ax=axes, label="Σ (per unit of y, squared)")
    yield CaptionedFigure(figure, CAPTION)
