"""An array input, such as a signal or an image: a column whose cells are arrays of one shape."""

import numpy as np
import pandas as pd

from secondguess.core.arrays import Array, Floats, Mask
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.limits import check_limit
from secondguess.datasets.tables.parsing import check_cells


def split_array(values: Array) -> Array:
    """Return the cells of a column, each a view on one row of the (row, …) array `values`."""
    return np.fromiter(values, object, len(values))


def get_cell_shape(cells: pd.Series) -> tuple[int, ...]:
    """Return the shape of the first of `cells` if it is an array, and otherwise ()."""
    first_cell = cells.iloc[0] if len(cells) and cells.dtype == object else None
    return first_cell.shape if isinstance(first_cell, np.ndarray) else ()


def drop_array_columns(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `cells` that hold scalars."""
    return cells.loc[:, [not get_cell_shape(column) for _, column in cells.items()]]


def label_array_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `cells`, which were read from a file, with text such as "row 3" for each array."""
    for name, column in cells.items():
        if get_cell_shape(column):
            cells = cells.assign(**{str(name): [f"row {row}" for _, row in cells.index]})
    return cells


def flatten_arrays(cells: pd.Series, shape: tuple[int, ...]) -> Floats:
    """Return `cells`, which must be finite arrays of `shape`, as one (row, value) array."""
    shapes = list(map(np.shape, cells))

    def check_arrays(is_invalid: Mask, reason: str) -> None:
        if is_invalid.any():
            descriptions = [f"shape {cell_shape}" for cell_shape in shapes]
            check_cells(pd.Series(descriptions, cells.index, name=cells.name), is_invalid, reason)

    has_wrong_shape = np.array([cell_shape != shape for cell_shape in shapes])
    check_arrays(has_wrong_shape, f"expected an array of shape {shape}")
    with add_error_context(f"the input {cells.name!r}"):
        check_limit("cells", len(cells) * cells.iloc[0].size)
        try:
            x = np.stack(list(cells), dtype=float).reshape(len(cells), -1)
        except TypeError:
            raise UserError(f"must hold real numbers, not {cells.iloc[0].dtype}") from None
    check_arrays(~np.isfinite(x).all(axis=1), "an array input must have no NaN or infinite value")
    return x
