"""The paper's Figure 5: the airfoil at a training speed, within and beyond the training angles."""

from collections.abc import Iterator

import numpy as np

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
CAPTION = (
    "Top: the sampled instants, and the first seed's pair model with σ, 2σ and 3σ of its total "
    "uncertainty. Bottom: the predicted epistemic variance, which for a pair model is |cov|, with "
    "one line for each seed. The shaded regions have no training data."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `airfoil` in `results`."""
    dataset = results.get_dataset("airfoil")
    all_profiles = results.get_experiment_result("airfoil", "profiles")
    styles = plotting.assign_method_styles(results.methods)
    angles, colour = all_profiles["along"], styles["pair"].colour
    title = f"Figure 5. {dataset.label}: a training speed, {all_profiles.attrs['speed']:g} m/s"
    figure, axes = plotting.create_figure(
        title, 2, len(dataset.targets), row_height=2.3, sharex=True
    )
    figure.set_figwidth(1.4 * figure.get_figwidth())
    for target, (fit_ax, epistemic_ax) in zip(dataset.targets, axes.T, strict=True):
        profiles = all_profiles.sel(target=target.name)
        first_seed = profiles.sel(method_name="pair").isel(seed=0)
        plotting.scatter_measurements(fit_ax, profiles)
        for z_score in (1, 2, 3):
            half_width = z_score * np.sqrt(first_seed["variance"])
            plotting.plot_band(fit_ax, angles, first_seed["mean"], half_width, colour)
        fit_ax.set(ylabel=target.label)

        plotting.plot_seed_lines(epistemic_ax, profiles["epistemic"], styles)
        epistemic_ax.set(
            xlabel="Angle of attack (°)",
            ylabel=f"Epistemic variance ({target.name}²)",
            yscale="log",
        )
        plotting.format_log_ticks(epistemic_ax.yaxis)
    training_angles = all_profiles["measured_at"].values
    for ax in axes.flat:
        plotting.shade_extrapolation(ax, (training_angles.min(), training_angles.max()))
    plotting.add_method_legend(figure, styles, list(all_profiles.indexes["method_name"]))
    yield CaptionedFigure(figure, CAPTION)
