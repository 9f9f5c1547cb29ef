"""Newton's method with bounds, for an objective that costs more than a linear solve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.core.arrays import Floats

MAX_ITERATIONS = 60
LOSS_TOLERANCE = 0.01  # the predicted decrease below which the search ends
INITIAL_RADIUS, MAX_RADIUS = 2.0, 6.0  # the approximate limit of each parameter's step
MIN_DAMPING = 1e-6  # the Hessian may be singular


class QuadraticModel(NamedTuple):
    """An objective's value and derivatives at one point."""

    loss: float
    gradient: Floats
    hessian: Floats
    """A positive semi-definite approximation."""


def minimise_newton(
    evaluate: Callable[[Floats], QuadraticModel], start: Floats, bounds: Floats
) -> tuple[Floats, float]:
    """Return a local minimum of `evaluate` within the (2, parameter) `bounds`, and its loss.

    The search begins at the (parameter,) point `start`. As in a trust-region method, the radius of
    a step grows while the quadratic model predicts the loss well, and shrinks if it does not.
    """
    point, model, radius = start, evaluate(start), INITIAL_RADIUS
    for _ in range(MAX_ITERATIONS):
        step = _compute_step(model, (bounds - point).clip(-radius, radius))
        predicted_decrease = -step @ (model.gradient + model.hessian @ step / 2)
        if predicted_decrease < LOSS_TOLERANCE:
            break
        candidate = evaluate(point + step)
        agreement = (model.loss - candidate.loss) / predicted_decrease
        if agreement > 0:
            point, model = point + step, candidate
        if agreement > 0.75:
            radius = min(2 * radius, MAX_RADIUS)
        elif not agreement > 0.25:
            radius = np.abs(step).max() / 2
    return point, model.loss


def _compute_step(model: QuadraticModel, bounds: Floats) -> Floats:
    """Return a damped Newton step within the (2, parameter) `bounds`, which contain zero.

    Without any curvature, the damping takes each parameter just to the bound that its gradient
    points away from (Coleman and Li 1996). It vanishes at an interior optimum.
    """
    distance = np.where(model.gradient > 0, -bounds[0], bounds[1]).clip(min=1e-12)
    damping = np.abs(model.gradient) / distance + MIN_DAMPING
    step = np.linalg.solve(model.hessian + np.diag(damping), -model.gradient)
    # Shortening the whole step, unlike clipping each parameter, keeps it a descent direction.
    return (step * min(1, np.abs(bounds).max() / np.abs(step).max(initial=1e-12))).clip(*bounds)
