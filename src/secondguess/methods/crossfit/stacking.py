"""Stacking: a convex combination of the networks' mean and the Gaussian process's mean."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from secondguess.core.arrays import Floats
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.methods.crossfit.base_learners import GaussianProcessFit, MeanVariance, NetworkFit

WEIGHT_GRID = (np.arange(200) + 0.5) / 200
# With fewer conditions than this, selecting the networks' stage makes their out-of-fold error
# optimistic, so the prior favours the Gaussian process.
SMALL_SAMPLE_SIZE = 100
VARIANCE_TOLERANCE = 3  # in multiples of the networks' average variance


def estimate_stacking_weight(y: Floats, first: Floats, second: Floats) -> tuple[float, float]:
    """Return the least-squares weight of `first` against `second` as predictions of `y`.

    The second result is the sandwich estimate of that weight's variance.
    """
    difference, second_residual = first - second, y - second
    sum_of_squares = difference @ difference + MIN_VARIANCE
    estimate = difference @ second_residual / sum_of_squares
    residual = second_residual - np.clip(estimate, 0, 1) * difference
    return float(estimate), float(np.sum((difference * residual) ** 2) / sum_of_squares**2)


class StackingWeights(NamedTuple):
    """The networks have the weight `network_weight` × local factor; the process has the rest."""

    network_weight: float
    """The networks' weight where their variance equals `average_network_variance`."""
    average_network_variance: float

    @classmethod
    def fit(cls, y: Floats, networks: MeanVariance, gp: MeanVariance) -> Self:
        """Estimate the weights from out-of-fold predictions of the sample means `y`.

        `network_weight` is a posterior mean. Its likelihood is Gaussian about the least-squares
        weight.
        """
        estimate, estimate_variance = estimate_stacking_weight(y, networks.mean, gp.mean)
        log_prior = -np.log(WEIGHT_GRID) / 2 - WEIGHT_GRID * SMALL_SAMPLE_SIZE / len(y)
        log_likelihood = -((WEIGHT_GRID - estimate) ** 2) / (estimate_variance + MIN_VARIANCE) / 2
        network_weight = WEIGHT_GRID @ softmax(log_prior + log_likelihood)
        return cls(network_weight, networks.variance.mean() + MIN_VARIANCE)

    def compute_local_factor(self, networks: MeanVariance) -> Floats:
        """Return the factor on `network_weight` at each row.

        It is 1 at the networks' average variance, and tends to 0 as their variance grows, as it
        does in a region without data.
        """
        relative_variance = networks.variance / self.average_network_variance
        inflation = (VARIANCE_TOLERANCE + relative_variance) / (VARIANCE_TOLERANCE + 1)
        return 1 / (self.network_weight + (1 - self.network_weight) * inflation)

    def combine_values(
        self, network_values: Floats, gp_values: Floats, local_factor: Floats
    ) -> Floats:
        """Return the weighted average of `network_values` and `gp_values` at each row."""
        return gp_values + self.network_weight * local_factor * (network_values - gp_values)

    def to_array(self) -> Floats:
        """Return the array that a saved model stores."""
        return np.array([self.network_weight, self.average_network_variance])

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        """Rebuild the weights from the result of `to_array`."""
        return cls(network_weight=array[0], average_network_variance=array[1])


class StackedFit(NamedTuple):
    """The stacking weights of one problem, and their results at its training conditions."""

    weights: StackingWeights
    local_factor: Floats
    mean: Floats
    """The out-of-fold stacked mean."""
    in_sample_shift: Floats


def stack_learners(
    problem: Problem, network_fit: NetworkFit, gp_fit: GaussianProcessFit
) -> StackedFit:
    """Fit the stacking weights of `problem`, and apply them to both learners' predictions."""
    networks, gp = network_fit.out_of_fold, gp_fit.out_of_fold
    weights = StackingWeights.fit(problem.y.mean, networks, gp)
    local_factor = weights.compute_local_factor(networks)
    mean = weights.combine_values(networks.mean, gp.mean, local_factor)
    shift = weights.combine_values(
        network_fit.in_sample_shift, gp_fit.in_sample_shift, local_factor
    )
    return StackedFit(weights, local_factor, mean, shift)
