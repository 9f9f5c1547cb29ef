"""Stochastic kriging (Ankenman et al. 2010): regression with input-dependent noise.

One Gaussian process is fitted to the logarithm of each condition's sample variance s². It gives the
noise variance of each condition's sample mean, to which a second process is fitted.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, polygamma

from secondguess.core.arrays import Floats, Weights
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.core.serialization import flatten_state, get_substate
from secondguess.gp.process import GaussianProcess

# Candidate intercepts of `NoiseModel`, relative to the average noise variance.
RELATIVE_INTERCEPTS = np.append(0, np.geomspace(1e-6, 10, 29))


@dataclass(frozen=True)
class NoiseModel:
    """The noise variance of one measurement, as slope · exp(f(x)) + intercept."""

    log_variance_process: GaussianProcess
    """The process whose posterior mean is f."""
    coefficients: Floats
    """The slope and the intercept. They make the model fit s² even where s² has outliers."""

    @classmethod
    def fit(cls, problem: Problem, rng: np.random.Generator) -> tuple[Self, Floats]:
        """Fit the model to the conditions of `problem` that have repeats.

        Returns:
            The model, and its leave-group-out noise variance at every condition of `problem`.
        """
        is_repeated = problem.y.count > 1
        x, group = problem.x[is_repeated], problem.group[is_repeated]
        sample_variance = _floor_sample_variance(problem.y.variance[is_repeated])
        # s² is gamma distributed. Its shape is half its degrees of freedom, and the estimate of
        # the log-variance below is unbiased, with variance ψ′(shape).
        gamma_shape = (problem.y.count[is_repeated] - 1) / 2
        log_variance = np.log(sample_variance * gamma_shape) - digamma(gamma_shape)
        process = GaussianProcess.fit(
            x, log_variance - log_variance.mean(), polygamma(1, gamma_shape), group, rng
        )

        relative_variance = np.empty(len(problem.x))
        relative_variance[is_repeated] = np.exp(process.predict_leave_group_out()[0])
        relative_variance[~is_repeated] = np.exp(process.predict_mean(problem.x[~is_repeated]))
        coefficients = _fit_coefficients(
            relative_variance[is_repeated], sample_variance, gamma_shape
        )
        slope, intercept = coefficients
        return cls(process, coefficients), slope * relative_variance + intercept

    def predict(self, x: Floats) -> Floats:
        """Return the noise variance at each row of the (row, feature) array `x`."""
        slope, intercept = self.coefficients
        return slope * np.exp(self.log_variance_process.predict_mean(x)) + intercept

    def to_weights(self) -> Weights:
        """Return the arrays that a saved model stores."""
        return self.log_variance_process.to_weights() | {"line": self.coefficients}

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Rebuild a model from the result of `to_weights`."""
        return cls(GaussianProcess.from_weights(weights), weights["line"])


@dataclass(frozen=True)
class StochasticKriging:
    """A Gaussian process on the sample means, with noise variances from a `NoiseModel`."""

    mean_process: GaussianProcess
    noise_model: NoiseModel | None
    """None if there are too few repeats. The kernel's random effects then absorb the noise."""

    @classmethod
    def fit(cls, problem: Problem, rng: np.random.Generator) -> Self:
        """Fit both processes to `problem`; `rng` draws the subsamples for their kernels."""
        noise_model, noise_variance = (
            NoiseModel.fit(problem, rng) if problem.has_enough_repeats else (None, 0.0)
        )
        mean_process = GaussianProcess.fit(
            problem.x, problem.y.mean, noise_variance / problem.y.count, problem.group, rng
        )
        return cls(mean_process, noise_model)

    def sparsify(self) -> Self:
        """Return a copy whose processes predict faster: see `GaussianProcess.sparsify`."""
        noise_model = self.noise_model and replace(
            self.noise_model, log_variance_process=self.noise_model.log_variance_process.sparsify()
        )
        return type(self)(self.mean_process.sparsify(), noise_model)

    def predict_noise_variance(self, x: Floats) -> Floats:
        """Return the noise variance at each row of `x`, or zeros if there is no noise model."""
        return self.noise_model.predict(x) if self.noise_model else np.zeros(len(x))

    def to_weights(self) -> Weights:
        """Return the arrays that a saved model stores."""
        noise_weights = self.noise_model.to_weights() if self.noise_model else {}
        return flatten_state(mean=self.mean_process.to_weights(), noise=noise_weights)

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Rebuild a model from the result of `to_weights`."""
        noise_weights = get_substate(weights, "noise")
        return cls(
            GaussianProcess.from_weights(get_substate(weights, "mean")),
            NoiseModel.from_weights(noise_weights) if noise_weights else None,
        )


def _floor_sample_variance(sample_variance: Floats) -> Floats:
    """Replace zeros by half the smallest positive `sample_variance`.

    Rounded repeats can be equal, which shows only that the noise is below their resolution.
    """
    positive = sample_variance[sample_variance > MIN_VARIANCE]
    return np.maximum(sample_variance, positive.min() / 2 if len(positive) else MIN_VARIANCE)


def _fit_coefficients(
    relative_variance: Floats, sample_variance: Floats, gamma_shape: Floats
) -> Floats:
    """Return the slope and intercept that maximise the gamma likelihood of `sample_variance`.

    The slope has a closed form for each offset of `relative_variance` on a grid.
    """
    offsets = RELATIVE_INTERCEPTS * relative_variance.mean()
    candidates = relative_variance + offsets[:, None]
    slopes = np.average(sample_variance / candidates, axis=1, weights=gamma_shape)
    best_index = (np.log(slopes[:, None] * candidates) @ gamma_shape).argmin()
    return slopes[best_index] * np.array([1, offsets[best_index]])
