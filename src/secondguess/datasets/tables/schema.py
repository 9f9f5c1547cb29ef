"""The user's description of a table: the role of each column, and the dialect of its file."""

import codecs
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    field_validator,
    model_validator,
)

from secondguess.core.errors import check_name
from secondguess.core.schema import Schema
from secondguess.core.settings import BaseSettings

LABEL_SEPARATOR = "/"
"""Joins the names, or the values, of the columns that together define a batch."""

OneOrMore = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
]
Names = Annotated[OneOrMore, Field(min_length=1)]
OptionalNames = Annotated[
    OneOrMore,
    BeforeValidator(lambda value: [] if value is None else value),
    AfterValidator(lambda names: list(dict.fromkeys(filter(None, names)))),
]


def _convert_to_strings(value: Any) -> list[str]:
    """Return one or more cell values as text. YAML parses some of them as booleans or dates."""
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return ["" if item is None else str(item) for item in values]


CellValues = Annotated[list[str], BeforeValidator(_convert_to_strings), Field(min_length=1)]


class Dialect(BaseSettings):
    """Options that resolve what a file leaves ambiguous."""

    sheets: OneOrMore = Field(default_factory=list)
    """The sheets of a workbook to read as one. By default, the only one with the columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers, like 1,234, do not determine it."""
    encoding: str | None = None
    """The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252."""
    column_names: OneOrMore = Field(default_factory=list)
    """For a text file or sheet without a header, the names of all its columns in order."""

    @field_validator("encoding")
    @classmethod
    def _normalise_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(error) from None


@dataclass(frozen=True)
class RequiredColumns:
    """The columns that a reader must find. Their names identify the header and the separator."""

    numbers: list[str] = field(default_factory=list)
    """Columns that may be numeric, whose decimal commas and digit groups are normalised."""
    labels: list[str] = field(default_factory=list)
    """Columns that are read verbatim."""
    measured: list[str] = field(default_factory=list)
    """Numeric columns whose values a reader must never copy into another row."""
    dialect: Dialect = field(default_factory=Dialect)
    array_ranks: dict[str, int] = field(default_factory=dict)
    """For a model's array input, the number of trailing dimensions that form one row's array."""
    inputs: list[str] = field(default_factory=list)
    """In training data, the inputs. One with dimensions that the targets lack is an array."""

    @classmethod
    def from_schema(cls, schema: Schema, dialect: Dialect) -> Self:
        """Require the inputs of a model's `schema`, in a file of the given `dialect`."""
        numbers = [column.name for column in schema.inputs if not column.categories]
        labels = [column.name for column in schema.inputs if column.categories]
        ranks = {column.name: len(column.shape) for column in schema.inputs if column.shape}
        return cls(numbers, labels, dialect=dialect, array_ranks=ranks)

    @property
    def names(self) -> list[str]:
        """The names of all the columns, without duplicates."""
        return list(dict.fromkeys(self.numbers + self.labels + self.measured))


class InputColumns(Dialect):
    """The keys that tables of measurements share with tables of recordings."""

    inputs: Names
    """The columns that define a condition; or one array variable, such as a signal or an image."""
    group: OptionalNames = Field(default_factory=list)
    """A column, or a combination of columns, whose equal values are never split apart, and whose
    unequal ones are not repeats."""
    categorical: OneOrMore = Field(default_factory=list)
    """Inputs whose numbers are only labels. Columns of words are always categorical."""
    log: OneOrMore = Field(default_factory=list)
    """Inputs that act on a logarithmic scale."""
    tolerance: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By input, how far two logged values of one set point can lie apart. For a log-scaled input it
    is relative: 0.02 is 2%."""
    identifier: str | None = None
    """A column whose equal values mark repeats, regardless of jitter in their logged inputs."""
    units: dict[str, str] = Field(default_factory=dict)
    """Units for the report, by input or target."""

    @model_validator(mode="after")
    def _check_column_references(self) -> Self:
        for name in [*self.categorical, *self.log, *self.tolerance]:
            check_name("input", name, self.inputs)
        for name in self.units:
            check_name("input or target", name, [*self.inputs, *self.target_units])
        return self

    @property
    def target_units(self) -> dict[str, str]:
        """Each target's unit, by name. Subclasses define the targets."""
        raise NotImplementedError

    def get_required_columns(
        self, numbers: list[str], labels: list[str], measured: list[str]
    ) -> RequiredColumns:
        """Return the columns that define a condition, plus `numbers`, `labels` and `measured`."""
        return RequiredColumns(
            numbers=[name for name in self.inputs if name not in self.categorical] + numbers,
            labels=[*self.categorical, *self.group, *filter(None, [self.identifier]), *labels],
            measured=measured,
            dialect=self,
            inputs=self.inputs,
        )


class TableSchema(InputColumns):
    """All the keys that describe a table of measurements."""

    targets: Annotated[dict[str, Names], Field(min_length=1)]
    """A list of columns; or, for repeats side by side, each target's name with its columns."""
    failed: OneOrMore = Field(default_factory=list)
    """Cell values that mark a failed run, in addition to the usual ones."""
    order: str | None = None
    """A column of run numbers, times or durations, along which to test for drift."""
    batch: OptionalNames = Field(default_factory=list)
    """A column of days, operators or the like, or a combination of columns, between whose values
    to test for offsets. Without such a column, `file` stands for each row's file and sheet."""
    where: dict[str, CellValues] = Field(default_factory=dict)
    """By column, a value or a list of values. Only rows that match in every column are read."""
    keep_copies: bool = False
    """Keep rows that repeat earlier ones value for value, as a noise-free solver writes them."""

    @field_validator("targets", mode="before")
    @classmethod
    def _map_targets_to_columns(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        names = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return {str(name): [name] for name in names}

    @model_validator(mode="after")
    def _check_distinct_columns(self) -> Self:
        for name, count in Counter(self.inputs + self.target_columns).items():
            if count > 1:
                raise ValueError(f"column {name!r} is named twice among the inputs and targets")
        return self

    @property
    def target_units(self) -> dict[str, str]:
        """Each target's unit, by name."""
        return {name: self.units.get(name, "") for name in self.targets}

    @property
    def batch_label(self) -> str:
        """The name of the batches in messages and figures. It is empty without `batch`."""
        return LABEL_SEPARATOR.join(self.batch)

    @property
    def target_columns(self) -> list[str]:
        """The columns of all the targets."""
        return [name for names in self.targets.values() for name in names]
