"""Likelihoods: how a network's raw outputs parametrise a distribution, and the resulting losses.

The Gaussian losses are functions, and need only a summary of each condition's repeats. The
`Likelihood` classes also cover other families, and score individual measurements.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from secondguess.core.arrays import Floats
from secondguess.core.problem import MIN_VARIANCE
from secondguess.densities import kernels
from secondguess.densities.mixture import Mixture
from secondguess.nn.data import Batch
from secondguess.nn.mlp import Network

Loss = Callable[[Network, Batch, float], Tensor]
"""A function from a network, a batch and the exponent β to (member, row) losses."""

DensityName = Literal["gaussian", "student", "mixture", "hermite"]

DEFAULT_COMPONENT_COUNT = 3
DEFAULT_TERM_COUNT = 12
MAX_TERM_COUNT = 24
MIN_DEGREES_OF_FREEDOM = 2.2  # at 2, the variance is infinite
MIN_COMPONENT_SCALE = 0.1  # tied values would otherwise collapse a component
DENSITY_EPSILON = kernels.DENSITY_EPSILON * math.pi**0.5  # rescaled for He₀ = 1
FIRST_COEFFICIENT_OFFSET = 5.0  # added to that of ψ₀; a larger one slows the learning of a shape


def decode_gaussian(outputs: Tensor) -> tuple[Tensor, ...]:
    """Split (member, output, row) `outputs` into a mean and one variance per further output."""
    mean, *raw_variances = outputs.unbind(dim=1)
    return mean, *(softplus(values) + MIN_VARIANCE for values in raw_variances)


def compute_mixture_moments(means: Tensor, variances: Tensor) -> dict[str, Tensor]:
    """Return `mean`, `aleatoric` and `epistemic` of an equal mixture along the first axis.

    By the law of total variance, these are the mean of `means`, the mean of `variances` and the
    variance of `means`.
    """
    mean = means.mean(dim=0)
    epistemic = (means - mean).square().mean(dim=0)
    return {"mean": mean, "aleatoric": variances.mean(dim=0), "epistemic": epistemic}


def compute_beta_nll(squared_residual: Tensor, variance: Tensor, beta: float) -> Tensor:
    """Return β-NLL (Seitzer et al. 2022), doubled and without its constant.

    That is sg(σ^2β)(log σ² + r²/σ²), where sg stops the gradient.
    """
    return (variance.log() + squared_residual / variance) * variance.detach() ** beta


def compute_summary_nll(outputs: Tensor, mean: Tensor, scatter: Tensor, beta: float) -> Tensor:
    """Return the average β-NLL, under Gaussian `outputs`, of repeats with `mean` and `scatter`."""
    predicted_mean, variance = decode_gaussian(outputs)
    return compute_beta_nll((mean - predicted_mean).square() + scatter, variance, beta)


def compute_gaussian_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    """Return the `Loss` of a network that predicts a mean and a variance in one pass."""
    return compute_summary_nll(network(batch.x), batch.mean, batch.scatter, beta)


def compute_repeats_nll(
    batch: Batch, mean: Tensor | float, aleatoric: Tensor, epistemic: Tensor, beta: float
) -> Tensor:
    """Return the β-NLL of ȳ ~ N(μ, e + a/n), plus that of (n − 1)s²/a ~ χ² per degree of freedom.

    μ, a and e are the (member, row) predictions `mean`, `aleatoric` and `epistemic`. For n = 2
    repeats this is their joint likelihood. For more, the χ² term would otherwise dominate.
    """
    count = batch.repeat_count
    sample_variance = batch.scatter * count / (count - 1).clamp(min=1)
    mean_nll = compute_beta_nll((batch.mean - mean).square(), epistemic + aleatoric / count, beta)
    return mean_nll + compute_beta_nll(sample_variance, aleatoric, beta) * (count > 1)


class Likelihood(ABC):
    """A family of distributions, parametrised by a network's (member, output, row) outputs.

    The first two outputs give a location and a squared scale, as in `decode_gaussian`. The others
    are the `raw` shape parameters of z = (y − location)/scale, which is about N(0, 1) while they
    are small.
    """

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The number of outputs that the network must have."""

    @abstractmethod
    def _compute_log_density(self, raw: Tensor, z: Tensor) -> Tensor:
        """Return the log density of the (member, row) values `z`."""

    @abstractmethod
    def _build_base_distribution(self, raw: Tensor) -> Mixture:
        """Return the distribution of z for each member and row."""

    def compute_nll(self, outputs: Tensor, y: Tensor, beta: float = 0.0) -> Tensor:
        """Return −log p(y) for (member, row) `y`, weighted by sg(scale^2β) as in β-NLL."""
        gaussian_outputs, raw = outputs.split([2, self.output_count - 2], dim=1)
        location, squared_scale = decode_gaussian(gaussian_outputs)
        inverse_scale = squared_scale.rsqrt()
        z = (y - location) * inverse_scale
        log_density = self._compute_log_density(raw, z) + inverse_scale.log()
        return log_density * -(squared_scale.detach() ** beta)

    def build_distribution(self, outputs: Tensor) -> Mixture:
        """Return the distribution of y that `outputs` describe, for each member and row."""
        outputs = outputs.detach().double().cpu()
        location, squared_scale = decode_gaussian(outputs[:, :2])
        base = self._build_base_distribution(outputs[:, 2:])
        return base.affine(location.numpy(), squared_scale.sqrt().numpy())


class GaussianLikelihood(Likelihood):
    """A Gaussian, which has no shape parameters."""

    output_count = 2

    def _compute_log_density(self, raw: Tensor, z: Tensor) -> Tensor:
        return -(z.square() + math.log(2 * math.pi)) / 2

    def _build_base_distribution(self, raw: Tensor) -> Mixture:
        return _build_single_component(kernels.Normal(raw.mT[:, :, None].numpy()), scale=1)


