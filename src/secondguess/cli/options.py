"""Options that several commands share, and their translation into a study file's keys."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from cyclopts import Parameter

from secondguess.core.errors import UserError, check_name
from secondguess.study.exponents import parse_exponents

TablePath = Annotated[
    Path,
    Parameter(required=True, help="CSV, TSV, Excel, Parquet, NetCDF or zarr, read as one table."),
]
Assignments = Annotated[list[str] | None, Parameter(name="--set")]


@Parameter(name="*", group="File")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    sheets: Annotated[list[str] | None, Parameter(alias="--sheet")] = None
    """The sheets of a workbook to read. By default, the only one with the columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers, like 1,234, do not show it."""
    encoding: str | None = None
    """The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252."""
    column_names: list[str] | None = None
    """For a text file or sheet without a header, the names of all its columns in order."""

    def to_study_keys(self) -> dict[str, Any]:
        """Return the options that are set, as keys of a data set in a study file."""
        return _select_set_fields(self)


DEFAULT_FILE_OPTIONS = FileOptions()


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    inputs: list[str]
    """The columns that define a condition. Rows with equal inputs are repeats."""
    targets: list[str]
    """The columns that were measured."""
    repeats: list[str] | None = None
    """For repeats side by side, TARGET=COL,COL,… instead of a column named TARGET."""
    where: list[str] | None = None
    """COL=VALUE: read only the rows that match in every column. Repeat a column for more values."""
    group: list[str] | None = None
    """Columns, such as a specimen's name, that distinguish rows with equal inputs. Rows of one
    group are never split between training and validation."""
    categorical: list[str] | None = None
    """Inputs whose numbers are only labels. Text columns are always categorical."""
    log: list[str] | None = None
    """Inputs that act on a logarithmic scale."""
    tolerance: list[str] | None = None
    """COL=WIDTH: the largest difference between two logged values of one set point."""
    identifier: str | None = None
    """A column whose equal values mark repeats, whatever jitter their inputs were logged with."""
    order: str | None = None
    """A column of run numbers, times or durations, along which to look for drift."""
    batch: list[str] | None = None
    """Columns of days, operators or the like, between which to look for offsets; or `file`."""
    failed: list[str] | None = None
    """Additional cell values that denote a failed run."""
    keep_copies: bool = False
    """Keep exact duplicates of earlier rows, such as a noise-free solver writes."""
    units: list[str] | None = None
    """COL=UNIT, for the report."""

    def to_study_keys(self) -> dict[str, Any]:
        """Return the options that are set, as keys of a data set in a study file."""
        keys = _select_set_fields(self)
        if self.tolerance:
            keys["tolerance"] = parse_settings(self.tolerance, "--tolerance")
        if self.where:
            keys["where"] = {}
            for assignment in self.where:
                for name, value in _parse_assignments([assignment], "--where").items():
                    keys["where"].setdefault(name, []).append(value)
        if self.units:
            keys["units"] = _parse_assignments(self.units, "--units")
        if repeats := _parse_assignments(keys.pop("repeats", []), "--repeats"):
            keys["targets"] = {target: [target] for target in self.targets}
            for target, text in repeats.items():
                check_name("target", target, self.targets)
                keys["targets"][target] = [column.strip() for column in text.split(",")]
        return keys


def parse_settings(assignments: list[str] | None, option: str = "--set") -> dict[str, Any]:
    """Parse KEY=VALUE `assignments`, each value as in a study file. Errors name `option`."""
    settings = {}
    for key, value in _parse_assignments(assignments or [], option).items():
        try:
            settings[key] = parse_exponents(yaml.safe_load(value))
        except yaml.YAMLError:
            raise UserError(f"{option} {key}: cannot parse the value {value!r}") from None
    return settings


def parse_numbers(assignments: list[str], option: str) -> dict[str, float]:
    """Parse KEY=NUMBER `assignments`. Errors name `option`."""
    numbers = {}
    for key, value in _parse_assignments(assignments, option).items():
        try:
            numbers[key] = float(value)
        except ValueError:
            raise UserError(f"{option} {key}: {value!r} is not a number, such as 0.1") from None
    return numbers


def _parse_assignments(assignments: list[str], option: str) -> dict[str, str]:
    values = {}
    for text in assignments:
        key, _, value = text.rpartition("=")
        if not key or not value:
            raise UserError(f"{option} takes KEY=VALUE, not {text!r}")
        values[key.strip()] = value
    return values


def _select_set_fields(options: FileOptions | ColumnOptions) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value}
