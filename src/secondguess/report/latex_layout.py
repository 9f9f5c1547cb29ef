"""Fit a table of any size on pages, by wrapping its labels and splitting it into blocks and floats.

Lengths are in points. The font size is fixed, so that widths do not depend on the document's, and
are estimated from above for Computer Modern, which is wider than Times.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secondguess.report.latex import FALLBACK_COMMAND, define_fallback, escape_latex, format_rows

TEXT_WIDTH = 345  # of the class `article` at 10 pt, which is narrower than conferences' styles
MAX_FLOAT_HEIGHT = 440  # that class's pages have 550, and the caption needs the rest
FONT_SIZE, LINE_HEIGHT, COLUMN_GAP = 8, 9.5, 6
BLOCK_PADDING = 20  # three rules, and the space between blocks
MAX_LABEL_WIDTH, MAX_HEADING_WORD_WIDTH = 120, 56
CHARACTER_WIDTHS = {
    **dict.fromkeys(" ijl.,:;!'[]|", 2.9),
    **dict.fromkeys("frst()-I", 3.4),
    **dict.fromkeys("aceogvxyzk0123456789_/", 4.5),
    **dict.fromkeys("bdhnpqu", 4.8),
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZmw", 7.1),
}
DEFAULT_CHARACTER_WIDTH, FALLBACK_WIDTH = 9, 46
BREAKABLE_PIECE = re.compile(r"[^ _/-]+[ _/-]?|[ _/-]")


class Cell(NamedTuple):
    latex: str
    width: float


Label = Sequence[str]
"""The parts of a row's or a column's label, as plain text. In a heading, each starts a line."""


class Grid(NamedTuple):
    """A table whose `cells` are by row and then by column."""

    corner: str
    row_labels: Sequence[Label]
    column_labels: Sequence[Label]
    cells: Sequence[Sequence[Cell]]

    def transpose(self, corner: str) -> "Grid":
        """Return the grid with rows and columns exchanged, and `corner` above the row labels."""
        cells = list(zip(*self.cells, strict=True))
        return Grid(corner, self.column_labels, self.row_labels, cells)

    @property
    def label_width(self) -> float:
        labels = [self.corner, *map(", ".join, self.row_labels)]
        return min(max(map(measure_text, labels)), MAX_LABEL_WIDTH)

    @property
    def block_count(self) -> int:
        """The number of blocks into which the columns must be split to fit `TEXT_WIDTH`."""
        word_width = max(
            measure_text(piece.strip())
            for label in self.column_labels
            for piece in BREAKABLE_PIECE.findall(" ".join(label))
        )
        cell_width = max(cell.width for row in self.cells for cell in row)
        column_width = max(cell_width, min(word_width, MAX_HEADING_WORD_WIDTH)) + COLUMN_GAP
        max_column_count = max((TEXT_WIDTH - self.label_width) // column_width, 1)
        return math.ceil(len(self.column_labels) / max_column_count)


class _Box(NamedTuple):
    latex: str
    height: float


def format_floats(grid: Grid, title: str, notes: str, label: str) -> str:
    """Return `grid` as one or more floats, which need only the package `booktabs`.

    Args:
        grid: The table.
        title: The plain text that starts each caption.
        notes: The LaTeX that ends the first caption.
        label: The key by which the document refers to the first float.
    """
    blocks = list(_format_blocks(grid))
    pages = _group_by_height([block.height for block in blocks], MAX_FLOAT_HEIGHT)
    floats = []
    for number, page in enumerate(pages, start=1):
        part = f", part {number} of {len(pages)}" if len(pages) > 1 else ""
        caption = f"{escape_latex(title)}{part}."
        lines = [
            r"\begin{table*}[tp]",
            rf"\caption{{{caption} {notes}}}\label{{{label}}}"
            if number == 1
            else rf"\caption{{{caption}}}",
            rf"\medskip\centering\fontsize{{{FONT_SIZE}}}{{{LINE_HEIGHT}}}\selectfont",
            rf"\setlength{{\tabcolsep}}{{{COLUMN_GAP / 2:g}pt}}",
            "\\par\\medskip\n".join(block.latex for block in blocks[page]) + r"\end{table*}",
        ]
        floats.append("\n".join(lines) + "\n")
    return define_fallback("\n".join(floats))


def measure_text(text: str) -> float:
    """Return an upper bound on the width of the plain `text`."""
    return sum(map(_measure_character, text))


def wrap_text(text: str, width: float) -> list[str]:
    """Break `text` into lines of at most `width`: at spaces and punctuation, or else anywhere."""
    lines = [""]
    for piece in BREAKABLE_PIECE.findall(unicodedata.normalize("NFC", text)):
        for unit in [piece] if measure_text(piece.strip()) <= width else piece:
            if lines[-1] and measure_text((lines[-1] + unit).strip()) > width:
                lines.append("")
            lines[-1] += unit
    return [line.strip() for line in lines]


def _format_blocks(grid: Grid) -> Iterator[_Box]:
    """Yield a `tabular` for each range of columns and rows that fits a page."""
    label_width, total_column_count = grid.label_width, len(grid.column_labels)
    column_count = math.ceil(total_column_count / grid.block_count)
    column_width = (TEXT_WIDTH - label_width) / column_count - COLUMN_GAP
    labels = [_stack_lines([", ".join(label)], label_width, "t", "l") for label in grid.row_labels]
    for start in range(0, total_column_count, column_count):
        columns = slice(start, start + column_count)
        headings = [
            _stack_lines(label, column_width, "b", "c") for label in grid.column_labels[columns]
        ]
        header = [escape_latex(grid.corner), *(heading.latex for heading in headings)]
        rows = [
            [label.latex, *(cell.latex for cell in cells[columns])]
            for label, cells in zip(labels, grid.cells, strict=True)
        ]
        fixed_height = max(heading.height for heading in headings) + BLOCK_PADDING
        heights = [label.height for label in labels]
        for row_range in _group_by_height(heights, MAX_FLOAT_HEIGHT - fixed_height):
            latex = _format_tabular(header, rows[row_range], column_count < total_column_count)
            yield _Box(latex, fixed_height + sum(heights[row_range]))


def _format_tabular(header: list[str], rows: list[list[str]], is_full_width: bool) -> str:
    body, columns = format_rows(header, rows), "c" * (len(header) - 1) + "@{}"
    if is_full_width:  # so that stacked blocks align
        specification = (
            rf"{{\linewidth}}{{@{{}}l@{{\hspace{{\tabcolsep}}\extracolsep{{\fill}}}}{columns}}}"
        )
        return f"\\begin{{tabular*}}{specification}\n{body}\\end{{tabular*}}\n"
    return f"\\begin{{tabular}}{{@{{}}l{columns}}}\n{body}\\end{{tabular}}\n"


def _stack_lines(parts: Label, width: float, baseline: str, alignment: str) -> _Box:
    """Wrap `parts` to `width`. `baseline` and `alignment` are the arguments of a `tabular`."""
    lines = [escape_latex(line) for part in parts for line in wrap_text(part, width)]
    latex = r"\\ ".join(lines)
    if len(lines) > 1:
        latex = rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{latex}\end{{tabular}}"
    return _Box(latex, LINE_HEIGHT * len(lines))


def _group_by_height(heights: Sequence[float], max_height: float) -> list[slice]:
    """Return consecutive ranges of `heights` with sums of at most `max_height`, or of one item."""
    groups, start = [], 0
    for index in range(1, len(heights)):
        if sum(heights[start : index + 1]) > max_height:
            groups.append(slice(start, index))
            start = index
    return [*groups, slice(start, len(heights))]


def _measure_character(character: str) -> float:
    if FALLBACK_COMMAND in escape_latex(character):
        return FALLBACK_WIDTH
    letters = (c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c))
    return sum(CHARACTER_WIDTHS.get(letter, DEFAULT_CHARACTER_WIDTH) for letter in letters)
