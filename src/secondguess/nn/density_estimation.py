"""Density estimation: a `Likelihood` fitted directly to a sample, without a network."""

from typing import NamedTuple, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from torch import Tensor

from secondguess.core.arrays import Floats, convert_tensors
from secondguess.core.errors import UserError, check_name
from secondguess.densities.mixture import Mixture
from secondguess.nn.devices import configure_cpu, enable_autograd
from secondguess.nn.likelihoods import MAX_TERM_COUNT, DensityName, Likelihood, build_likelihood

MIN_SAMPLE_SIZE = 10
CANDIDATE_SIZES = {"hermite": [1, 3, 4, 6, 8, 12, 16, 24], "mixture": [1, 2, 3, 4, 5]}
DEFAULT_START_COUNT = 4
SCREENING_SAMPLE_SIZE = 2000
PRIOR_SD = 3.0  # of each raw shape parameter
MIN_RAW_SCALE = -4.0


class DensityFit(NamedTuple):
    """A fitted distribution, and its negative log-likelihood per value, in nats."""

    distribution: Mixture
    nll: float


def fit_density(
    sample: ArrayLike, density: DensityName = "hermite", size: int | None = None
) -> Mixture:
    """Fit a density to a sample, by maximum a posteriori with a weak prior towards a Gaussian.

    Args:
        sample: At least 10 finite values in one dimension, not all equal.
        density: The family: `gaussian`, `student`, `mixture` or `hermite`.
        size: The number of Hermite terms or mixture components, from 1 to 24. By default, AIC
            selects it.

    Returns:
        The distribution, in the units of `sample`.

    Raises:
        UserError: An argument is outside the limits above.
    """
    check_name("density", density, get_args(DensityName))
    values = np.asarray(convert_tensors(sample), float)
    if values.ndim != 1 or len(values) < MIN_SAMPLE_SIZE or not np.isfinite(values).all():
        raise UserError(
            f"the sample must be a list of at least {MIN_SAMPLE_SIZE} finite numbers; it has "
            f"shape {values.shape} and {np.sum(~np.isfinite(values))} non-finite values"
        )
    if np.ptp(values) == 0:
        raise UserError(f"the sample has no density: its values are all equal to {values[0]:g}")
    if size is not None and not 1 <= size <= MAX_TERM_COUNT:
        raise UserError(f"size must be from 1 to {MAX_TERM_COUNT}, not {size}")

    sizes = [size] if size else CANDIDATE_SIZES.get(density, [1])
    candidates = [build_likelihood(density, count, count) for count in sizes]
    fits = [fit_likelihood(likelihood, values) for likelihood in candidates]
    half_aics = [
        len(values) * fit.nll + likelihood.output_count
        for fit, likelihood in zip(fits, candidates, strict=True)
    ]
    return fits[int(np.argmin(half_aics))].distribution


@enable_autograd()
def fit_likelihood(
    likelihood: Likelihood, values: Floats, start_count: int = DEFAULT_START_COUNT
) -> DensityFit:
    """Fit the parameters of `likelihood` to the one-dimensional `values`.

    `start_count` random starts are optimised together on a subsample, and then the best of them
    on all values.
    """
    rng, centre = np.random.default_rng(0), np.median(values)
    scale = np.abs(values - centre).mean()
    y = torch.as_tensor(rng.permutation(values - centre) / scale)
    starts = rng.normal(0, 0.5, (start_count, likelihood.output_count, 1))
    with configure_cpu(max_width=1):
        outputs, nll = _maximise_posterior(likelihood, starts, y[:SCREENING_SAMPLE_SIZE])
        outputs, nll = _maximise_posterior(likelihood, outputs[[nll.argmin()]], y)
    distribution = likelihood.build_distribution(torch.as_tensor(outputs)).take((0, 0))
    return DensityFit(distribution.affine(centre, scale), nll.item() + np.log(scale))


def _maximise_posterior(likelihood: Likelihood, starts: Floats, y: Tensor) -> tuple[Floats, Floats]:
    """Run L-BFGS-B from the (start, output, 1) `starts`; return the optima and their mean NLLs."""

    def compute_mean_nll(outputs: Tensor) -> Tensor:
        return likelihood.compute_nll(outputs, y).mean(dim=1)

    def compute_loss_and_gradient(flat_outputs: Floats) -> tuple[float, Floats]:
        outputs = torch.tensor(flat_outputs.reshape(starts.shape), requires_grad=True)
        nll = compute_mean_nll(outputs).sum()
        loss = nll + (outputs[:, 2:] / PRIOR_SD).square().sum() / (2 * len(y))
        return loss.item(), torch.autograd.grad(loss, outputs)[0].numpy().ravel()

    lower_bounds = np.full(starts.shape, -np.inf)
    lower_bounds[:, 1] = MIN_RAW_SCALE
    result = minimize(
        compute_loss_and_gradient,
        starts.ravel(),
        jac=True,
        bounds=[(bound, None) for bound in lower_bounds.ravel()],
        options={"maxiter": 300, "ftol": 1e-7},
    )
    optima = result.x.reshape(starts.shape)
    return optima, compute_mean_nll(torch.as_tensor(optima)).numpy()