class StudentLikelihood(Likelihood):
    """Student's t, with predicted degrees of freedom ν."""

    output_count = 3

    def _decode_degrees_of_freedom(self, raw: Tensor) -> Tensor:
        return MIN_DEGREES_OF_FREEDOM + (2 + raw[:, 0]).clamp(max=6).exp()

    def _compute_log_density(self, raw: Tensor, z: Tensor) -> Tensor:
        # torch.distributions would validate its arguments, which synchronises a GPU.
        nu = self._decode_degrees_of_freedom(raw)
        exponent = (nu + 1) / 2
        log_normaliser = exponent.lgamma() - (nu / 2).lgamma() - (math.pi * nu).log() / 2
        return log_normaliser - exponent * (z.square() / nu).log1p()

    def _build_base_distribution(self, raw: Tensor) -> Mixture:
        nu = self._decode_degrees_of_freedom(raw)
        return _build_single_component(kernels.Student(nu[..., None, None].numpy()), scale=1)


@dataclass(frozen=True)
class GaussianMixtureLikelihood(Likelihood):
    """A mixture of `component_count` Gaussians."""

    component_count: int

    @property
    def output_count(self) -> int:
        return 2 + 3 * self.component_count

    def _decode_components(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log weights, locations and scales, each (member, component, row)."""
        logit, offset, raw_scale = raw.chunk(3, dim=1)
        # Distinct initial locations break the symmetry between the components.
        initial = torch.linspace(-1, 1, self.component_count, dtype=raw.dtype, device=raw.device)
        log_weight, location = logit.log_softmax(dim=1), offset + initial[:, None]
        return log_weight, location, softplus(raw_scale) + MIN_COMPONENT_SCALE

    def _compute_log_density(self, raw: Tensor, z: Tensor) -> Tensor:
        log_weight, location, scale = self._decode_components(raw)
        log_terms = log_weight - scale.log() - ((z[:, None] - location) / scale).square() / 2
        return log_terms.logsumexp(dim=1) - math.log(2 * math.pi) / 2

    def _build_base_distribution(self, raw: Tensor) -> Mixture:
        log_weight, location, scale = (values.mT.numpy() for values in self._decode_components(raw))
        return Mixture(np.exp(log_weight), location, scale)


@dataclass(frozen=True)
class HermiteLikelihood(Likelihood):
    """λ(c₁·ψ)² + (1 − λ)(c₂·ψ)², where ψ is the first `term_count` Hermite functions.

    √λ c₁ and √(1 − λ) c₂ together form one unit vector. ψ₀² is the density of N(0, ½), so the
    functions are evaluated at z/√2.
    """

    term_count: int

    @property
    def output_count(self) -> int:
        return 2 + 2 * self.term_count

    def _decode_coefficients(self, raw: Tensor) -> Tensor:
        """Return both series' coefficients, unnormalised, and in float64 against tail overflow."""
        return raw + _get_coefficient_offsets(self.term_count, raw.device)

    def _compute_log_density(self, raw: Tensor, z: Tensor) -> Tensor:
        coefficients = self._decode_coefficients(raw)
        polynomials = _HermitePolynomials.apply(z, self.term_count)
        series = torch.linalg.vecdot(coefficients.unflatten(1, (2, -1)), polynomials, dim=2)
        factor = series.square().sum(dim=1) / coefficients.square().sum(dim=1) + DENSITY_EPSILON
        return factor.log().to(z.dtype) - (z.square() + math.log(2 * math.pi)) / 2

    def _build_base_distribution(self, raw: Tensor) -> Mixture:
        coefficients = normalize(self._decode_coefficients(raw), dim=1)
        kernel = kernels.SquaredHermite(coefficients.mT[:, :, None].numpy())
        return _build_single_component(kernel, scale=2**0.5)


def build_likelihood(name: DensityName, component_count: int, term_count: int) -> Likelihood:
    """Return the family `name`. Only `mixture` uses `component_count`; `hermite`, `term_count`."""
    match name:
        case "gaussian":
            return GaussianLikelihood()
        case "student":
            return StudentLikelihood()
        case "mixture":
            return GaussianMixtureLikelihood(component_count)
        case "hermite":
            return HermiteLikelihood(term_count)


class _HermitePolynomials(torch.autograd.Function):
    """Heₖ(z)/√k!, as (member, 1, k, row). torch evaluates them in one call, with no gradient."""

    @staticmethod
    def forward(context: Any, z: Tensor, term_count: int) -> Tensor:
        orders, norms = _get_orders_and_norms(term_count, z.device)
        values = torch.special.hermite_polynomial_he(z.double()[:, None, None], orders).mul_(norms)
        context.save_for_backward(values)
        context.sqrt_orders = orders[1:].sqrt()
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (values,) = context.saved_tensors
        return (gradient[:, :, 1:] * values[:, :, :-1] * context.sqrt_orders).sum(dim=(1, 2)), None


@cache
def _get_orders_and_norms(term_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    orders = torch.arange(term_count, dtype=torch.float64, device=device)[:, None]
    return orders, (-(orders + 1).lgamma() / 2).exp()


@cache
def _get_coefficient_offsets(term_count: int, device: torch.device) -> Tensor:
    first_unit_vector = torch.eye(2 * term_count, 1, dtype=torch.float64, device=device)
    return FIRST_COEFFICIENT_OFFSET * first_unit_vector


def _build_single_component(kernel: kernels.Kernel, scale: float) -> Mixture:
    ones: Floats = np.ones(kernel.parameters.shape[:-1])
    return Mixture(ones, 0 * ones, scale * ones, kernel)
