"""The loss curve that is saved with trained networks, and what it says about their convergence."""

import numpy as np

from secondguess.core.arrays import Floats, Weights

LOSS_CURVE = "loss_curve"
"""The key of a (point, column) array in a method's weights. The columns are the step, the training
loss and, if any conditions were held out, their loss. Each is the median over the members."""
MAX_CONVERGED_GAIN = 0.2  # in the second half of training; most losses are in half nats
NETWORKS_SHARE = "networks_share"
"""The figure of a `Diagnosis` that gives the networks' weight in a model of several learners."""
MIN_NETWORKS_SHARE = 0.5  # below it, longer training would change the model little


def get_loss_curve(weights: Weights) -> Floats | None:
    """Return the `LOSS_CURVE` in `weights`, or None if it is absent or has another shape.

    A plugin may use the key for an array of its own.
    """
    curve = weights.get(LOSS_CURVE, np.empty(0))
    return curve if curve.size and curve.shape[1:] in ((2,), (3,)) else None


def describe_unfinished_training(weights: Weights) -> str:
    """Return a warning if the networks in `weights` were still improving at their last step.

    That is so if the lowest loss is in the last tenth of the steps, and clearly below all losses in
    the first half. The warning is empty otherwise, and for weights without a loss curve.
    """
    if (curve := get_loss_curve(weights)) is None:
        return ""
    steps, losses = curve[:, 0], curve[:, -1]
    gain = losses[steps <= max(steps[-1] / 2, steps[0])].min() - losses.min()
    if gain <= MAX_CONVERGED_GAIN or steps[np.argmin(losses)] < 0.9 * steps[-1]:
        return ""
    loss_name = "held-out" if curve.shape[1] > 2 else "training"
    return (
        f"the networks were still improving at their last step, {steps[-1]:,.0f}, by their "
        f"{loss_name} loss. More `epochs` may fit better"
    )
