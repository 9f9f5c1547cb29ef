"""Out-of-distribution detection, and coverage inside held-out regions."""

from collections.abc import Iterator

import seaborn as sns

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

# metric: (axis label, reference value)
PANELS = {
    "region_auroc": ("AUROC of the epistemic variance", 0.5),
    "region_coverage_90": ("90% coverage in the region", 0.9),
}
CAPTION = (
    "Each point is one seed. Left: the probability that a condition in the held-out region has a "
    "larger predicted epistemic variance than a held-out condition outside it; 0.5 detects "
    "nothing. Right: the fraction of the region's measurements inside the 90% interval."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, with a row for each case of `results` that scores a held-out region."""
    if not (cases := results.select_cases("region_auroc")):
        return
    styles = plotting.assign_method_styles(results.methods)
    row_height = 0.7 + 0.17 * len(results.methods)
    figure, rows = plotting.create_figure(
        "Held-out regions", len(cases), 2, row_height, sharey="row"
    )
    for case, axes in zip(cases, rows, strict=True):
        runs = case.metrics[list(PANELS)].to_dataframe().reset_index()
        palette = {method: styles[method].colour for method in case.dataset.methods}
        for ax, (metric, (label, reference)) in zip(axes, PANELS.items(), strict=True):
            sns.stripplot(
                runs,
                x=metric,
                y="method_name",
                hue="method_name",
                palette=palette,
                jitter=False,
                size=4,
                alpha=0.7,
                ax=ax,
            )
            ax.axvline(reference, zorder=0, **plotting.REFERENCE_LINE)
            ax.set(xlim=(-0.03, 1.03), xlabel=label, ylabel="")
        axes[0].set_title(case.label, loc="left")
    yield CaptionedFigure(figure, CAPTION)
