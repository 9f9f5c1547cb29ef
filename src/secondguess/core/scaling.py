"""Standardisation of inputs and targets, in float64 so that large offsets cost no precision.

An *input* is a column of the user's table. A *feature* is a column that a method sees: a numeric
input or its logarithm, the one-hot indicator of one category, or one value of an array input.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from secondguess.core.arrays import Floats, Indices
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.limits import check_limit
from secondguess.core.schema import Column

# Relative differences that a few arithmetic operations can cause.
FLOAT32_ROUNDING = 4 * 2.0**-23
FLOAT64_ROUNDING = 64 * 2.0**-52
MAX_FEATURE_MAGNITUDE = 1e12  # networks' variances overflow float32 from about 1e19
MAX_ARRAY_COMPONENTS = 16


@dataclass(frozen=True)
class Scaling:
    """The centres and scales of the features, as (feature,), and of one target, as (1,)."""

    x_centre: Floats
    x_scale: Floats
    y_centre: Floats
    y_scale: Floats
    x_log_scale: Floats
    """Where it is above 0, a feature v becomes asinh(v / x_log_scale) before standardisation."""

    @classmethod
    def from_data(
        cls, x: Floats, y: Floats, inputs: tuple[Column, ...], x_log_scale: Floats | None = None
    ) -> Self:
        """Compute the scaling of the inputs `x` (condition, input) and the measurements `y`.

        `x_log_scale` becomes the field of that name, and is 0 by default.
        """
        input_indices = _get_input_indices(inputs)
        with add_error_context("the table, with a column for each category"):
            check_limit("cells", len(x) * len(input_indices))
        if x_log_scale is None:
            x_log_scale = np.zeros(len(input_indices))
        features = _expand_inputs(x, inputs, x_log_scale)
        if inputs[0].shape:  # scaling each value separately would destroy translation invariance
            features = features.reshape(-1, 1)
        x_centre, x_scale = (
            np.resize(values, len(input_indices))
            for values in _compute_centre_and_scale(features, 1.0)
        )
        # Standardising would turn a rare category into an outlier.
        is_one_hot = [bool(inputs[index].categories) for index in input_indices]
        x_scale[is_one_hot] = 1.0
        y_centre, y_scale = _compute_centre_and_scale(y[:, None], np.finfo(float).eps.item())
        return cls(x_centre, x_scale, y_centre, y_scale, x_log_scale)

    def compute_features(self, x: Floats, inputs: tuple[Column, ...]) -> Floats:
        """Return the standardised features (row, feature) of the inputs `x` (row, input).

        Raises:
            UserError: If the magnitude of a feature exceeds `MAX_FEATURE_MAGNITUDE`.
        """
        features = (_expand_inputs(x, inputs, self.x_log_scale) - self.x_centre) / self.x_scale
        if (is_too_large := np.abs(features) > MAX_FEATURE_MAGNITUDE).any():
            row_index, feature_index = np.argwhere(is_too_large)[0]
            input_index = _get_input_indices(inputs)[feature_index]
            value = x[row_index, feature_index if inputs[0].shape else input_index]
            raise UserError(
                f"the input {inputs[input_index].name!r} has the value "
                f"{value:g}, which is more than {MAX_FEATURE_MAGNITUDE:g} "
                "standard deviations from its training values; is it a code for a missing value?"
            )
        return features

    def list_log_scaled_inputs(self, inputs: tuple[Column, ...]) -> list[str]:
        """Return the names of the `inputs` whose feature has a positive `x_log_scale`."""
        input_indices = np.compress(self.x_log_scale > 0, _get_input_indices(inputs))
        return [inputs[index].name for index in input_indices]

    def standardise_target(self, y: Floats) -> Floats:
        """Convert `y` from the target's units to standard deviations from its training mean."""
        return (y - self.y_centre) / self.y_scale


def snap_constant_inputs(x: Floats) -> Floats:
    """Return `x` with each column that varies only by rounding error set to its first value."""
    magnitude = np.abs(x).max(axis=0)
    with np.errstate(over="ignore"):
        is_float32 = (x.astype(np.float32) == x).all(axis=0) & (x % 1 != 0).all(axis=0)
        tolerance = np.where(is_float32, FLOAT32_ROUNDING, FLOAT64_ROUNDING) * magnitude
        return np.where(np.ptp(x, axis=0) <= tolerance, x[0], x)


def standardise_inputs(x: Floats, inputs: tuple[Column, ...]) -> Floats:
    """Return coordinates of the training inputs `x` in which to search for neighbours.

    They are the features, or for an array input their leading principal components, because a
    search in thousands of dimensions takes quadratic time.
    """
    x = snap_constant_inputs(x)
    features = Scaling.from_data(x, np.zeros(1), inputs).compute_features(x, inputs)
    if inputs[0].size <= MAX_ARRAY_COMPONENTS:
        return features
    from sklearn.utils.extmath import randomized_svd  # slow to import

    centred = features - features.mean(axis=0)
    left_vectors, singular_values, _ = randomized_svd(centred, MAX_ARRAY_COMPONENTS, random_state=0)
    return np.multiply(left_vectors, singular_values)


def compute_feature_offsets(inputs: tuple[Column, ...]) -> Indices:
    """Return the index of each input's first feature, followed by the number of features."""
    return np.cumsum([0, *(len(column.categories) or column.size for column in inputs)])


def _expand_inputs(x: Floats, inputs: tuple[Column, ...], x_log_scale: Floats) -> Floats:
    """Return the features of `x` before standardisation."""
    if inputs[0].shape:
        return x

    def expand_column(values: Floats, column: Column) -> Floats:
        if column.categories:
            return (values[:, None] == np.arange(len(column.categories))).astype(float)
        return np.log(values) if column.log else values

    columns = [expand_column(*pair) for pair in zip(x.T, inputs, strict=True)]
    features, is_scaled = np.column_stack(columns).astype(float, copy=False), x_log_scale > 0
    features[:, is_scaled] = np.arcsinh(features[:, is_scaled] / x_log_scale[is_scaled])
    return features


def _get_input_indices(inputs: tuple[Column, ...]) -> Indices:
    """Return the index of each feature's input."""
    return np.repeat(np.arange(len(inputs)), np.diff(compute_feature_offsets(inputs)))


def _compute_centre_and_scale(columns: Floats, constant_scale: float) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each column.

    A constant column has no spread, so its scale is `constant_scale` times its magnitude.
    """
    first_row, is_varying = columns[0], np.ptp(columns, axis=0) > 0
    magnitude = np.where(first_row == 0, 1.0, np.abs(first_row))
    return (
        np.where(is_varying, columns.mean(axis=0), first_row),
        np.where(is_varying, columns.std(axis=0), constant_scale * magnitude),
    )
