"""Each method's score and rank against its training time."""

from collections.abc import Iterator

import seaborn as sns

from secondguess.report import plotting
from secondguess.report.figures._base import CaptionedFigure
from secondguess.report.results import Results
from secondguess.report.tables import build_leaderboard

Y_LABELS = {"behind": "Median score behind the best (nats)", "rank": "Mean rank"}
CAPTION = (
    "Lower and further left is better. Times are means over the fits that ran, on one core, with "
    "seeds and folds trained together where a method supports it."
)


def draw_figures(results: Results) -> Iterator[CaptionedFigure]:
    """Yield one figure, if `results` ranks at least two methods and has training times."""
    leaderboard = build_leaderboard(results)
    if len(leaderboard) < 2 or leaderboard["training_seconds"].isna().all():
        return
    styles = plotting.assign_method_styles(results.methods)
    seconds = leaderboard["training_seconds"]
    title = f"Score against training time ({results.data_origin} data)"
    figure, (axes,) = plotting.create_figure(title, 1, 2, row_height=2.8, sharex=True)
    for ax, (column, label) in zip(axes, Y_LABELS.items(), strict=True):
        for method, row in leaderboard.groupby("method"):
            colour, marker = styles[method]
            sns.scatterplot(
                row, x="training_seconds", y=column, color=colour, marker=marker, s=55, ax=ax
            )
        ax.set(xscale="log", xlabel="Training time for one model (s)", ylabel=label)
        ax.set_xlim(seconds.min() / 1.5, max(1.5 * seconds.max(), 4 * seconds.min()))
        plotting.format_log_ticks(ax.xaxis)
    plotting.add_method_legend(figure, styles, results.ranked_methods)
    yield CaptionedFigure(figure, CAPTION)
