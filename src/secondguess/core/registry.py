"""Finding the module that implements a method, data source, simulator, experiment or figure.

A method or a source may also be another package's entry point, or the path of a plugin file.
"""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from secondguess.core.errors import UserError, build_unknown_name_error
from secondguess.core.user_code import load_plugin


@dataclass(frozen=True)
class Registry:
    """The implementations of one extension point, by name."""

    kind: str
    """The extension point's name in error messages."""
    package: str
    """The package whose public modules are the built-in implementations."""
    entry_point_group: str | None = None
    """Set if the registry accepts plugins."""
    catalogue: str | None = None
    """A module, quick to import, whose dict `CATALOGUE` holds further built-in implementations."""

    def list_names(self) -> list[str]:
        """Return the built-in names, without importing their modules."""
        return sorted([*_list_modules(self.package), *self.load_catalogue()])

    def load_catalogue(self) -> Mapping[str, Any]:
        """Return the built-in implementations that have no module of their own, by name."""
        return importlib.import_module(self.catalogue).CATALOGUE if self.catalogue else {}

    def __contains__(self, name: str) -> bool:
        return name in self.list_names() or name in self._entry_points or self._is_plugin_path(name)

    def build_unknown_name_error(self, name: str) -> UserError:
        """Return the error for the unregistered `name`, with a suggestion."""
        return build_unknown_name_error(self.kind, name, [*self.list_names(), *self._entry_points])

    def resolve_module(self, name: str) -> str:
        """Return the dotted name of the module for `name`, or a plugin file's absolute path."""
        if self._is_plugin_path(name):
            if not Path(name).is_file():
                raise UserError(f"there is no file {Path(name).absolute()}")
            return str(Path(name).absolute())
        if name not in self:
            raise self.build_unknown_name_error(name)
        if self.catalogue and name in self.load_catalogue():
            return self.catalogue
        return f"{self.package}.{name}" if name in self.list_names() else self._entry_points[name]

    def load_module(self, name: str) -> ModuleType:
        """Import and return the module for `name`."""
        location = self.resolve_module(name)
        if is_plugin_path(location):
            return load_plugin(Path(location))
        return importlib.import_module(location)

    @property
    def _entry_points(self) -> dict[str, str]:
        return _read_entry_points(self.entry_point_group) if self.entry_point_group else {}

    def _is_plugin_path(self, name: str) -> bool:
        return self.entry_point_group is not None and is_plugin_path(name)


def check_required_names(module: ModuleType, names: Iterable[str], label: str, kind: str) -> None:
    """Raise `UserError` unless `module` defines all `names`.

    The message says that `label`, which identifies the module, is not `kind`, such as "a method".
    """
    if missing_names := [name for name in names if not hasattr(module, name)]:
        raise UserError(f"{label} is not {kind}: it does not define {', '.join(missing_names)}")


def is_plugin_path(name: str) -> bool:
    """Return whether `name` is the path of a Python file, rather than a registered name."""
    return name.endswith(".py")


@cache
def _list_modules(package: str) -> tuple[str, ...]:
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return tuple(module.name for module in modules if not module.name.startswith("_"))


@cache
def _read_entry_points(group: str) -> dict[str, str]:
    return {entry.name: entry.module for entry in entry_points(group=group)}


METHODS = Registry("method", "secondguess.methods", entry_point_group="secondguess.methods")
SOURCES = Registry(
    "data source",
    "secondguess.datasets.sources",
    entry_point_group="secondguess.sources",
    catalogue="secondguess.datasets.sources._catalogue",
)
SIMULATORS = Registry("simulator", "secondguess.datasets.simulators")
EXPERIMENTS = Registry("experiment", "secondguess.experiments")
FIGURES = Registry("figure", "secondguess.report.figures")
DEFAULT_METHOD = "crossfit"
