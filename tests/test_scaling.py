"""The standardisation of inputs."""

import numpy as np
import pytest

from secondguess import read_table
from secondguess.core.scaling import snap_constant_inputs

THIRD = np.float32(1 / 3)


@pytest.mark.parametrize(
    ("values", "is_constant"),
    [
        ([0.3, 0.1 + 0.2], True),
        ([-1e30, np.nextafter(-1e30, 0)], True),
        ([THIRD, np.nextafter(THIRD, np.float32(1))], True),
        ([1.7e9, 1.7e9 + 0.001], False),  # timestamps
        ([2**24, 2**24 + 2], False),  # integers that are adjacent in float32
        ([1e-30, 2e-30], False),
    ],
)
def test_snap_constant_inputs_removes_only_rounding_error(values, is_constant):
    x = np.array(values, float)[:, None]
    np.testing.assert_array_equal(snap_constant_inputs(x), x[[0, 0]] if is_constant else x)


def test_read_table_groups_rows_whose_constant_input_differs_by_rounding():
    x = np.array([[1, 0.3], [1, 0.1 + 0.2], [2, 0.3], [2, 0.1 + 0.2]])
    assert read_table(x, np.arange(4.0)).sizes["condition"] == 2
