"""Gaussian process likelihoods, for comparing representations of the inputs or of the target."""

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.core.problem import Problem
from secondguess.gp.kernel import MaternKernel
from secondguess.gp.kriging import StochasticKriging
from secondguess.gp.marginal_likelihood import MarginalLikelihood

MAX_CONDITIONS = 250
MIN_LOG_BAYES_FACTOR = 3  # "strong" evidence on the scale of Kass and Raftery (1995)


def is_better_representation(problem: Problem, candidate_x: Floats) -> bool:
    """Return whether there is strong evidence for the features `candidate_x` over `problem.x`.

    Both are standardised, with a row for each condition. The marginal likelihood is a product of
    one-step-ahead predictive densities, so it needs no validation set.
    """
    log_bayes_factor = _compute_loss(problem, problem.x) - _compute_loss(problem, candidate_x)
    return log_bayes_factor > MIN_LOG_BAYES_FACTOR


def _compute_loss(problem: Problem, x: Floats) -> float:
    """Return the kernel's minimal loss with the features `x`, on a fixed subsample of `problem`."""
    rows = problem.rng().permutation(len(x))[:MAX_CONDITIONS]
    # Without a noise model, the kernel's condition effect absorbs the noise.
    likelihood = MarginalLikelihood(
        x[rows], problem.y.mean[rows], np.zeros(len(rows)), problem.group[rows]
    )
    _, loss = likelihood.fit_kernel(MaternKernel.from_defaults(x.shape[1]))
    return loss


def compute_leave_group_out_loss(problem: Problem) -> float:
    """Return stochastic kriging's leave-group-out negative log-likelihood per measurement.

    It omits a constant. Unlike the marginal likelihood above, it allows the noise variance to
    depend on the inputs. `problem` should have at most `MAX_CONDITIONS`, to be fast.
    """
    y, process = problem.y, StochasticKriging.fit(problem, problem.rng()).mean_process
    mean, variance = process.predict_leave_group_out()
    # A condition's mean and the deviations of its repeats from that mean are independent.
    variance += process.kernel.effect_variances.sum() + process.noise_variance
    loss = np.log(variance) + (y.mean - mean) ** 2 / variance
    if problem.has_enough_repeats:
        aleatoric = process.noise_variance * y.count
        loss += (y.count - 1) * np.log(aleatoric) + y.count * y.scatter / aleatoric
    return float(loss.sum() / len(y.values) / 2)
