"""Select the rows of a table by the values of its columns, as the key `where` specifies."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from secondguess.core.arrays import Mask
from secondguess.core.errors import UserError, add_error_context, build_unknown_name_error
from secondguess.datasets.tables.parsing import (
    coerce_numbers,
    convert_to_text,
    normalise_labels,
    parse_labels,
)

MAX_EXACT_INTEGER = 2**53  # in float64


def match_rows(cells: pd.DataFrame, where: Mapping[str, Sequence[str]]) -> Mask:
    """Mark the rows of `cells` that hold one of the listed values in every column of `where`.

    Raises:
        UserError: A value occurs in no row of its column, or no row matches in all the columns.
    """
    is_match = np.ones(len(cells), bool)
    for name, values in where.items():
        with add_error_context(f"where: {name}"):
            is_match &= _match_column(cells[name], values)
    if where and not is_match.any():
        raise UserError(f"where: no row matches in all of {', '.join(map(repr, where))}")
    return is_match


def select_rows(parts: Sequence[pd.DataFrame], is_selected: Mask) -> list[pd.DataFrame]:
    """Apply a mask over the concatenated `parts` to each part, and omit those that become empty."""
    if is_selected.all():
        return list(parts)
    masks = np.split(is_selected, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
    return [part[mask] for part, mask in zip(parts, masks, strict=True) if mask.any()]


def _match_column(cells: pd.Series, values: Sequence[str]) -> Mask:
    """Mark the `cells` that equal one of `values`, as numbers or as labels in any letter case."""
    codes, distinct = pd.factorize(convert_to_text(cells))
    labels, expected_labels = (normalise_labels(pd.Series(texts)) for texts in (distinct, values))
    numbers, folded_labels = coerce_numbers(labels), labels.str.casefold()
    is_match = np.zeros(len(labels), bool)
    for label, number in zip(expected_labels, coerce_numbers(expected_labels), strict=True):
        is_equal_label = (folded_labels == label.casefold()).to_numpy()
        if labels[is_equal_label].nunique() > 1:
            parse_labels(cells[is_equal_label[codes]])  # raises at the first variant spelling
        # Long serial numbers are compared only as text, because distinct ones round to one float.
        is_equal = is_equal_label | ((numbers == number) & (abs(number) < MAX_EXACT_INTEGER))
        if not is_equal.any():
            raise build_unknown_name_error("value", label, labels)
        is_match |= is_equal
    return is_match[codes]
