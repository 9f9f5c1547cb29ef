"""The paper's Figure 6: the third harmonic of a held-out rotor."""

from collections.abc import Iterator

import numpy as np

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
CAPTION = (
    "The training data have no rotor with this number of blades. Left: the first seed's covariance "
    "as printed, from {sample_count:,} samples that all angles share, and centred. Beyond sampling "
    "error, they differ by μ times the shift in mean between the two passes. Middle: the mean and "
    "total uncertainty, with the held-out levels."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `rotor` in `results`."""
    dataset = results.get_dataset("rotor")
    all_profiles = results.get_experiment_result("rotor", "profiles")
    styles = plotting.assign_method_styles(results.methods)
    target = dataset.targets[:3][-1]  # the third harmonic, or the last if there are fewer
    profiles, attrs = all_profiles.sel(target=target.name), all_profiles.attrs
    centred = profiles.sel(method_name="pair").isel(seed=0)
    printed = profiles.sel(method_name="pair_printed").isel(seed=0)
    angles, colour = profiles["along"], styles["pair"].colour
    title = f"Figure 6. {dataset.label}: {attrs['blades']:g} blades, {attrs['rpm']:,g} rpm"
    figure, (axes,) = plotting.create_figure(title, 1, 3)
    covariance_ax, fit_ax, epistemic_ax = axes

    half_width, printed_colour = 2 * printed["covariance_se"], styles["pair_printed"].colour
    plotting.plot_band(covariance_ax, angles, printed["covariance"], half_width, printed_colour)
    covariance_ax.plot(angles, centred["covariance"], color=colour)
    covariance_ax.set(ylabel="cov (dB²)", title="cov ± 2 standard errors")

    plotting.plot_band(fit_ax, angles, centred["mean"], 2 * np.sqrt(centred["variance"]), colour)
    plotting.scatter_measurements(fit_ax, profiles)
    fit_ax.set(ylabel=target.label, title="pair: mean ± 2σ")

    plotting.plot_seed_lines(epistemic_ax, profiles["epistemic"], styles)
    epistemic_ax.set(ylabel="Epistemic variance (dB²)", title="All methods and seeds", yscale="log")
    plotting.format_log_ticks(epistemic_ax.yaxis)

    for ax in axes:
        ax.set_xlabel("Microphone angle (°)")
    plotting.add_method_legend(figure, styles, list(profiles.indexes["method_name"]))
    yield CaptionedFigure(figure, CAPTION.format(sample_count=attrs["samples"]))
