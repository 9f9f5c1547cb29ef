"""An example method: a line through the nearest conditions, whose repeats give the noise."""

import numpy as np
from pydantic import PositiveInt
from scipy.spatial import KDTree

from secondguess.plugins import MethodSettings

DETERMINISTIC = True
TINY = 1e-12


class Settings(MethodSettings):
    neighbours: PositiveInt = 25


def fit(problems, settings):
    """One dict of arrays for each problem, which is one target of one fold, standardised."""
    return [
        {"x": p.x, "mean": p.y.mean, "count": p.y.count, "scatter": p.y.scatter} for p in problems
    ]


def predict(weights, x, settings):
    """The mean and the two variances, for each row of x."""
    nearest = min(settings.neighbours, len(weights["x"]))
    _, near = KDTree(weights["x"]).query(x, range(1, nearest + 1))
    means, count, scatter = (weights[name][near] for name in ("mean", "count", "scatter"))

    # Least squares around each row, whose intercept is then a weighted sum of the means.
    design = np.concatenate([np.ones((*near.shape, 1)), weights["x"][near] - x[:, None]], axis=2)
    solver = np.linalg.pinv(design)
    share, residuals = solver[:, 0], means - (design @ solver @ means[..., None])[..., 0]
    misfit = (residuals**2).sum(axis=1) / max(nearest - design.shape[2], 1)

    noise = (count * scatter).sum(axis=1) / np.maximum((count - 1).sum(axis=1), 1)
    unexplained = np.maximum(misfit - noise * (1 / count).mean(axis=1), 0)
    return {
        "mean": (share * means).sum(axis=1),
        "aleatoric": noise + TINY,
        "epistemic": unexplained + misfit * (share**2).sum(axis=1) + TINY,
    }
