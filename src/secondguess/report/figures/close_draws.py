"""The predicted variances when a recording's repeats are spaced, and when they are neighbours."""

from collections.abc import Iterator

import seaborn as sns

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results

IN_EXPERIMENT_SECTION = True
PANEL_TITLES = {"aleatoric": "Aleatoric variance", "epistemic": "Epistemic variance"}
CAPTION = (
    "Each model was trained on two instants per recording: further apart than the autocorrelation "
    "time, or one sample apart. The variance of the recordings is the true aleatoric variance, so "
    "on the left 1 is calibrated. Each point is one seed, averaged over conditions and targets."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, from the experiment `close_draws` in `results`."""
    ratios = results.get_experiment_result("close_draws", "shares")
    styles = plotting.assign_method_styles(results.methods)
    palette = {method: style.colour for method, style in styles.items()}
    title = f"{results.get_dataset('airfoil').label}: spaced and neighbouring instants"
    figure, (axes,) = plotting.create_figure(title, 1, 2, sharey=True)
    table = ratios.to_dataframe().reset_index()
    for ax, (variable, panel_title) in zip(axes, PANEL_TITLES.items(), strict=True):
        sns.stripplot(
            table,
            x="draws",
            y=variable,
            hue="method_name",
            palette=palette,
            dodge=True,
            jitter=False,
            size=5,
            alpha=0.8,
            legend=False,
            ax=ax,
        )
        ax.set(title=panel_title, xlabel="The two instants", ylabel="Predicted ÷ signal variance")
    axes[0].axhline(1, **plotting.TRUTH_LINE)
    axes[0].set_ylim(0, None)
    plotting.add_method_legend(figure, styles, list(ratios.indexes["method_name"]))
    yield CaptionedFigure(figure, CAPTION)
