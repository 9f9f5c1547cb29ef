"""One module for each kind of figure, under the name that study files use.

`_base.FigureSpec` documents what a module defines. Planning imports this package, so it must not
import matplotlib.
"""

DEFAULT_FIGURES = [
    *("differences", "leaderboard", "cost", "detection"),
    *("fits", "calibration", "mean_error", "sparsification", "repeats", "drift"),
    *("correlations", "loss_curves", "tuning"),
    *("fig8_instants", "fig9_spectrum"),  # drawn only for data that were read from recordings
]
