"""Conversion between a prediction's shape and the variables that store it.

The shape is the standardised predictive distribution: that of (y − mean)/√(total variance). Each of
its parameters is a variable beside `mean`, named `shape_<component>_<parameter>`. Where these
variables are absent or NaN, the shape is Gaussian.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from secondguess.core.arrays import Floats
from secondguess.core.problem import SHAPE
from secondguess.densities.kernels import Kernel, SquaredHermite, Student
from secondguess.densities.mixture import Mixture

MIXTURE_PARAMETERS = ("weight", "location", "scale")


def as_variables(distribution: Mixture) -> dict[str, Floats]:
    """Return the variables that store the shape of `distribution`.

    A method's `predict` adds these to its result to give a non-Gaussian distribution.

    Args:
        distribution: One mixture per row, in any units. It is standardised here.

    Returns:
        A (row,) array for each parameter of each component.
    """
    shape = distribution.standardised()
    kernel_parameters = np.moveaxis(shape.kernel.parameters, -1, 0)
    kernel_names = _list_kernel_parameters(type(shape.kernel), len(kernel_parameters))
    names = [*MIXTURE_PARAMETERS, *kernel_names]
    arrays = [shape.weight, shape.location, shape.scale, *kernel_parameters]
    return {
        f"{SHAPE}{component}_{name}": array[..., component]
        for component in range(shape.weight.shape[-1])
        for name, array in zip(names, arrays, strict=True)
    }


def from_variables(variables: Mapping[Any, Any]) -> Mixture | None:
    """Return the shape stored in `variables` by `as_variables`; None if all rows are Gaussian."""
    names = select_shape_names(variables)
    if not names or np.isnan(variables[f"{SHAPE}0_weight"]).all():
        return None
    component_count = sum(name.endswith("_weight") for name in names)
    kernel_type = Student if f"{SHAPE}0_freedom" in names else SquaredHermite
    parameter_count = len(names) // component_count - len(MIXTURE_PARAMETERS)

    def stack_components(name: str) -> Floats:
        arrays = [variables[f"{SHAPE}{component}_{name}"] for component in range(component_count)]
        return np.stack(arrays, axis=-1)

    weight, location, scale = map(stack_components, MIXTURE_PARAMETERS)
    if kernel_names := _list_kernel_parameters(kernel_type, parameter_count):
        parameters = np.stack([stack_components(name) for name in kernel_names], axis=-1)
        return Mixture(weight, location, scale, kernel_type(parameters))
    # In a Gaussian mixture, a row of NaN becomes a standard normal first component.
    weight[np.isnan(weight[..., 0]), 0] = 1
    return Mixture(np.nan_to_num(weight), np.nan_to_num(location), np.nan_to_num(scale, nan=1))


def select_shape_names(names: Iterable[Hashable]) -> list[str]:
    """Return those of the variable `names` that store a shape."""
    return [name for name in map(str, names) if name.startswith(SHAPE)]


def compute_standard_quantile(shape: Mixture | None, level: float) -> Floats:
    """Return the quantile at `level` of `shape`, or of the standard normal if it is None."""
    return ndtri(level) if shape is None else shape.quantile(level)


def _list_kernel_parameters(kernel_type: type[Kernel], parameter_count: int) -> list[str]:
    """Return the stored names of a kernel's parameters. A normal kernel has none."""
    if kernel_type is Student:
        return ["freedom"]
    return [f"{series}{k}" for series in "ab" for k in range(parameter_count // 2)]
