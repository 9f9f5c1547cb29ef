"""Run the stages that turn tables into observations. The package's docstring lists them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.arrays import Floats, Indices
from secondguess.core.observations import build_observations
from secondguess.datasets.notices import add_notices
from secondguess.datasets.repeats.diagnostics import diagnose_repeats
from secondguess.datasets.repeats.drift import annotate_drift
from secondguess.datasets.repeats.duplicates import Duplicates, find_duplicates
from secondguess.datasets.repeats.grouping import assign_conditions
from secondguess.datasets.repeats.unused_groups import diagnose_unused_groups
from secondguess.datasets.tables.array_cells import drop_array_columns, get_cell_shape
from secondguess.datasets.tables.columns import (
    concatenate_columns,
    concatenate_other_columns,
    count_matching_headers,
    get_column,
    normalise_header,
)
from secondguess.datasets.tables.encoding import encode_inputs, encode_targets, infer_schema
from secondguess.datasets.tables.filtering import match_rows, select_rows
from secondguess.datasets.tables.parsing import (
    convert_to_text,
    factorise_labels,
    parse_labels,
    parse_run_order,
)
from secondguess.datasets.tables.readers import read_parts
from secondguess.datasets.tables.schema import (
    LABEL_SEPARATOR,
    InputColumns,
    RequiredColumns,
    TableSchema,
)
from secondguess.datasets.tables.summaries.detection import find_summary_rows
from secondguess.datasets.tables.table import (
    Table,
    add_source_rows,
    drop_rows,
    format_rows,
    get_sources,
)

FILE_BATCH = "file"
"""The value of `batch` that makes each file or sheet a batch."""
SUMMARY_REASON = "are summaries of other rows, such as a mean or a total"


class ParsedTable(NamedTuple):
    """Observations, and how their measurements map to the rows that were read."""

    observations: xr.Dataset
    row_indices: Indices
    """Each measurement's index among all the rows, including those that were dropped."""
    row_count: int

    @classmethod
    def from_observations(cls, observations: xr.Dataset) -> Self:
        """Treat each measurement of `observations` as one row."""
        measurement_count = observations.sizes["measurement"]
        return cls(observations, np.arange(measurement_count), measurement_count)


def read_observations(sources: Sequence[Any], **keys: Any) -> xr.Dataset:
    """Return the observations in `sources`, whose `TableSchema` has the fields `keys`."""
    return parse_tables(sources, TableSchema.parse(keys)).observations


def parse_tables(sources: Sequence[Any], table_schema: TableSchema) -> ParsedTable:
    """Read `sources` as one table of measurements.

    Args:
        sources: Paths, DataFrames, xarray objects or dicts of columns.
        table_schema: The roles of their columns.

    Returns:
        The parsed table. Warnings are not logged, but stored in the observations' `notices`.

    Raises:
        UserError: A file or a cell is invalid.
    """
    inputs, target_columns = table_schema.inputs, table_schema.target_columns
    parts, table = _read_required_columns(sources, table_schema)

    is_selected = match_rows(table.cells, table_schema.where)
    parts = select_rows(parts, is_selected)
    table = drop_rows(table, ~is_selected, "do not match `where`")

    is_summary = np.zeros(len(table.cells), bool)
    if not any(get_cell_shape(table.cells[name]) for name in inputs):
        is_summary = find_summary_rows(parts, inputs, target_columns)
    table = drop_rows(table, is_summary, SUMMARY_REASON)

    y, sentinel_warnings = encode_targets(table.cells, table_schema)
    table.warnings.extend(sentinel_warnings)
    is_empty = np.isnan(y).all(axis=(1, 2))
    cells, warnings = drop_rows(table, is_empty, "hold no measurement")
    y, kept_indices = y[~is_empty], np.flatnonzero(~is_summary)[~is_empty]

    observations = convert_to_observations(cells, y, table_schema)
    row_indices, _ = _locate_measurements(y)
    observations = _add_order_and_batch(observations, cells, row_indices, table_schema)

    other_cells = drop_array_columns(concatenate_other_columns(parts, inputs + target_columns))
    if not table_schema.keep_copies:
        duplicates = find_duplicates(observations, other_cells, kept_indices[row_indices])
        warnings += _format_duplicates(duplicates, cells.index, row_indices)
        observations = observations.isel(measurement=~duplicates.is_duplicate)
        row_indices = row_indices[~duplicates.is_duplicate]

    warnings += diagnose_repeats(observations)
    if not table_schema.group:
        unused_cells = _select_unused_columns(other_cells, parts[0], table_schema)
        warnings += diagnose_unused_groups(observations, unused_cells, kept_indices[row_indices])
    observations = add_notices(observations, warnings)
    observations = annotate_drift(observations, table_schema.order, table_schema.batch_label)
    source_indices = np.flatnonzero(is_selected)[kept_indices[row_indices]]
    return ParsedTable(observations, source_indices, len(is_selected))


