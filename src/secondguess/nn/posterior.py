"""The posterior of a Bayesian network (Neal 1996), in coordinates in which chains mix quickly.

Each group of weights is Gaussian, with a precision that has a Gamma prior. The groups are each
input's weights, each further weight matrix, each hidden layer's biases, and each output's weights.

The mean is linear in its output weights, so they are integrated out, and drawn afterwards. The
other weights are non-centred. The gradient is in closed form, in NumPy: on arrays this small,
autograd takes twice as long. A position (chain, parameter) holds, in order:

    the hidden layers' parameters, and the variance's output weights, divided by their scales;
    the logarithm of each group's scale, which is its prior standard deviation;
    the variance output's average over the training conditions.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import expit

from secondguess.core.arrays import Array, Floats, Indices, Weights
from secondguess.core.problem import MIN_VARIANCE, Problem
from secondguess.nn.hmc import MassMatrix


class ScalePrior(NamedTuple):
    """The prior of a group's precision, a Gamma distribution with the mean 1/`scale`²."""

    scale: float
    shape: float

    def divide_among(self, fan_in: int) -> "ScalePrior":
        """Return the prior of each of `fan_in` weights whose sum has this prior."""
        return ScalePrior(self.scale / fan_in**0.5, self.shape)


WEIGHT_PRIOR = ScalePrior(1.0, 1.0)
PRIOR_BY_KIND = {
    "weight": WEIGHT_PRIOR,
    "bias": ScalePrior(2.0, 4.0),
    "variance_weight": ScalePrior(0.5, 3.0),
}
VARIANCE_OFFSET_MEAN, VARIANCE_OFFSET_SD = -2.0, 5.0
INITIAL_WEIGHT_MASS, INITIAL_SCALE_MASS = 4.0, 50.0
VARIANCE_MASS_FACTOR = 8.0  # the data constrain only a few combinations of its output weights
MAX_EXPONENT = 40  # avoids overflow, and slow subnormal numbers, in float32


class _Regression(NamedTuple):
    """The Bayesian linear regression of the conditions' means on the last hidden layer.

    Its rows are divided by their noise, and its coefficients have a standard normal prior.
    """

    design: Floats
    """(chain, feature, condition). The last feature is the bias."""
    inverse_factor: Floats
    """The inverse of the Cholesky factor of the coefficients' posterior precision."""
    coefficients: Floats
    """Their (chain, 1, feature) posterior mean."""
    residual: Floats
    """(chain, 1, condition)."""

    @classmethod
    def solve(cls, design: Floats, target: Floats) -> "_Regression":
        """Return the posterior given `target` (chain, 1, condition); NaN if `design` overflows."""
        inverse_factor = design @ design.mT + np.eye(design.shape[1])
        for matrix in inverse_factor:
            factor, has_failed = dpotrf(matrix, lower=True)
            matrix[:] = np.nan if has_failed else dtrtri(factor, lower=True, overwrite_c=True)[0]
        coefficients = target @ design.mT @ inverse_factor.mT @ inverse_factor
        return cls(design, inverse_factor, coefficients, target - coefficients @ design)

    def compute_nll(self) -> Floats:
        """Return −log N(target; 0, I + designᵀ design), without its constant."""
        squared_norm = (self.residual**2).sum(axis=(1, 2)) + (self.coefficients**2).sum(axis=(1, 2))
        return squared_norm / 2 - np.log(self.inverse_factor.diagonal(axis1=1, axis2=2)).sum(axis=1)


class _ForwardPass(NamedTuple):
    """The networks at one position. Arrays by condition are (chain, unit, condition)."""

    layers: Weights
    activations: list[Array]
    """The features, and then each hidden layer's output."""
    derivatives: list[Array]
    """The derivative of each hidden layer's activation function."""
    raw_variance: Floats
    variance: Floats
    regression: _Regression


