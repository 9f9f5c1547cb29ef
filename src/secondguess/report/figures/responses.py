"""The response of each variance to the noise level and to the size of the training set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Case, Results


class Factor(NamedTuple):
    """A setting that varies between otherwise equal cases."""

    key: str
    label: str
    description: str


FACTORS = [
    Factor("noise", "Noise level (σ)", "more noise, the same data"),
    Factor("train", "Training conditions", "more data, the same noise"),
]
Y_LABELS = {
    "mean_aleatoric": "Predicted aleatoric σ",
    "mean_epistemic": "Predicted epistemic σ",
    "true_error": "True error of the mean",
}
CAPTION = (
    "Root mean squares over held-out conditions and seeds. The aleatoric σ should follow the true "
    "noise level and ignore the amount of data. The epistemic σ should follow the true error of "
    "the mean, which falls with more data and also rises with the noise in them."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, with a row for each series of cases in `results` that varies one factor."""
    if not (all_series := _find_series(results)):
        return
    styles = plotting.assign_method_styles(results.methods)
    title = "Response of each variance to noise and data size"
    figure, rows = plotting.create_figure(title, len(all_series), 3, row_height=2.8)
    for (factor, cases_by_level), axes in zip(all_series, rows, strict=True):
        levels, cases = list(cases_by_level), list(cases_by_level.values())
        sds = _pool_seeds(cases, results.methods)
        for ax, (metric, label) in zip(axes, Y_LABELS.items(), strict=True):
            _plot_response(ax, levels, sds[metric], styles)
            ax.set(xlabel=factor.label, ylabel=label)
        aleatoric_ax, epistemic_ax, error_ax = axes
        true_sds = [case.dataset.observations["true_noise"].values.mean() ** 0.5 for case in cases]
        aleatoric_ax.plot(levels, true_sds, zorder=3, **plotting.TRUTH_LINE)
        error_ax.sharey(epistemic_ax)
        epistemic_ax.update_datalim(error_ax.dataLim.get_points())
        epistemic_ax.autoscale()
        for ax in axes:
            plotting.format_log_ticks(ax.yaxis)
        source = cases[0].dataset.observations.attrs["source"]
        aleatoric_ax.set_title(f"{source} (simulated): {factor.description}", loc="left")
    truth_entry = {"true aleatoric σ": Line2D([], [], **plotting.TRUTH_LINE)}
    plotting.add_method_legend(figure, styles, results.methods, truth_entry)
    yield CaptionedFigure(figure, CAPTION)


def _find_series(results: Results) -> list[tuple[Factor, dict[float, Case]]]:
    """Return each series of simulated cases that differ in one factor only, sorted by its level."""
    groups: dict[tuple[Factor, str], dict[float, Case]] = defaultdict(dict)
    for case in results.select_cases("true_error"):
        attrs = case.dataset.observations.attrs
        split = results.get_fit_record(case.dataset.name, case.split, case.dataset.methods[0])[
            "split"
        ]
        settings = {
            "source": attrs["source"],
            **attrs["settings"],
            "split": split | {"train": None},
            "train": split.get("train"),
        }
        for factor in FACTORS:
            if level := settings.get(factor.key):
                other_settings = str(settings | {factor.key: None})
                groups[factor, other_settings][level] = case
    return [
        (factor, dict(sorted(cases.items())))
        for (factor, _), cases in groups.items()
        if len(cases) > 1
    ]


def _pool_seeds(cases: list[Case], methods: list[str]) -> xr.Dataset:
    """Return the root of each plotted metric's mean over seeds, by case and method."""
    by_case = [case.metrics[list(Y_LABELS)].reset_coords(drop=True) for case in cases]
    stacked = xr.concat([metrics.reindex(method_name=methods) for metrics in by_case], "case")
    return stacked.mean("seed", skipna=False) ** 0.5


def _plot_response(
    ax: Axes, levels: list[float], sds: xr.DataArray, styles: plotting.MethodStyles
) -> None:
    table = sds.where(sds > 0).to_pandas()
    for method in reversed(table.columns):  # so that the first method is drawn on top
        colour, marker = styles[method]
        ax.plot(levels, table[method], color=colour, marker=marker, markersize=4, linewidth=1)
    ax.set(xscale="log", yscale="log")
    ax.set_xticks(levels, [f"{level:g}" for level in levels])
    ax.set_xticks([], minor=True)
