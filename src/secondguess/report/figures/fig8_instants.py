"""A recording with the instants sampled from it, as in the paper's Figure 8."""

from collections.abc import Iterator

import seaborn as sns
import xarray as xr
from matplotlib.axes import Axes

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
MAX_LAG_FACTOR = 4  # the lag axis ends at this multiple of the longest autocorrelation time
CAPTION = (
    "Left: one recording, with the instants sampled as its repeats. Middle: its autocorrelation, "
    "which is the fraction of the aleatoric variance that two instants at that lag would "
    "attribute to epistemic variance. Right: the lag from which it stays in the grey band, over "
    "all recordings."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield a figure for each data set of `results` whose repeats are instants of recordings."""
    for dataset in results.displayed_datasets:
        if "example_signal" not in (observations := dataset.observations):
            continue
        title = results.format_figure_title(8, f"{dataset.label}: {observations.attrs['example']}")
        figure, rows = plotting.create_figure(
            title, len(dataset.targets), 3, row_height=2.1, width_ratios=[4, 2, 2]
        )
        for target, (signal_ax, lag_ax, ecdf_ax) in zip(dataset.targets, rows, strict=True):
            channel = observations.sel(target=target.name)
            _plot_signal(signal_ax, channel, target.label)
            _plot_autocorrelation(lag_ax, ecdf_ax, channel)
        yield CaptionedFigure(figure, CAPTION, dataset.name)


def _plot_signal(ax: Axes, channel: xr.Dataset, label: str) -> None:
    time, signal = channel["time"].values, channel["example_signal"].values
    instants = channel["example_drawn"].values
    ax.plot(time, signal, color="0.7", linewidth=0.4, rasterized=True, zorder=0)
    sns.scatterplot(x=time[instants], y=signal[instants], color=plotting.BLACK, s=6, ax=ax)
    ax.set(xlabel="Time (s)", ylabel=label)


def _plot_autocorrelation(lag_ax: Axes, ecdf_ax: Axes, channel: xr.Dataset) -> None:
    correlation_times = channel["correlation_time"].dropna("recording").values
    max_lag = MAX_LAG_FACTOR * correlation_times.max() if len(correlation_times) else None
    autocorrelation = channel["example_correlation"].sel(lag=slice(max_lag))
    lag_ax.axhspan(-0.1, 0.1, color="0.92", linewidth=0)
    lag_ax.plot(1000 * autocorrelation["lag"], autocorrelation, color=plotting.BLACK)
    lag_ax.set(xlabel="Lag (ms)", ylabel="Autocorrelation")
    sns.ecdfplot(x=1000 * correlation_times, color=plotting.BLACK, ax=ecdf_ax)
    ecdf_ax.set(xlabel="Autocorrelation time (ms)", ylabel="Fraction of recordings")
