"""The optical loss of passive networks, and their accuracy under detector noise."""

from collections.abc import Iterator

import seaborn as sns
from matplotlib.lines import Line2D

from secondguess.core.stores import convert_to_dataframe
from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
Y_LABELS = {
    "loss_db": "Loss (dB)",
    "propagated": "Output noise (σ of y)",
    "noisy_rmse": "RMSE (σ of y)",
}
CAPTION = (
    "Trained ReLU networks, rescaled so that no unit emits more power than it receives. Every "
    "unit's detector adds noise of σ = {detector_sd:g}, where an input of one σ has unit power; "
    "the loss magnifies it. The loss is relative to the original network, so it is negative if "
    "that network also attenuates. Lines are means over seeds, and bands their range."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `passive` in `results`."""
    networks = results.get_experiment_result("passive", "networks")
    runs = convert_to_dataframe(networks)
    title = f"{networks.attrs['data']}: passive networks"
    figure, (axes,) = plotting.create_figure(title, 1, len(Y_LABELS))
    _, noise_ax, rmse_ax = axes
    palette = dict(zip(sorted(set(runs["width"])), plotting.PALETTE, strict=False))
    options = {"data": runs, "x": "depth", "hue": "width", "palette": palette, "legend": False}
    sns.scatterplot(y="sampled", s=14, ax=noise_ax, **options)
    sns.lineplot(y="rmse", errorbar=None, linestyle=":", ax=rmse_ax, **options)
    for ax, (column, label) in zip(axes, Y_LABELS.items(), strict=True):
        sns.lineplot(y=column, errorbar=("pi", 100), ax=ax, **options)
        ax.set(xlabel="Hidden layers", ylabel=label, xticks=sorted(set(runs["depth"])))
    for ax in (noise_ax, rmse_ax):
        ax.set_yscale("log")
        plotting.format_log_ticks(ax.yaxis)
    legend_entries = {
        **{f"width {width}": Line2D([], [], color=colour) for width, colour in palette.items()},
        "sampled": Line2D([], [], color=plotting.GREY, marker=".", linestyle=""),
        "no detector noise": Line2D([], [], color=plotting.GREY, linestyle=":"),
    }
    plotting.add_legend(figure, legend_entries)
    yield CaptionedFigure(figure, CAPTION.format(detector_sd=networks.attrs["noise"]))
