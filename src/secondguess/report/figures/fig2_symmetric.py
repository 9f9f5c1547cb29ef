"""The paper's Figure 2: a calibrated model that cannot distinguish x from −x."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
METHODS = ["pair", "ensemble", "dropout"]
TRUE_BOUND_LINE: dict[str, Any] = {"color": plotting.BLACK, "linewidth": 0.7, "linestyle": ":"}
CAPTION = (
    "The models see only |x|. Left: the first seed's fit is symmetric, and lies between the true "
    "means at x and −x (dotted: the true ±2σ). Middle and right: the predicted variances against "
    "their exact values, with one line for each seed."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `theorems` in `results`."""
    profiles = results.get_experiment_result("theorems", "profiles")
    styles = plotting.assign_method_styles(results.methods)
    title = f"Figure 2. {results.get_dataset('symmetric').label}: a calibrated model makes mistakes"
    figure, ((fit_ax, total_ax, epistemic_ax),) = plotting.create_figure(title, 1, 3)
    _plot_fit(fit_ax, profiles.sel(method_name="pair").isel(seed=0), styles["pair"].colour)

    predictions = profiles.sel(method_name=METHODS)
    exact_epistemic = profiles["true_mean"].var("sign")
    exact_total = exact_epistemic + (profiles["true_sd"] ** 2).mean("sign")
    total_ax.set_title("Total (Theorem 2.2)")
    epistemic_ax.set_title("Epistemic (Theorem 2.5)")
    for ax, predicted, exact in (
        (total_ax, predictions["aleatoric"] + predictions["epistemic"], exact_total),
        (epistemic_ax, predictions["epistemic"], exact_epistemic),
    ):
        plotting.plot_seed_lines(ax, predicted, styles)
        ax.plot(profiles["along"], exact, **plotting.TRUTH_LINE)
        ax.set(xlabel="|x|", ylabel="Variance of y", ylim=(0, None))
    truth_entry = {"exact": Line2D([], [], **plotting.TRUTH_LINE)}
    plotting.add_method_legend(figure, styles, METHODS, truth_entry)
    yield CaptionedFigure(figure, CAPTION)


def _plot_fit(ax: Axes, profile: xr.Dataset, colour: str) -> None:
    """Plot `profile`, which is a function of |x|, and the truth over both signs of x."""
    signed = profile.assign(x=profile["sign"] * profile["along"])
    signed = signed.stack(point=["sign", "condition"]).sortby("x")
    plotting.plot_band(ax, signed["x"], signed["mean"], 2 * np.sqrt(signed["variance"]), colour)
    for z_score, line in ((0, plotting.TRUTH_LINE), (-2, TRUE_BOUND_LINE), (2, TRUE_BOUND_LINE)):
        ax.plot(signed["x"], signed["true_mean"] + z_score * signed["true_sd"], **line)
    ax.set(xlabel="x", ylabel="y", title="pair: mean ± 2σ")
