"""The variance of a predicted mean that is caused by independent Gaussian errors in the inputs."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.core.progress import track_progress
from secondguess.core.scaling import Scaling, compute_feature_offsets
from secondguess.core.schema import Schema
from secondguess.densities.cubature import build_normal_points
from secondguess.densities.kernels import NORMAL
from secondguess.propagation import correlated
from secondguess.propagation.network import MeanNetwork

QUADRATURE_NODE_COUNT = 16  # for one uncertain input
MIN_NODE_WEIGHT = 1e-6  # omits the four nodes beyond 5 standard deviations
MIN_SAMPLE_COUNT = 64  # for several


def parse_input_sd(input_sd: Mapping[str, float], schema: Schema) -> dict[int, float]:
    """Validate the standard deviations `input_sd`, and key them by the index of each input."""
    for name, sd in input_sd.items():
        if schema.inputs[schema.get_input_index(name)].categories:
            raise UserError(f"{name!r} is categorical, so it has no standard deviation")
        if isinstance(sd, bool) or not isinstance(sd, Real) or not 0 <= sd < np.inf:
            raise UserError(f"the standard deviation of {name!r} must be 0 or more, not {sd!r}")
    return {schema.get_input_index(name): float(sd) for name, sd in input_sd.items()}


def build_covariance_factor(
    sd_by_index: Mapping[int, float], x: Floats, scaling: Scaling, schema: Schema
) -> Floats:
    """Return the factor L of the covariance L Lᵀ of the standardised features' errors.

    The result is (feature, uncertain input, row), for the inputs `x` (row, input). The error of a
    log-scaled input is linearised, to its standard deviation divided by its value, and so is
    that of a feature with an `x_log_scale`.
    """
    feature_offsets = compute_feature_offsets(schema.inputs)
    factor = np.zeros((feature_offsets[-1], len(sd_by_index), len(x)))
    for component, (input_index, sd) in enumerate(sorted(sd_by_index.items())):
        feature_index = feature_offsets[input_index]
        values, is_log = x[:, input_index], schema.inputs[input_index].log
        feature_sd = sd / values if is_log else sd
        if (log_scale := scaling.x_log_scale[feature_index]) > 0:
            feature_sd = feature_sd / np.hypot(np.log(values) if is_log else values, log_scale)
        factor[feature_index, component] = feature_sd / scaling.x_scale[feature_index]
    return factor


def propagate_input_variance(network: MeanNetwork, features: Floats, factor: Floats) -> Floats:
    """Return the variance (row,) of the output of `network`, by propagating moments through it.

    `features` is (row, feature), and `factor` comes from `build_covariance_factor`.
    """
    x, factor32 = (np.ascontiguousarray(array, np.float32) for array in (features.T, factor))
    return correlated.propagate(network, x, factor32).variance


def sample_input_variance(
    predict_mean: Callable[[Floats], Floats], features: Floats, factor: Floats
) -> Floats:
    """Return the variance (row,) of `predict_mean`, by evaluating it at perturbed `features`.

    The arrays are as for `propagate_input_variance`. All rows use the same standard normal points,
    so that no row's result depends on the other rows.
    """
    points, weights = _build_normal_rule(factor.shape[1])
    perturbations = (
        np.einsum("fkr,k->rf", factor, point)
        for point in track_progress("sampling inputs", list(points))
    )
    means = np.array([predict_mean(features + perturbation) for perturbation in perturbations])
    means -= means[0]
    return weights @ (means - weights @ means) ** 2


def _build_normal_rule(dimension_count: int) -> tuple[Floats, Floats]:
    """Return points (point, dimension) and weights (point,) for a standard normal distribution.

    They have its exact mean and covariance, so the variance of a linear function is exact.
    """
    if dimension_count == 1:
        nodes, weights = NORMAL.quadrature(QUADRATURE_NODE_COUNT)
        nodes, weights = (array[weights > MIN_NODE_WEIGHT] for array in (nodes, weights))
        weights = weights / weights.sum()
        return nodes[:, None] / np.sqrt(weights @ nodes**2), weights
    point_count = max(MIN_SAMPLE_COUNT, 4 * dimension_count)
    points = build_normal_points(dimension_count, point_count // 2)
    return points, np.full(point_count, 1 / point_count)
