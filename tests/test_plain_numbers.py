"""Arrow's conversion of numbers, against the pattern that defines a number."""

import re

import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from secondguess.datasets.tables.parsing import NUMBER, parse_plain_numbers


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("019+-.eEx_, ", max_size=5) | st.sampled_from(["nan", "-inf", "Infinity", "1d3"]))
@example("+.5e1")
@example("0x10")
def test_parse_plain_numbers_accepts_exactly_the_finite_numbers(cell):
    is_finite_number = re.fullmatch(NUMBER, cell) and abs(float(cell)) < float("inf")
    values = parse_plain_numbers(pd.Series([cell], dtype="str"))
    assert (values if values is None else values.item()) == (
        float(cell) if is_finite_number else None
    )
