"""Read Excel and OpenDocument workbooks."""

import posixpath
from collections.abc import Callable
from pathlib import Path
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile, is_zipfile

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from secondguess.core.errors import UserError, check_name
from secondguess.core.limits import check_limit, check_table_size
from secondguess.datasets.tables.columns import count_matching_headers, find_column_indices
from secondguess.datasets.tables.readers.grids import (
    MAX_ROWS_ABOVE_HEADER,
    extract_table,
    find_header,
    insert_header,
)
from secondguess.datasets.tables.readers.notation import normalise_notation
from secondguess.datasets.tables.schema import RequiredColumns
from secondguess.datasets.tables.table import Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_LISTED_ROWS = 10

XmlAttributes = dict[str, str]


class _StoredNumber(str):
    """The text of a cell that the workbook stores as a number, to which no notation applies."""


def read_workbook(path: Path, required: RequiredColumns) -> list[Table]:
    """Read the sheets at `path` that the dialect names, or the one with the `required` columns."""
    dialect = required.dialect
    can_list_merges = path.suffix.lower() != ".ods"  # a limitation of calamine
    try:
        _check_uncompressed_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            metadata = workbook.sheets_metadata
            names = [sheet.name for sheet in metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            for name in dialect.sheets:
                check_name("sheet", name, names)
            sheets = [
                workbook.get_sheet_by_name(name, load_merged_cells=can_list_merges)
                for name in dialect.sheets or names
            ]
            sheets = [sheet for sheet in sheets if sheet.height]
    except (CalamineError, BadZipFile) as error:
        raise UserError(f"cannot be read as a workbook: {error}") from None
    if not sheets:
        raise UserError("is empty")
    if not dialect.sheets:
        if dialect.column_names and len(sheets) > 1:
            raise UserError("has several sheets and no header to choose one by; set `sheets`")
        visible = {sheet.name for sheet in metadata if sheet.visible == SheetVisibleEnum.Visible}
        sheets = [_select_sheet(sheets, visible, required.names)]

    tables = []
    for sheet in sheets:
        source = f"{path}, sheet {sheet.name!r}" if len(names) > 1 else str(path)
        cells, warnings = _read_sheet(sheet, required, source, can_list_merges)
        tables.append(Table(cells, warnings + _diagnose_hidden_rows(path, sheet.name, cells)))
    return tables


def _check_uncompressed_size(path: Path) -> None:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_limit("bytes", sum(member.file_size for member in archive.infolist()))


def _select_sheet(
    sheets: list[CalamineSheet], visible_names: set[str], columns: list[str]
) -> CalamineSheet:
    """Return the visible sheet whose header best matches `columns`, unless that is ambiguous."""
    headers = {
        sheet.name: find_header(_read_rows(sheet, MAX_ROWS_ABOVE_HEADER + 1), columns)
        for sheet in sheets
    }
    complete = [name for name, header in headers.items() if header.match_count == len(columns)]
    candidates = [name for name in complete if name in visible_names]
    if len(candidates) > 1:
        names = ", ".join(map(repr, candidates))
        raise UserError(f"the sheets {names} all have these columns; set `sheets` to one or more")
    if complete and not candidates:
        names = ", ".join(map(repr, complete))
        raise UserError(f"only hidden sheets have these columns: {names}; set `sheets` to read one")
    return max(sheets, key=lambda sheet: (sheet.name in visible_names, headers[sheet.name].score))


def _read_sheet(
    sheet: CalamineSheet, required: RequiredColumns, source: str, can_list_merges: bool
) -> Table:
    check_table_size(sheet.total_height, sheet.total_width)
    rows = _read_rows(sheet)
    header_index = find_header(rows[: MAX_ROWS_ABOVE_HEADER + 1], required.names).row_index
    grid = pd.DataFrame(rows, dtype=object)

    # An input that is merged over several rows applies to them all. A measurement does not.
    mergeable_names = [
        name
        for name in required.names
        if name not in required.measured and count_matching_headers(rows[header_index], [name])
    ]
    mergeable_indices = find_column_indices(rows[header_index], mergeable_names).values()
    for (top, left), (bottom, _) in (can_list_merges and sheet.merged_cell_ranges) or []:
        if header_index < top < len(grid) and left in mergeable_indices:
            grid.iloc[top : bottom + 1, left] = grid.iloc[top, left]

    if required.dialect.column_names:
        grid, header_index = insert_header(grid, required.dialect.column_names), 0
    cells, warnings = extract_table(grid, header_index, source)
    is_stored_number = cells.map(lambda cell: isinstance(cell, _StoredNumber)).to_numpy()
    text_cells = normalise_notation(cells.mask(is_stored_number, ""), required)
    return Table(text_cells.mask(is_stored_number, cells), warnings)


def _read_rows(sheet: CalamineSheet, row_count: int | None = None) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=row_count)
    return [list(map(_format_cell, row)) for row in rows]


