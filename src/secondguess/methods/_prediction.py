"""A method's prediction of one target, with the units of each array known from its field."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from secondguess.core.arrays import Floats, convert_tensors
from secondguess.core.errors import UserError
from secondguess.core.problem import SHAPE
from secondguess.core.quantiles import select_quantile_names
from secondguess.core.scaling import Scaling

VARIANCE_NAMES = ("aleatoric", "epistemic")


@dataclass(frozen=True)
class Prediction:
    """The predictive distribution of one target. Every array has the shape (row,).

    A method predicts the standardised target, and `restore_units` converts to the user's units.
    One that gives only `quantiles` has NaN for both variances, so that nothing derives a Gaussian.
    """

    mean: Floats
    aleatoric: Floats
    """The variance of the measurement noise."""
    epistemic: Floats
    """The expected squared error of `mean`."""
    extra_variances: Mapping[str, Floats] = field(default_factory=dict)
    """Further arrays in the units of a variance, such as a pair model's `covariance`, by name."""
    shape_parameters: Mapping[str, Floats] = field(default_factory=dict)
    """The unitless parameters of a non-Gaussian distribution: `densities.shapes.as_variables`."""
    support_variables: Mapping[str, Floats] = field(default_factory=dict)
    """The variables of `densities.support`. The model adds them after `restore_units`."""
    quantiles: Mapping[str, Floats] = field(default_factory=dict)
    """The variables of `core.quantiles`, in the units of `mean`."""

    @classmethod
    def from_variables(cls, variables: Any, row_count: int, method_name: str) -> Self:
        """Validate and parse the dict that a method module's `predict` returned.

        Args:
            variables: Arrays or tensors by name. `mean`, `aleatoric` and `epistemic` are required.
                A name that begins with `shape_` is a shape parameter, and any other is a variance.
            row_count: The required length of every array. Nothing is broadcast.
            method_name: The method that error messages name.

        Raises:
            UserError: If an array is missing or has another shape, or a variance is negative.
        """
        arrays = _parse_arrays(variables, ["mean", *VARIANCE_NAMES], row_count, method_name)
        if quantile_names := select_quantile_names(arrays):
            raise UserError(
                f"{method_name}: `predict` returned {quantile_names[0]!r}, which requires "
                "`QUANTILES = True` in the module"
            )
        for name in VARIANCE_NAMES:
            if (arrays[name] < 0).any():
                raise UserError(f"{method_name}: {name!r} is a variance, and cannot be negative")
        shape_parameters = {
            name: arrays.pop(name) for name in list(arrays) if name.startswith(SHAPE)
        }
        return cls(
            mean=arrays.pop("mean"),
            aleatoric=arrays.pop("aleatoric"),
            epistemic=arrays.pop("epistemic"),
            extra_variances=arrays,
            shape_parameters=shape_parameters,
        )

    @classmethod
    def from_quantiles(cls, variables: Any, row_count: int, method_name: str) -> Self:
        """Validate and parse the dict of a module with `QUANTILES = True`; see `from_variables`.

        `variables` holds a point prediction as `mean`, and quantiles such as `quantile_0.05`.

        Raises:
            UserError: If an array is missing, is unknown or has another shape, or quantiles cross.
        """
        arrays = _parse_arrays(variables, ["mean"], row_count, method_name)
        quantiles = {name: arrays[name] for name in select_quantile_names(arrays)}
        if not quantiles or arrays.keys() != {"mean", *quantiles}:
            raise UserError(
                f"{method_name}: with `QUANTILES = True`, `predict` must return 'mean' and "
                f"quantiles named like 'quantile_0.05', not {', '.join(map(repr, arrays))}"
            )
        for lower, upper in pairwise(quantiles):
            if (quantiles[lower] > quantiles[upper]).any():
                raise UserError(f"{method_name}: {lower!r} exceeds {upper!r}; sort the quantiles")
        missing = np.full(row_count, np.nan)
        return cls(arrays["mean"], missing, missing, quantiles=quantiles)

    def to_variables(self) -> dict[str, Floats]:
        """Return every array under the name that it has in a predictions dataset."""
        return {
            "mean": self.mean,
            "aleatoric": self.aleatoric,
            "epistemic": self.epistemic,
            **self.extra_variances,
            **self.shape_parameters,
            **self.support_variables,
            **self.quantiles,
        }

    def map_locations(self, function: Callable[[Floats], Floats]) -> Self:
        """Apply the non-decreasing `function` to `mean` and to each quantile."""
        quantiles = {name: function(values) for name, values in self.quantiles.items()}
        return replace(self, mean=function(self.mean), quantiles=quantiles)

    def restore_units(self, scaling: Scaling) -> Self:
        """Convert a prediction of the target that `scaling` standardised to the user's units."""
        variance_scale = scaling.y_scale**2
        return replace(
            self.map_locations(lambda values: values * scaling.y_scale + scaling.y_centre),
            aleatoric=self.aleatoric * variance_scale,
            epistemic=self.epistemic * variance_scale,
            extra_variances={
                name: variance * variance_scale for name, variance in self.extra_variances.items()
            },
        )


def _parse_arrays(
    variables: Any, required_names: list[str], row_count: int, method_name: str
) -> dict[str, Floats]:
    """Return `variables` as arrays, which must include `required_names` and be (`row_count`,)."""
    for name in required_names:
        if not isinstance(variables, Mapping) or name not in variables:
            raise UserError(f"{method_name}: `predict` must return a dict that holds {name!r}")
    arrays = {name: np.asarray(convert_tensors(array), float) for name, array in variables.items()}
    for name, array in arrays.items():
        if array.shape != (row_count,):
            raise UserError(
                f"{method_name}: {name!r} has the shape {array.shape}, not ({row_count},)"
            )
    return arrays
