"""A recording's spectrum with its harmonics marked, as in the paper's Figure 9."""

from collections.abc import Iterator

import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
CAPTION = (
    "The spectrum of each part of one recording, as the level in each bin. Dotted lines mark the "
    "harmonics. Triangles are their measured levels, which sum a whole peak and so lie above its "
    "highest bin."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results` whose targets are harmonics of recordings."""
    for dataset in results.displayed_datasets:
        if "example_spectrum" not in (observations := dataset.observations):
            continue
        title = results.format_figure_title(9, f"{dataset.label}: {observations.attrs['example']}")
        figure, ((ax,),) = plotting.create_figure(title, 1, 1)
        figure.set_figwidth(2.3 * plotting.PANEL_WIDTH)
        _plot_spectra(ax, observations)
        yield CaptionedFigure(figure, CAPTION, dataset.name)


def _plot_spectra(ax: Axes, observations: xr.Dataset) -> None:
    harmonics = observations["example_tones"].values  # Hz
    frequency_range = slice(harmonics[0] / 8, harmonics[-1] + 0.8 * harmonics[0])
    spectra = observations["example_spectrum"].sel(frequency=frequency_range)
    levels_by_part = observations["example_levels"].T
    colours = sns.color_palette("blend:#222222,#aaaaaa", observations.sizes["part"])
    for frequency in harmonics:
        ax.axvline(frequency, color=plotting.GREY, linewidth=0.6, linestyle=":")
    for spectrum, levels, colour in zip(spectra, levels_by_part, colours, strict=True):
        ax.plot(spectra["frequency"], spectrum, color=colour, linewidth=0.8)
        sns.scatterplot(
            x=harmonics, y=levels.values, color=colour, marker="v", s=30, zorder=3, ax=ax
        )
    ax.set(xlabel="Frequency (Hz)", ylabel="Level (dB)")
