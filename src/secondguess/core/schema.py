"""The names, units and encodings of a data set's columns."""

import math
from collections import Counter
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from secondguess.core.errors import UserError, check_name
from secondguess.core.settings import BaseSettings

DATE_UNIT = "days since 1970-01-01"


class Column(BaseSettings):
    """One input or target."""

    name: str
    unit: str = ""
    log: bool = False
    """Whether models see this input's logarithm."""
    categories: tuple[str, ...] = ()
    """For a categorical input, the text that each code 0, 1, … stands for."""
    shape: tuple[PositiveInt, ...] = Field(default=(), exclude_if=lambda shape: not shape)
    """For an array input, such as a signal or an image, the shape of one row's array."""

    @property
    def size(self) -> int:
        """The number of values in one row."""
        return math.prod(self.shape)

    @property
    def value_labels(self) -> list[str]:
        """A label for each value in one row: the name, with the flat index if it is an array."""
        return [f"{self.name}[{i}]" for i in range(self.size)] if self.shape else [self.name]

    @property
    def is_date(self) -> bool:
        """Whether tables give this input as dates, which models see in `DATE_UNIT`."""
        return self.unit == DATE_UNIT

    @property
    def label(self) -> str:
        """The axis label: the name, and the unit if there is one."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


class Schema(BaseSettings):
    """A data set's inputs and targets, in the order of its arrays' columns."""

    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of the array input, which is then the only input; or () if there is none."""
        return self.inputs[0].shape

    def get_input_index(self, name: str) -> int:
        """Return the index of the input `name`, or raise `UserError` if there is none."""
        names = [column.name for column in self.inputs]
        check_name("input", name, names)
        if self.input_shape:
            raise UserError(f"the input {name!r} is an array, but a scalar input is required here")
        return names.index(name)

    @model_validator(mode="after")
    def _reject_duplicate_names(self) -> Self:
        names = Counter(column.name for column in self.inputs + self.targets)
        if duplicates := [name for name, count in names.items() if count > 1]:
            raise ValueError(
                f"column {duplicates[0]!r} is named twice among the inputs and targets"
            )
        return self

    @model_validator(mode="after")
    def _reject_inputs_beside_array(self) -> Self:
        for column in self.inputs:
            if column.shape and len(self.inputs) > 1:
                raise ValueError(
                    f"the input {column.name!r} is an array, so it must be the only input; "
                    "add the other inputs to it as channels"
                )
        return self
