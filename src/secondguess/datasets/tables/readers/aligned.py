"""Rewrite space-separated text with tabs, preserving its line numbers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from secondguess.core.errors import UserError
from secondguess.datasets.tables.columns import count_matching_headers
from secondguess.datasets.tables.parsing import has_number
from secondguess.datasets.tables.readers.grids import MAX_ROWS_ABOVE_HEADER

WORD = re.compile(r'"[^"]*"|\S+')
TIMESTAMP_OR_WORD = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d+:\S+(?: [AP]M\b)?|" + WORD.pattern)
PHRASE = re.compile(r"\S+(?: \S+)*")  # ends only at two or more spaces
CELL_PATTERNS = (WORD, TIMESTAMP_OR_WORD, PHRASE)
COMMENT_OR_RULE = re.compile(r"\s*(#(\s.*)?|[-=+_]{3}[-=+_\s]*)")
LINE_END = re.compile(r"\r\n|\r|\n")
SAMPLE_SIZE = 20  # rows from which the cell pattern is chosen


class AlignedHeader(NamedTuple):
    """A header line, with the character span of each of its cells."""

    match_count: int
    """The number of required names that it holds."""
    line_index: int
    cells: list[re.Match[str]]


def find_aligned_header(text: str, names: Sequence[str]) -> AlignedHeader:
    """Return the line of `text` that holds the most `names` and is followed by numbers.

    Ties go to the line whose cell count fits the most rows below it.
    """
    line_count = MAX_ROWS_ABOVE_HEADER + SAMPLE_SIZE
    lines = LINE_END.split(text, line_count)[:line_count]
    best_header, best_score = AlignedHeader(0, 0, []), (0, 0)
    for index, line in enumerate(lines[: MAX_ROWS_ABOVE_HEADER + 1]):
        for pattern in (WORD, PHRASE):
            cells = list(pattern.finditer(re.sub(r"^#(?=.*\w)", " ", line.expandtabs())))
            if match_count := count_matching_headers((cell[0].strip('"') for cell in cells), names):
                rows = [row for row in lines[index + 1 :][:SAMPLE_SIZE] if row.strip()]
                score = match_count, _select_pattern(rows, len(cells))[0]
                if score > best_score and any(has_number(row.split()) for row in rows[:3]):
                    best_header, best_score = AlignedHeader(match_count, index, cells), score
    return best_header


def convert_to_tabs(text: str, header: AlignedHeader) -> str:
    """Separate the cells of `text` by tabs, and blank comments, rules and lines above `header`."""
    lines = _blank_comments(LINE_END.split(text)[header.line_index + 1 :])
    sample = [line for line in lines[:SAMPLE_SIZE] if line.strip()]
    names = [cell[0] for cell in header.cells]
    has_row_names = _has_row_names(sample, header)
    width = len(names) + has_row_names
    _, pattern = _select_pattern(sample, width)

    rows = [""] * header.line_index + ["\t" * has_row_names + "\t".join(names)]
    for line in lines:
        cells = pattern.findall(line)
        # The count can be right by accident, if one cell holds a space and another is empty.
        if len(cells) != width or len(PHRASE.findall(line)) != width:
            if aligned_cells := _split_by_position(line, header):
                cells = [""] * has_row_names + aligned_cells
            elif len(cells) != width and has_number(cells):
                raise UserError(
                    f"row {len(rows) + 1} does not have the header's {len(names)} cells, and is "
                    f"not aligned with them: {line.strip()[:80]!r}. Write NA in an empty cell, and "
                    "put quotes around a cell that holds a space"
                )
            elif len(cells) != width:
                cells = [line.strip()]
        rows.append("\t".join(cells))
    return "\n".join(rows)


def convert_headerless_to_tabs(text: str, width: int) -> str:
    """Separate the cells of `text` by tabs. Without a header, data rows need all `width` cells."""
    lines = _blank_comments(LINE_END.split(text))
    _, pattern = _select_pattern(lines[:MAX_ROWS_ABOVE_HEADER], width)
    rows = [pattern.findall(line) for line in lines]
    has_data_started = False
    for number, cells in enumerate(rows, start=1):
        has_data_started |= len(cells) == width and has_number(cells)
        if has_data_started and len(cells) != width and has_number(cells):
            raise UserError(f"row {number} has {len(cells)} cells for {width} `column_names`")
    return "\n".join(map("\t".join, rows))


def convert_body_to_tabs(text: str, header_index: int, headers: Sequence[str]) -> str:
    """Separate the cells of `text` by tabs, where only the header line has another separator.

    The line at `header_index` becomes `headers`. Lines above it, and its repetitions, are blanked.
    """
    lines = LINE_END.split(text)
    header_line, body = lines[header_index], lines[header_index + 1 :]
    body = _blank_comments(["" if line == header_line else line for line in body])
    _, pattern = _select_pattern(body[:SAMPLE_SIZE], len(headers))
    rows = [pattern.findall(line) for line in body]
    for number, cells in enumerate(rows, start=header_index + 2):
        if cells and len(cells) != len(headers):
            raise UserError(f"row {number} has {len(cells)} cells for the header's {len(headers)}")
    return "\n" * header_index + "\n".join(map("\t".join, [headers, *rows]))


def has_spaced_body(text: str, header_index: int, separator: str, width: int) -> bool:
    """Return whether most data rows have `width` cells between spaces, and no `separator`."""
    line_count = header_index + 1 + SAMPLE_SIZE
    lines = _blank_comments(LINE_END.split(text, line_count)[header_index + 1 : line_count])
    data_lines = [line for line in lines if has_number(line.replace(separator, " ").split())]
    spaced_lines = [line for line in data_lines if separator not in line]
    return width > 1 and 2 * _select_pattern(spaced_lines, width)[0] > len(data_lines)


def _blank_comments(lines: list[str]) -> list[str]:
    """Blank comments and rules, and remove the trailing lines that have no digit."""
    lines = ["" if COMMENT_OR_RULE.fullmatch(line) else line for line in lines]
    while lines and not re.search(r"\d", lines[-1]):
        lines.pop()
    return lines


def _select_pattern(lines: Sequence[str], width: int) -> tuple[int, re.Pattern[str]]:
    """Return the most `lines` that one cell pattern splits into `width` cells, and that pattern."""
    counts = [
        sum(len(pattern.findall(line)) == width for line in lines) for pattern in CELL_PATTERNS
    ]
    return max(counts), CELL_PATTERNS[counts.index(max(counts))]


def _has_row_names(lines: Sequence[str], header: AlignedHeader) -> bool:
    """Return whether each line starts with a name that has no header, as R and pandas write."""
    matches = [match for line in lines if (match := re.match(r'\s*("[^"]*"|\d+)\s', line))]
    if len({match[1] for match in matches}) < len(lines):
        return False
    if all(match.end() <= header.cells[0].start() for match in matches):
        return True
    count_with_names, _ = _select_pattern(lines, len(header.cells) + 1)
    count_without_names, _ = _select_pattern(lines, len(header.cells))
    return count_with_names == len(lines) > count_without_names


def _split_by_position(line: str, header: AlignedHeader) -> list[str]:
    """Assign each phrase to the single header cell above it. Return [] if that is impossible."""
    cells = [""] * len(header.cells)
    for phrase in PHRASE.finditer(line.expandtabs()):
        column_indices = [
            index
            for index, name in enumerate(header.cells)
            if name.start() < phrase.end() and phrase.start() < name.end()
        ]
        if not column_indices and phrase.end() < header.cells[0].start():
            continue  # the row's name
        if len(column_indices) != 1 or cells[column_indices[0]]:
            return []
        cells[column_indices[0]] = phrase[0]
    return cells
