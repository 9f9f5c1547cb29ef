"""Array type aliases, and conversion from torch tensors that does not import torch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Weights = dict[str, Array]
"""A method's fitted state for one target: named arrays of floats of any precision."""


def convert_tensors(value: Any) -> Any:
    """Return `value` with NumPy arrays for its tensors, also inside dicts, lists and tuples.

    NumPy cannot read a tensor that requires grad, is on a GPU, or is in bfloat16.
    """
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if type(value) is dict:
        return {key: convert_tensors(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(convert_tensors, value))
    return value
