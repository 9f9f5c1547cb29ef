"""Rewrite numbers that have decimal commas or digit groups in plain notation.

Most numbers determine their notation. One like 1,234 does not, so it follows its column, and then
its file. If neither determines the notation, the number is an error.
"""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from secondguess.datasets.tables.columns import find_column_indices
from secondguess.datasets.tables.parsing import check_cells, convert_to_text, parse_plain_numbers
from secondguess.datasets.tables.schema import RequiredColumns

GROUP_MARKS = {".": ",", ",": "."}
"""The mark that groups thousands, by decimal mark."""
GROUP_SPACE = "[ \u00a0\u2009\u202f'’]"
SPACED_NUMBER = rf"[+-]?\d{{1,3}}({GROUP_SPACE}\d{{3}})+([.,]\d*)?"
LOCALISED_NOTATION = f"[,−–]|{GROUP_SPACE}|\\..*\\."
AMBIGUITY_REASON = "is the mark decimal, or does it group thousands? Set `decimal` to '.' or ','"


def normalise_notation(
    cells: pd.DataFrame, required: RequiredColumns, has_semicolons: bool = False
) -> pd.DataFrame:
    """Return `cells` with a decimal point and no digit groups in the `required` numeric columns.

    A cell that is not a number is left unchanged, so that its error can quote it.
    `has_semicolons` states that semicolons separate the cells, which suggests decimal commas.
    """
    indices = find_column_indices(cells.columns, required.names)
    numeric_indices = [indices[name] for name in required.numbers + required.measured]
    declared_mark = required.dialect.decimal
    is_localised = (_has_localised_notation(cells.iloc[:, index]) for index in numeric_indices)
    if not (declared_mark or has_semicolons or any(is_localised)):
        return cells

    texts = {index: convert_to_text(cells.iloc[:, index]) for index in numeric_indices}
    columns = {index: _NumericColumn.from_text(text) for index, text in texts.items()}
    file_marks = {mark for column in columns.values() if (mark := column.infer_decimal_mark())}
    marks_with_groups = {
        mark for column in columns.values() for mark in GROUP_MARKS if column.has_groups(mark)
    }
    cells = cells.copy(deep=False)
    for index, column in columns.items():
        mark = (
            declared_mark
            or column.infer_decimal_mark()
            or _choose_decimal_mark(column, file_marks, has_semicolons)
        )
        if not declared_mark and mark not in marks_with_groups:
            is_ambiguous = column.find_ambiguous_cells(GROUP_MARKS[mark])
            check_cells(texts[index], is_ambiguous.to_numpy(), AMBIGUITY_REASON)
        normalised = column.text.str.replace(GROUP_MARKS[mark], "").str.replace(mark, ".")
        cells.isetitem(index, normalised.where(column.is_number[mark], texts[index]))
    return cells


@dataclass(frozen=True)
class _NumericColumn:
    text: pd.Series
    """The cells, with ASCII minus signs and without spaces between digit groups."""
    is_number: dict[str, pd.Series]
    """By decimal mark, whether each cell is a valid number with that mark."""

    @classmethod
    def from_text(cls, text: pd.Series) -> Self:
        text = text.str.replace("^[−–]", "-", regex=True)
        if (is_spaced := text.str.fullmatch(SPACED_NUMBER)).any():
            text = text.mask(is_spaced, text.str.replace(GROUP_SPACE, "", regex=True))
        is_number = {}
        for mark, group_mark in GROUP_MARKS.items():
            integer = rf"([1-9]\d{{0,2}}([{group_mark}]\d{{3}})+|\d+)"
            fraction = rf"([{mark}]\d*)?"
            number = rf"[+-]?({integer}{fraction}|\d*[{mark}]\d+|\d+{fraction}[eE][+-]?\d+)"
            is_number[mark] = text.str.fullmatch(number)
        return cls(text, is_number)

    def infer_decimal_mark(self) -> str | None:
        """Return the decimal mark of most unambiguous cells, or None if there are none."""
        point_count, comma_count = (self._find_unambiguous_cells(mark).sum() for mark in ".,")
        if not point_count + comma_count:
            return None
        return "," if comma_count > point_count else "."

    def has_groups(self, decimal_mark: str) -> bool:
        """Return whether the column has `decimal_mark`, and a cell that proves grouped digits."""
        has_group_mark = self.text.str.contains(GROUP_MARKS[decimal_mark], regex=False)
        is_grouped = self._find_unambiguous_cells(decimal_mark) & has_group_mark
        return self.infer_decimal_mark() == decimal_mark and bool(is_grouped.any())

    def find_ambiguous_cells(self, mark: str) -> pd.Series:
        """Mark the cells that contain `mark` and are numbers in both notations."""
        return self.is_number["."] & self.is_number[","] & self.text.str.contains(mark, regex=False)

    def _find_unambiguous_cells(self, decimal_mark: str) -> pd.Series:
        return self.is_number[decimal_mark] & ~self.is_number[GROUP_MARKS[decimal_mark]]


def _has_localised_notation(cells: pd.Series) -> bool:
    if parse_plain_numbers(cells) is not None:
        return False
    return bool(convert_to_text(cells).str.contains(LOCALISED_NOTATION).any())


def _choose_decimal_mark(column: _NumericColumn, file_marks: set[str], has_semicolons: bool) -> str:
    """Choose the mark for a column that has no unambiguous cell, from the rest of its file."""
    if len(file_marks) == 1:
        return next(iter(file_marks))
    has_hundreds = column.text.str.fullmatch(r"[+-]?\d{3}").any()  # as in 950; 1.200
    has_commas = column.find_ambiguous_cells(",").any()
    return "," if has_semicolons and (has_commas or has_hundreds) else "."
