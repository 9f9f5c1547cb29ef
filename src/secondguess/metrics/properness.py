"""Check whether a scoring rule is proper: whether the true distribution minimises its expectation.

A report is the parameter vector of the distribution that a forecaster states. The truth is that of
the distribution from which the outcomes are drawn.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.metrics import families, pointwise
from secondguess.metrics.families import Family

Score = Callable[[Floats, Any], ArrayLike]
"""Maps a report and an array of outcomes to the loss at each outcome."""

TRUTH_COUNT = 5
START_COUNT = 6  # of the minimiser, for each truth
FINITE_DIFFERENCE_STEP = 1e-4
LINE_SEARCH_STEPS = 0.5 ** np.arange(1, 14)
SEARCH_BOUND = 8.0  # in a family's unconstrained coordinates
# Relative to the mean absolute loss. A smaller slope or gain may be numerical error.
SLOPE_TOLERANCE = 1e-5
GAIN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Properness:
    """The result of `check_proper`. It is true if no counter-example was found, which is no proof.

    Attributes:
        failed: The test that found a counter-example (`stationarity`, `curvature` or `search`), or
            None.
        slope: The norm of the expected score's gradient along the family, at `truth`.
        curvature: The least eigenvalue of its Hessian there. If positive, no nearby report ties
            with the truth.
        truth: The truth that failed; or, if none did, the one with the least curvature.
        better: The counter-example: a report whose expected score under `truth` is lower than that
            of `truth` itself.
        gain: By how much it is lower, in the score's units.
    """

    failed: str | None
    slope: float
    curvature: float
    truth: Floats
    better: Floats | None = None
    gain: float = 0.0

    def __bool__(self) -> bool:
        return self.failed is None


def check_proper(
    score: Score, family: Family | None = None, truths: Iterable[ArrayLike] = (), seed: int = 0
) -> Properness:
    """Search for a report whose expected `score` is lower than the true distribution's.

    Args:
        score: A NumPy function `score(report, outcomes)` that returns one loss per outcome. Lower
            is better.
        family: The distributions to search; by default, the simplex of three classes.
        truths: The parameter vectors of the true distributions; by default, five random ones.
        seed: The seed of the random truths and of the minimiser's starting points.

    Returns:
        A `Properness`, which is true if the search found no such report.

    Raises:
        UserError: If a truth is outside `family`, or `score` does not return a finite loss for each
            outcome.
    """
    family, rng = family or families.simplex(), np.random.default_rng(seed)
    dimension = len(family.directions)
    true_parameters = [np.asarray(truth, float) for truth in truths] or [
        family.constrain(point) for point in rng.uniform(-1, 1, (TRUTH_COUNT, dimension))
    ]
    surfaces = [_ScoreSurface(score, family, truth) for truth in true_parameters]
    tests: dict[str, Callable[[_ScoreSurface], Iterable[Floats]]] = {
        "stationarity": _ScoreSurface.propose_along_gradient,
        "curvature": _ScoreSurface.propose_along_least_curvature,
        "search": lambda surface: surface.find_minima(rng.uniform(-4, 4, (START_COUNT, dimension))),
    }
    with np.errstate(all="ignore"):  # reports near the family's boundary may overflow
        for (name, propose_reports), surface in product(tests.items(), surfaces):
            truth = surface.truth
            better = min(propose_reports(surface), key=surface.compute_expectation, default=truth)
            gain = surface.truthful_score - surface.compute_expectation(better)
            if gain > GAIN_TOLERANCE * surface.loss_scale:
                return Properness(name, surface.slope, surface.curvature, truth, better, gain)
    least_curved = min(surfaces, key=lambda surface: surface.curvature)
    return Properness(None, least_curved.slope, least_curved.curvature, least_curved.truth)


class _ScoreSurface:
    """The expected score as a function of the report, under one truth."""

    def __init__(self, score: Score, family: Family, truth: Floats) -> None:
        if truth.shape != family.directions.shape[1:] or not family.is_valid(truth):
            raise UserError(f"the truth {truth.tolist()} is not inside the family")
        self.score, self.family, self.truth = score, family, truth
        self.outcomes, self.probabilities = family.build_quadrature(truth)
        losses = np.asarray(score(truth, self.outcomes), float)
        if losses.shape != self.probabilities.shape or not np.isfinite(losses).all():
            raise UserError(
                f"the score must return a finite loss for each of {len(self.probabilities)} "
                f"outcomes, and does not for the report {truth.tolist()}"
            )
        self.truthful_score = float(self.probabilities @ losses)
        self.loss_scale = self.probabilities @ np.abs(losses)

    def compute_expectation(self, report: Floats) -> float:
        """Return the expected score of `report`; infinite if it is undefined."""
        value = float(self.probabilities @ np.asarray(self.score(report, self.outcomes), float))
        return np.inf if np.isnan(value) else value

    @cached_property
    def gradient(self) -> Floats:
        return self._compute_gradient(self.truth)

    @cached_property
    def hessian(self) -> Floats:
        return self._differentiate(self._compute_gradient, self.truth)

    @property
    def slope(self) -> float:
        return float(np.linalg.norm(self.gradient))

    @property
    def curvature(self) -> float:
        return float(np.linalg.eigvalsh(self.hessian)[0])

    def propose_along_gradient(self) -> Iterator[Floats]:
        """Yield reports in the direction of steepest descent, unless the slope is negligible."""
        if self.slope > SLOPE_TOLERANCE * self.loss_scale:
            yield from self._propose_along(self.gradient, -LINE_SEARCH_STEPS / self.slope)

    def propose_along_least_curvature(self) -> Iterator[Floats]:
        """Yield reports on both sides of the truth, along the Hessian's lowest eigenvector."""
        direction = np.linalg.eigh(self.hessian).eigenvectors[:, 0]
        return self._propose_along(direction, np.hstack([LINE_SEARCH_STEPS, -LINE_SEARCH_STEPS]))

    def find_minima(self, starts: Floats) -> Iterator[Floats]:
        """Yield the local minimum reached from each row of the unconstrained `starts`."""

        def compute_objective(unconstrained: Floats) -> float:
            expectation = self.compute_expectation(self.family.constrain(unconstrained))
            return (expectation - self.truthful_score) / (self.loss_scale or 1)

        for start in starts:
            bounds = [(-SEARCH_BOUND, SEARCH_BOUND)] * len(start)
            yield self.family.constrain(minimize(compute_objective, start, bounds=bounds).x)

    def _propose_along(self, direction: Floats, step_sizes: Floats) -> Iterator[Floats]:
        reports = self.truth + np.outer(step_sizes, direction @ self.family.directions)
        return filter(self.family.is_valid, reports)

    def _compute_gradient(self, report: Floats) -> Floats:
        return self._differentiate(self.compute_expectation, report)

    def _differentiate(self, function: Callable[[Floats], Any], report: Floats) -> Floats:
        """Return the central differences of `function` at `report`, along each direction."""
        steps = FINITE_DIFFERENCE_STEP * self.family.directions
        differences = [function(report + step) - function(report - step) for step in steps]
        return np.array(differences) / (2 * FINITE_DIFFERENCE_STEP)


