"""The interfaces of data sources and simulators, and their lookup by name.

Both are written as plain modules. `from_module` is the only code that reads such a module's names;
all other code uses the typed fields. Planning imports this module, so it must stay light.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from secondguess.core.registry import SIMULATORS, SOURCES, check_required_names

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from secondguess.core.arrays import Floats
    from secondguess.core.settings import BaseSettings


@dataclass(frozen=True)
class DataSource:
    """A provider of observations: a module of `datasets.sources`, or a user's plugin.

    The module must define `Settings` and `load`, and may define `load_field`. A public table that
    needs no code is instead an entry of `datasets.sources._catalogue`.

    Attributes:
        summary: The first line of the module's docstring, for the reference.
        settings_type: The module's `Settings`, a model of the keys that a study may set.
        load: `load(files, settings)` returns observations, laid out as `core.observations`
            describes. `files` are the source's downloads in the manifest's order, followed by the
            files that the study names. The result has these attrs:

            - `about`: a description for the report, with any credit and licence.
            - `simulated`: whether the report labels the data as simulated.
            - `along` (optional): the name of the input that figures sweep.
            - `notices` (optional): warnings about the data, which the report repeats.
        load_field: `load_field(settings)` returns the (time, y, x) field from which the
            observations are sampled, with NaN on land. It is None if the source has no field.
    """

    summary: str
    settings_type: type[BaseSettings]
    load: Callable[[list[Path], Any], xr.Dataset]
    load_field: Callable[[Any], Floats] | None = None

    @classmethod
    def from_module(cls, module: ModuleType) -> Self:
        """Return the data source that `module` defines, or raise `UserError` if it lacks a name."""
        check_required_names(module, ["Settings", "load"], str(module.__file__), "a data source")
        return cls(
            summary=(module.__doc__ or "").strip().partition("\n")[0],
            settings_type=module.Settings,
            load=module.load,
            load_field=getattr(module, "load_field", None),
        )


@dataclass(frozen=True)
class Simulator:
    """A simulated experiment, whose raw signals the source `recordings` reads like measured ones.

    It is a module of `datasets.simulators` that defines `ABOUT` and `write_recordings`.

    Attributes:
        about: The module's `ABOUT`, which tells the report what is simulated, from which physics.
        write_recordings: `write_recordings(directory)` saves the recordings in an existing
            directory, and returns the table of their conditions. The table's column `file` holds
            paths relative to `directory`.
    """

    about: str
    write_recordings: Callable[[Path], pd.DataFrame]

    @classmethod
    def from_module(cls, module: ModuleType) -> Self:
        """Return the simulator that `module` defines, or raise `UserError` if it lacks a name."""
        required_names = ["ABOUT", "write_recordings"]
        check_required_names(module, required_names, str(module.__file__), "a simulator")
        return cls(about=module.ABOUT, write_recordings=module.write_recordings)


def load_source(name: str) -> DataSource:
    """Import a data source.

    Args:
        name: A built-in source, an entry point in `secondguess.sources`, or the path of a .py file.

    Raises:
        UserError: If `name` is unknown, or its module lacks a required name.
    """
    catalogue: Mapping[str, DataSource] = SOURCES.load_catalogue()
    return catalogue.get(name) or DataSource.from_module(SOURCES.load_module(name))


def load_simulator(name: str) -> Simulator:
    """Import the built-in simulator `name`, or raise `UserError` if there is none."""
    return Simulator.from_module(SIMULATORS.load_module(name))