def read_columns(sources: Sequence[Any], required: RequiredColumns) -> Table:
    """Read the `required` columns of `sources` that have no targets, and drop summary rows."""
    parts, warnings = read_parts(sources, required)
    table = Table(concatenate_columns(parts, required.names), warnings)
    if not required.numbers or not required.labels:
        return table
    # A set point can equal a statistic by design, so a summary row must also lack a label.
    labels = table.cells[required.labels].apply(convert_to_text)
    is_unlabelled = (labels == "").any(axis=1).to_numpy()
    if not is_unlabelled.any():
        return table
    is_summary = is_unlabelled & find_summary_rows(parts, required.labels, required.numbers)
    return drop_rows(table, is_summary, SUMMARY_REASON)


def convert_to_observations(cells: pd.DataFrame, y: Floats, settings: InputColumns) -> xr.Dataset:
    """Group the rows of `cells` into conditions, and return their observations.

    Args:
        cells: The columns that `settings` names.
        y: The targets, of shape (row, repeat within the row, target), with NaN where missing.
        settings: The inputs, and how rows are recognised as repeats.
    """
    schema = infer_schema(cells, settings)
    groups = factorise_labels(cells[settings.group])[0] if settings.group else None
    identifiers = parse_labels(cells[settings.identifier]) if settings.identifier else None
    x, conditions = assign_conditions(
        encode_inputs(cells, schema.inputs), schema.inputs, settings.tolerance, groups, identifiers
    )
    _, first_rows = np.unique(conditions, return_index=True)
    row_indices, repeat_indices = _locate_measurements(y)
    observations = build_observations(
        schema,
        x[first_rows],
        y[row_indices, repeat_indices],
        conditions[row_indices],
        None if groups is None else groups[first_rows],
    )
    return add_source_rows(observations, cells.index, row_indices)


def _read_required_columns(
    sources: Sequence[Any], table_schema: TableSchema
) -> tuple[list[pd.DataFrame], Table]:
    """Return all the cells of each file or sheet, and their required columns as one table."""
    order, batch = table_schema.order, table_schema.batch
    required = table_schema.get_required_columns(
        numbers=[order] if order else [],
        labels=[*(name for name in batch if name != FILE_BATCH), *table_schema.where],
        measured=table_schema.target_columns,
    )
    parts, warnings = read_parts(sources, required)
    cells = concatenate_columns(parts, required.names)
    if FILE_BATCH in batch:
        cells[FILE_BATCH] = _label_rows_by_file(parts, cells.index)
    return parts, Table(cells, warnings)


def _label_rows_by_file(parts: Sequence[pd.DataFrame], index: pd.Index) -> pd.Series:
    """Return each row's file name, unless its part has a column named `FILE_BATCH`."""
    source_indices, sources = get_sources(index)
    labels = np.array([source or "table 1" for source in sources], object)[source_indices]
    start = 0
    for part in parts:
        if count_matching_headers(part.columns, [FILE_BATCH]):
            labels[start : start + len(part)] = convert_to_text(get_column(part, FILE_BATCH))
        start += len(part)
    return pd.Series(labels, index)


def _select_unused_columns(
    other_cells: pd.DataFrame, part: pd.DataFrame, table_schema: TableSchema
) -> pd.DataFrame:
    """Return the named columns of `other_cells` that no key uses, with their headers in `part`."""
    names = [table_schema.identifier, table_schema.order, *table_schema.batch, *table_schema.where]
    excluded = {"", *(normalise_header(name) for name in names if name)}
    headers = {normalise_header(header): str(header) for header in part.columns}
    return other_cells.drop(columns=list(excluded), errors="ignore").rename(columns=headers)


def _locate_measurements(y: Floats) -> tuple[Indices, Indices]:
    """Return the row and repeat indices of `y` at which at least one target was measured."""
    row_indices, repeat_indices = np.nonzero(~np.isnan(y).all(axis=2))
    return row_indices, repeat_indices


def _add_order_and_batch(
    observations: xr.Dataset, cells: pd.DataFrame, row_indices: Indices, table_schema: TableSchema
) -> xr.Dataset:
    variables: dict[str, Any] = {}
    if table_schema.order:
        order, label = parse_run_order(cells[table_schema.order])
        variables["order"] = "measurement", order[row_indices], {"label": label}
    if table_schema.batch:
        codes, combinations = factorise_labels(cells[table_schema.batch])
        names = list(map(LABEL_SEPARATOR.join, combinations))
        attributes = {"label": table_schema.batch_label, "names": names}
        variables["batch"] = "measurement", codes[row_indices], attributes
    return observations.assign(variables)


def _format_duplicates(duplicates: Duplicates, index: pd.Index, row_indices: Indices) -> list[str]:
    """Return a warning for the dropped duplicates and one for the relabelled ones, if any."""
    warnings = []
    if count := duplicates.is_duplicate.sum():
        rows = format_rows(index, row_indices[duplicates.is_duplicate])
        warnings.append(
            f"Left out {count} of {len(row_indices)} measurements as copies ({rows}): they repeat "
            "earlier ones value for value, which chance cannot explain. If they are real repeats, "
            "set `keep_copies`."
        )
    if count := duplicates.is_relabelled.sum():
        rows = format_rows(index, row_indices[duplicates.is_relabelled])
        warnings.append(
            f"{count} measurements ({rows}) repeat earlier ones value for value and in order. They "
            "are kept, because other columns differ. If they were pasted, delete them."
        )
    return warnings