class NetworkPosterior:
    """The posterior under a Gaussian likelihood whose mean and variance are the two outputs.

    Args:
        problem: The data.
        initial_weights: One network for each chain, whose hidden layers are its starting point.
        activation: `relu`, `silu` or `tanh`.
        jitter: A variance that is added to every condition's scatter, as if it were measured.
    """

    def __init__(
        self, problem: Problem, initial_weights: Weights, activation: str, jitter: float
    ) -> None:
        self.activation, self.scatter = activation, problem.y.scatter + jitter
        self.x, self.y = np.ascontiguousarray(problem.x.T[None], np.float32), problem.y
        self.depth = sum(name.startswith("weight.") for name in initial_weights) - 1
        chain_count, _, width = initial_weights[f"weight.{self.depth}"].shape
        names = [f"{kind}.{index}" for index in range(self.depth) for kind in ("weight", "bias")]
        layers = {name: initial_weights[name] for name in names}
        layers["variance_weight"] = np.zeros((chain_count, 1, width))
        self.shapes = {name: values.shape[1:] for name, values in layers.items()}
        self.offsets = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()

        self.groups, priors = _assign_groups(self.shapes)
        priors.append(WEIGHT_PRIOR.divide_among(width))  # of the mean's output weights
        scales, self.prior_shapes = np.array(priors).T
        self.prior_rates = self.prior_shapes * scales**2
        self.membership = np.eye(len(priors))[self.groups]  # (weight, group)
        standardised = self._flatten_layers(layers) / scales[self.groups]
        offset = VARIANCE_OFFSET_MEAN
        if problem.has_enough_repeats:
            offset = _invert_softplus(np.nanmean(problem.y.variance) + jitter)
        hyperparameters = np.tile([*np.log(scales), offset], (chain_count, 1))
        self.initial_position = np.hstack([standardised, hyperparameters])

    def build_mass_matrix(self) -> MassMatrix:
        """Return the initial mass. It is dense for the scales, which are strongly correlated."""
        masses = [INITIAL_WEIGHT_MASS, INITIAL_SCALE_MASS, len(self.y.values) / 2]
        group_factors = np.append(np.ones(self.groups[-1]), VARIANCE_MASS_FACTOR)
        diagonal = np.repeat(masses, [*self.membership.shape, 1])
        return MassMatrix(self.groups, diagonal, group_factors)

    def compute_potential(self, position: Floats) -> tuple[Floats, Floats]:
        """Return each chain's negative log posterior at `position`, and its gradient."""
        standardised, log_scales, offset = self._split_position(position)
        scales = np.exp(log_scales)
        forward = self._run_networks(position)
        scatter_nll = (np.log(forward.variance) + self.scatter / forward.variance) @ self.y.count
        nll = forward.regression.compute_nll() + scatter_nll[:, 0] / 2

        weight_gradient, output_scale_gradient, offset_gradient = self._backpropagate(
            forward, scales[:, -1]
        )
        weight_gradient = weight_gradient * scales[:, self.groups]
        scale_gradient = (weight_gradient * standardised) @ self.membership
        scale_gradient[:, -1] = output_scale_gradient

        rate_term = self.prior_rates / scales**2
        offset_z_score = (offset - VARIANCE_OFFSET_MEAN) / VARIANCE_OFFSET_SD
        prior_terms = [
            standardised**2 / 2,
            2 * self.prior_shapes * log_scales + rate_term,
            offset_z_score**2 / 2,
        ]
        gradients = [
            weight_gradient + standardised,
            scale_gradient + 2 * (self.prior_shapes - rate_term),
            offset_gradient + offset_z_score / VARIANCE_OFFSET_SD,
        ]
        return nll + np.concat(prior_terms, axis=1).sum(axis=1), np.concat(gradients, axis=1)

    def draw_scales(self, position: Floats, rng: np.random.Generator) -> Floats:
        """Return `position` with its scales drawn given the weights, which do not change.

        This Gibbs step is in the centred coordinates, where well-determined weights mix faster.
        """
        standardised, log_scales, offset = self._split_position(position)
        weights = standardised * np.exp(log_scales)[:, self.groups]
        shapes = self.prior_shapes + self.membership.sum(axis=0) / 2
        rates = self.prior_rates + weights**2 @ self.membership / 2
        scales = rng.gamma(shapes, 1 / rates) ** -0.5
        scales[:, -1] = np.exp(log_scales[:, -1])  # this group's weights are integrated out
        return np.hstack([weights / scales[:, self.groups], np.log(scales), offset])

    def draw_networks(self, position: Floats, rng: np.random.Generator) -> Weights:
        """Return each chain's network, with the mean's output layer drawn given `position`."""
        layers, *_, regression = self._run_networks(position)
        noise = rng.standard_normal(regression.coefficients.shape) @ regression.inverse_factor
        weight, bias = np.split(regression.coefficients + noise, [-1], axis=2)
        output_scale = np.exp(position[:, -2, None, None])
        for kind, values in {"weight": output_scale * weight, "bias": bias}.items():
            outputs = [values, layers.pop(f"variance_{kind}")]
            layers[f"{kind}.{self.depth}"] = np.concat(outputs, axis=1, dtype=np.float32)
        return layers

    def _split_position(self, position: Floats) -> tuple[Floats, Floats, Floats]:
        size = len(self.groups)
        return position[:, :size], position[:, size:-1], position[:, -1:]

    def _flatten_layers(self, layers: Weights) -> Floats:
        return np.concat([layers[name].reshape(len(layers[name]), -1) for name in self.shapes], 1)

    def _run_networks(self, position: Floats) -> _ForwardPass:
        """Evaluate the hidden layers in float32, and the ill-conditioned regression in float64."""
        standardised, log_scales, offset = self._split_position(position)
        scales = np.exp(log_scales)
        weights = (standardised * scales[:, self.groups]).astype(np.float32)
        layers = {
            name: weights[:, start:stop].reshape(-1, *shape)
            for (name, shape), (start, stop) in zip(
                self.shapes.items(), pairwise(self.offsets), strict=True
            )
        }
        activations, derivatives = [self.x], []
        for index in range(self.depth):
            inputs = layers[f"weight.{index}"] @ activations[-1]
            inputs += layers[f"bias.{index}"]
            hidden, derivative = _activate(inputs, self.activation)
            activations.append(hidden)
            derivatives.append(derivative)

        variation = layers["variance_weight"] @ hidden
        layers["variance_bias"] = offset[:, None] - variation.mean(axis=2, keepdims=True)
        raw_variance = variation + layers["variance_bias"]
        variance = np.logaddexp(0, raw_variance) + MIN_VARIANCE
        inverse_sd = np.sqrt(self.y.count / variance)
        design = np.concat([hidden, inverse_sd], axis=1)
        design[:, :-1] *= scales[:, -1, None, None] * inverse_sd
        regression = _Regression.solve(design, self.y.mean * inverse_sd)
        return _ForwardPass(layers, activations, derivatives, raw_variance, variance, regression)

    def _backpropagate(
        self, forward: _ForwardPass, output_scale: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return the NLL's gradient in the weights, the log of `output_scale`, and the offset."""
        design, inverse_factor, coefficients, residual = forward.regression
        covariance = inverse_factor.mT @ inverse_factor
        gain = covariance @ design
        second_moments = coefficients[:, 0] ** 2 + covariance.diagonal(axis1=1, axis2=2)
        output_scale_gradient = (1 - second_moments[:, :-1]).sum(axis=1)

        squared_error = residual**2 + np.einsum("cfn,cfn->cn", gain, design)[:, None]
        unexplained = self.y.count * (1 - self.scatter / forward.variance) - squared_error
        raw_gradient = unexplained / (2 * forward.variance) * expit(forward.raw_variance)
        variation_gradient = (raw_gradient - raw_gradient.mean(axis=2, keepdims=True)).astype(
            np.float32
        )
        gradients = {"variance_weight": variation_gradient @ forward.activations[-1].mT}

        factor = (output_scale[:, None, None] * design[:, -1:]).astype(np.float32)
        output_weights = [coefficients[..., :-1], forward.layers["variance_weight"]]
        output_gradients = [-residual * factor, variation_gradient]
        gradient = gain[:, :-1].astype(np.float32)
        gradient *= factor
        gradient += np.concat(output_weights, 1, dtype=np.float32).mT @ np.concat(
            output_gradients, 1, dtype=np.float32
        )
        for index in reversed(range(self.depth)):
            gradient *= forward.derivatives[index]
            gradients[f"weight.{index}"] = gradient @ forward.activations[index].mT
            gradients[f"bias.{index}"] = np.einsum("cun->cu", gradient)
            if index:
                gradient = forward.layers[f"weight.{index}"].mT @ gradient
        return self._flatten_layers(gradients), output_scale_gradient, raw_gradient.sum(axis=2)


def _assign_groups(shapes: dict[str, tuple[int, ...]]) -> tuple[Indices, list[ScalePrior]]:
    """Return the group of each entry of the flattened arrays of `shapes`, and each one's prior."""
    groups, priors = [], list[ScalePrior]()
    for name, (unit_count, fan_in) in shapes.items():
        if name == "weight.0":  # a scale for each input determines its relevance
            groups.append(len(priors) + np.tile(np.arange(fan_in), unit_count))
            priors += [WEIGHT_PRIOR.divide_among(fan_in)] * fan_in
        else:
            groups.append(np.full(unit_count * fan_in, len(priors)))
            priors.append(PRIOR_BY_KIND[name.partition(".")[0]].divide_among(fan_in))
    return np.concatenate(groups), priors


def _invert_softplus(value: float) -> float:
    return value + math.log(-math.expm1(-value))


def _activate(inputs: Array, activation: str) -> tuple[Array, Array]:
    """Return the value and the derivative of `activation` at `inputs`."""
    if activation == "tanh":
        values = np.tanh(inputs)
        return values, 1 - values**2
    if activation == "relu":
        return inputs.clip(min=0), inputs > 0
    sigmoid = 1 / (1 + np.exp(-inputs.clip(min=-MAX_EXPONENT)))  # NumPy's exp is faster than expit
    values = inputs * sigmoid
    return values, sigmoid + values * (1 - sigmoid)