# Reference scores, whose properness is known. `q` is the report and `y` the outcomes.


def _score_pairs(q: Floats, y: Floats) -> Floats:
    mean, aleatoric, epistemic = q
    mean_error = (y[0] - mean) * (y[1] - mean)
    return pointwise.compute_pair_nll(mean_error, y.var(axis=0, ddof=1), aleatoric, epistemic)


SIMPLEX_SCORES: dict[str, Score] = {
    "log": lambda q, y: -np.log(q[y]),
    "Brier": lambda q, y: q @ q - 2 * q[y] + 1,
    "spherical": lambda q, y: -q[y] / np.linalg.norm(q),
    "linear": lambda q, y: -q[y],
    "1/p": lambda q, y: 1 / q[y],
    "sine of ratios": lambda q, y: np.sin(q[:, None] / q[y]).sum(axis=0),
}
PARAMETRIC_SCORES: dict[str, tuple[Score, Family]] = {
    "Gaussian NLL": (
        lambda q, y: pointwise.compute_gaussian_nll(y - q[0], q[1] ** 2),
        families.gaussians(),
    ),
    "CRPS": (
        lambda q, y: pointwise.compute_gaussian_crps(y - q[0], q[1] ** 2),
        families.gaussians(),
    ),
    "pair_nll": (_score_pairs, families.pairs()),
}
