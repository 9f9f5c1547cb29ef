"""Maximum a posteriori estimation of a kernel's hyperparameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.gp.kernel import MaternKernel
from secondguess.gp.newton import QuadraticModel, minimise_newton

LOG_LENGTH_SCALE_PRIOR_SD = 1.5
LOG_LENGTH_SCALE_BOUNDS = (-5, 8)
LOG_SIGNAL_VARIANCE_BOUNDS = (-28, 12)
LOG_EFFECT_VARIANCE_BOUNDS = (-28, 4)


@dataclass(frozen=True)
class MarginalLikelihood:
    """The objective of a kernel, for observations with the fields of `GaussianProcess`."""

    x: Floats
    y: Floats
    noise_variance: Floats
    group: Indices

    def fit_kernel(self, start: MaternKernel) -> tuple[MaternKernel, float]:
        """Minimise the loss of `evaluate` from the kernel `start`; return the optimum and loss."""
        bounds = [
            *[LOG_LENGTH_SCALE_BOUNDS] * self.x.shape[1],
            LOG_SIGNAL_VARIANCE_BOUNDS,
            *[LOG_EFFECT_VARIANCE_BOUNDS] * 2,
        ]
        optimum, loss = minimise_newton(self.evaluate, start.log_parameters, np.transpose(bounds))
        return MaternKernel(optimum), loss

    def evaluate(self, log_parameters: Floats) -> QuadraticModel:
        """Return −log(marginal likelihood × prior) and its derivatives in `log_parameters`.

        With Kᵢ the derivative of the covariance K in parameter i, and α = K⁻¹y, the gradient is
        (tr K⁻¹Kᵢ − αᵀKᵢα)/2 (Eq. 5.9). The Hessian is approximated by the average information
        (Kᵢα)ᵀK⁻¹(Kⱼα)/2 of Gilmour et al. (1995), which needs no further cubic work. The prior of
        each length scale is log-normal, with median 2√(feature count).
        """
        kernel, feature_count = MaternKernel(log_parameters), self.x.shape[1]
        covariance = kernel.compute_observation_covariance(
            self.x, self.noise_variance, self.group, out=self._workspace
        )
        factor = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        alpha = cho_solve((factor, True), self.y, check_finite=False)
        precision, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)  # a lower triangle

        z, derivative = kernel.scale_features(self.x), self._workspace[..., 1]
        terms = (
            _differentiate_length_scales(z, derivative, precision, alpha),
            self._differentiate_variances(kernel, precision, alpha),
        )
        traces, products = map(np.hstack, zip(*terms, strict=True))
        information = products.T @ blas.dsymm(1 / 2, precision, products, lower=True)

        prior_precision = np.append(np.full(feature_count, LOG_LENGTH_SCALE_PRIOR_SD**-2), [0] * 3)
        prior_offset = log_parameters - np.log(2 * np.sqrt(feature_count))
        return QuadraticModel(
            loss=(self.y @ alpha + log_determinant + prior_precision @ prior_offset**2) / 2,
            gradient=(traces - alpha @ products) / 2 + prior_precision * prior_offset,
            hessian=information + np.diag(prior_precision),
        )

    def _differentiate_variances(
        self, kernel: MaternKernel, precision: Floats, alpha: Floats
    ) -> tuple[Floats, Floats]:
        """Return tr K⁻¹Kᵢ and the columns Kᵢα, for the signal, condition and group variances."""
        trace = precision.trace()
        group_trace = 2 * precision.sum(where=self._same_group.T) - trace
        group_sums = np.bincount(self._group_index, alpha)[self._group_index]
        traces = kernel.effect_variances * [trace, group_trace]
        products = kernel.effect_variances * np.column_stack([alpha, group_sums])
        # The signal's term is K minus all the others.
        signal_trace = len(alpha) - precision.diagonal() @ self.noise_variance - traces.sum()
        signal_product = self.y - self.noise_variance * alpha - products.sum(axis=1)
        return np.append(signal_trace, traces), np.column_stack([signal_product, products])

    @cached_property
    def _workspace(self) -> Floats:
        """Memory that all evaluations share, which avoids page faults."""
        return np.zeros((len(self.x), len(self.x), 2), order="F")

    @cached_property
    def _same_group(self) -> Mask:
        return self.group[:, None] == self.group

    @cached_property
    def _group_index(self) -> Indices:
        return np.unique(self.group, return_inverse=True)[1]


def _differentiate_length_scales(
    z: Floats, derivative: Floats, precision: Floats, alpha: Floats
) -> tuple[Floats, Floats]:
    """Return tr K⁻¹Kᵢ and the columns Kᵢα, for the length scale of each scaled feature in `z`.

    Kᵢ is `derivative` times the squared differences of feature i, divided by 3. Expanding the
    squares gives matrix products, so no Kᵢ is formed. `derivative` is overwritten.
    """

    def multiply(matrix: Floats, vector: Floats) -> Floats:
        """Return (`matrix` ∘ squared differences / 3) @ `vector`, as (condition, feature)."""
        column = vector[:, None]
        moments = blas.dsymm(1 / 3, matrix, np.hstack([column, column * z, column * z**2]), lower=1)
        zeroth, first, second = np.split(moments, [1, 1 + z.shape[1]], axis=1)
        return z**2 * zeroth - 2 * z * first + second

    np.fill_diagonal(derivative, 0)  # its terms would only cancel
    products = multiply(derivative, alpha)
    derivative *= precision
    return multiply(derivative, np.ones(len(z))).sum(axis=0), products
