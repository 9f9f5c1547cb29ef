"""The posterior of a Gaussian process, given observations with known noise variances."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from secondguess.core.arrays import Floats, Indices, Mask, Weights
from secondguess.gp.inducing import build_sparse_posterior, select_inducing_indices
from secondguess.gp.kernel import MaternKernel
from secondguess.gp.marginal_likelihood import MarginalLikelihood
from secondguess.gp.posterior import Posterior

MAX_CONDITIONS = 2000  # time is cubic in the number of conditions, and memory is quadratic
MAX_KERNEL_FIT_CONDITIONS = 500
# The marginal likelihood has local optima that explain everything as signal, or as noise.
INITIAL_LENGTH_SCALES = (0.25, 1.0)


@dataclass(frozen=True)
class GaussianProcess:
    """A zero-mean Gaussian process, conditioned on one observation per condition."""

    x: Floats
    """(condition, feature) inputs."""
    y: Floats
    """(condition,) observations, centred to match the zero prior mean."""
    noise_variance: Floats
    """(condition,) variance of each observation."""
    group: Indices
    """(condition,) group labels. The conditions of a group have one random effect in common."""
    kernel: MaternKernel
    inducing_indices: Indices | None = None
    """The conditions on which `predict` and `predict_mean` are based; None means all of them."""

    @classmethod
    def fit(
        cls, x: Floats, y: Floats, noise_variance: Floats, group: Indices, rng: np.random.Generator
    ) -> Self:
        """Return the process with the best kernel from several starting points.

        The arrays become the fields of the same names. `rng` draws the subsample, of at most
        `MAX_KERNEL_FIT_CONDITIONS`, to which the kernel is fitted.
        """
        starts = [MaternKernel.from_defaults(x.shape[1], scale) for scale in INITIAL_LENGTH_SCALES]
        process = cls(x, y, noise_variance, group, starts[0])
        likelihood = process._draw_subsample(np.ones(len(x), bool), rng)
        optima = [likelihood.fit_kernel(start) for start in starts]
        best_kernel, _ = min(optima, key=lambda optimum: optimum[1])
        return replace(process, kernel=best_kernel)

    def refit_kernel(self, mask: Mask, rng: np.random.Generator) -> Self:
        """Return a copy with the same observations, and a kernel fitted only to those in `mask`."""
        kernel, _ = self._draw_subsample(mask, rng).fit_kernel(self.kernel)
        return replace(self, kernel=kernel, inducing_indices=None)

    def select_conditions(self, index: Mask | Indices) -> Self:
        """Return a copy with the same kernel, and only the observations at `index`."""
        return type(self)(*self._select_observations(index), self.kernel)

    def sparsify(self) -> Self:
        """Return a copy that predicts from inducing points, if a few of them are accurate."""
        indices = select_inducing_indices(self._exact_posterior, self._build_sparse_posterior)
        return replace(self, inducing_indices=indices)

    def predict_mean(self, x: Floats) -> Floats:
        """Return the posterior mean at each row of the (row, feature) array `x`."""
        return self._posterior.predict_mean(x)

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the smooth component's posterior mean and variance at each row of `x`.

        The variance at a new condition is this plus the sum of `kernel.effect_variances`.
        """
        return self._posterior.predict(x)

    def predict_covariance(self, x: Floats) -> Floats:
        """Return the (row, row) posterior covariance at new conditions `x`, with random effects."""
        covariance = self._posterior.predict_covariance(x)
        covariance[np.diag_indices_from(covariance)] += self.kernel.effect_variances.sum()
        return covariance

    def predict_leave_group_out(self, mask: Mask | None = None) -> tuple[Floats, Floats]:
        """Return what `predict` would at each condition, had its group not been observed.

        This is the closed form of Eq. 5.12, extended to blocks. The kernel is not refitted. A
        `mask` of whole groups restricts the result to them, at about half the cost.
        """
        process, start = self, 0
        if mask is not None:
            process, start = self.select_conditions(mask.argsort(stable=True)), int(np.sum(~mask))
        # The trailing block of K⁻¹ depends only on the trailing block of K's Cholesky factor.
        posterior = process._exact_posterior
        inverse_factor, _ = lapack.dtrtri(posterior.factor[start:, start:], lower=True)
        _, y, noise_variance, group = process._select_observations(slice(start, None))
        alpha = posterior.coefficients[start:]

        variance = 1 / np.vecdot(inverse_factor.T, inverse_factor.T)
        residual = variance * alpha
        labels, group_sizes = np.unique(group, return_counts=True)
        for label in labels[group_sizes > 1]:
            indices = np.flatnonzero(group == label)
            columns = inverse_factor[:, indices]
            covariance = np.linalg.inv(columns.T @ columns)
            residual[indices] = covariance @ alpha[indices]
            variance[indices] = covariance.diagonal()
        smooth_variance = variance - noise_variance - self.kernel.effect_variances.sum()
        return y - residual, self.kernel.clip_variance(smooth_variance)

    def compute_precision(self) -> Floats:
        """Return the inverse of the (condition, condition) prior covariance of the observations."""
        lower_triangle, _ = lapack.dpotri(self._exact_posterior.factor, lower=True)
        return lower_triangle + np.tril(lower_triangle, -1).T

    def to_weights(self) -> Weights:
        """Return the arrays that a saved model stores."""
        inducing = {} if self.inducing_indices is None else {"inducing": self.inducing_indices}
        return inducing | {
            "x": self.x,
            "y": self.y,
            "noise": self.noise_variance,
            "group": self.group.astype(float),
            "kernel": self.kernel.log_parameters,
        }

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Rebuild a process from the result of `to_weights`."""
        return cls(
            x=weights["x"],
            y=weights["y"],
            noise_variance=weights["noise"],
            group=weights["group"].astype(np.intp),
            kernel=MaternKernel(weights["kernel"]),
            inducing_indices=weights.get("inducing"),
        )

    @cached_property
    def _posterior(self) -> Posterior:
        if self.inducing_indices is None:
            return self._exact_posterior
        return self._build_sparse_posterior(self.inducing_indices)

    @cached_property
    def _exact_posterior(self) -> Posterior:
        covariance = self.kernel.compute_observation_covariance(
            self.x, self.noise_variance, self.group
        )
        factor = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
        alpha = cho_solve((factor, True), self.y, check_finite=False)
        return Posterior(self.kernel, self.x, alpha, factor)

    def _build_sparse_posterior(self, indices: Indices) -> Posterior:
        observations = self.x, self.y, self.noise_variance, self.group
        return build_sparse_posterior(self.kernel, *observations, indices)

    def _draw_subsample(self, mask: Mask, rng: np.random.Generator) -> MarginalLikelihood:
        """Return the marginal likelihood of a random subsample of `mask`."""
        indices = np.sort(rng.permutation(np.flatnonzero(mask))[:MAX_KERNEL_FIT_CONDITIONS])
        return MarginalLikelihood(*self._select_observations(indices))

    def _select_observations(
        self, index: Mask | Indices | slice
    ) -> tuple[Floats, Floats, Floats, Indices]:
        return self.x[index], self.y[index], self.noise_variance[index], self.group[index]