def _format_cell(cell: object) -> str:
    return _StoredNumber(repr(cell).removesuffix(".0")) if isinstance(cell, float) else str(cell)


def _diagnose_hidden_rows(path: Path, sheet_name: str, cells: pd.DataFrame) -> list[str]:
    """Return a warning if `cells` includes rows that are hidden or filtered out.

    Such rows are read, because hiding changes only the view: a spreadsheet's formulas use them.
    """
    row_numbers = cells.index.get_level_values("row")
    try:
        hidden_rows = _find_hidden_rows(path, sheet_name, row_numbers.max())
    except (KeyError, ValueError, expat.ExpatError) as error:  # calamine is more lenient
        return [f"{path.name}: could not check for hidden rows: {error}"]
    row_numbers = row_numbers.intersection(hidden_rows)
    if row_numbers.empty:
        return []
    listed = ", ".join(map(str, row_numbers[:MAX_LISTED_ROWS]))
    ellipsis = ", …" if len(row_numbers) > MAX_LISTED_ROWS else ""
    return [
        f"{path.name}, sheet {sheet_name!r}: read {len(row_numbers)} hidden row(s) "
        f"(row {listed}{ellipsis}). To exclude them, delete them."
    ]


def _find_hidden_rows(path: Path, sheet_name: str, row_count: int) -> list[int]:
    """Return the 1-based numbers of the hidden rows among the first `row_count` of a sheet.

    calamine does not report them, so the XML is scanned. The binary .xls and .xlsb are skipped.
    """
    if not is_zipfile(path):
        return []
    with ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _find_hidden_opendocument_rows(archive, sheet_name, row_count)
        if "xl/workbook.xml" in archive.namelist():
            return _find_hidden_excel_rows(archive, sheet_name)
    return []


def _find_hidden_excel_rows(archive: ZipFile, sheet_name: str) -> list[int]:
    sheets = _list_elements(archive, "xl/workbook.xml", "sheet")
    link_id = {sheet["name"]: sheet["id"] for sheet in sheets}[sheet_name]
    links = _list_elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    target = {link["Id"]: link["Target"] for link in links}[link_id]
    hidden_rows, row_number = [], 0

    def visit_element(tag: str, attributes: XmlAttributes) -> None:
        nonlocal row_number
        row_number = int(attributes.get("r", row_number + 1))
        if attributes.get("hidden") in ("1", "true"):
            hidden_rows.append(row_number)

    _scan_xml(archive, posixpath.join("xl", target).lstrip("/"), {"row"}, visit_element)
    return hidden_rows


def _find_hidden_opendocument_rows(archive: ZipFile, sheet_name: str, row_count: int) -> list[int]:
    hidden_rows: list[int] = []
    current_sheet, next_row = None, 1

    def visit_element(tag: str, attributes: XmlAttributes) -> None:
        nonlocal current_sheet, next_row
        if tag == "table":
            current_sheet = attributes.get("name")
        elif current_sheet == sheet_name:
            first_row = next_row
            next_row += int(attributes.get("number-rows-repeated", 1))
            if attributes.get("visibility") in ("collapse", "filter"):
                hidden_rows.extend(range(first_row, min(next_row, row_count + 1)))

    _scan_xml(archive, "content.xml", {"table", "table-row"}, visit_element)
    return hidden_rows


def _list_elements(archive: ZipFile, member: str, tag: str) -> list[XmlAttributes]:
    elements: list[XmlAttributes] = []
    _scan_xml(archive, member, {tag}, lambda _, attributes: elements.append(attributes))
    return elements


def _scan_xml(
    archive: ZipFile, member: str, tags: set[str], visitor: Callable[[str, XmlAttributes], None]
) -> None:
    """Stream an XML `member`, and call `visitor` on each of `tags`, without namespace prefixes."""

    def handle_start(name: str, attributes: XmlAttributes) -> None:
        if (tag := name.rpartition(":")[2]) in tags:
            visitor(tag, {key.rpartition(":")[2]: value for key, value in attributes.items()})

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_start
    with archive.open(member) as stream:
        parser.ParseFile(stream)
