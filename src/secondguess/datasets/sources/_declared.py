"""A data source that consists only of the table keys of one public file.

Planning imports this module to list the sources, so it imports the table reader lazily.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model, field_validator

from secondguess.core.errors import check_name
from secondguess.core.settings import BaseSettings
from secondguess.datasets.base import DataSource
from secondguess.datasets.manifest import list_manifest_entries
from secondguess.datasets.tables.schema import Names, TableSchema

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class DeclaredTable:
    """The description of a public file. Its URL, hash, credit and licence are in the manifest."""

    summary: str
    """One sentence on what was measured."""
    notes: str
    """What the repeats are, and what else a reader of the report needs to know."""
    keys: dict[str, Any]
    """The keys of the source `table`, with every target that a study can select."""
    along: str | None = None
    """The input that figures sweep."""

    def build_source(self, name: str) -> DataSource:
        """Return the data source `name`, whose only setting selects among the targets."""
        target_names = list(self.keys["targets"])

        def check_targets(targets: list[str]) -> list[str]:
            for target in targets:
                check_name("target", target, target_names)
            return targets

        description = f"Any of {', '.join(f'`{target}`' for target in target_names)}."
        validators: dict[str, Any] = {"check_targets": field_validator("targets")(check_targets)}
        settings_type = create_model(
            "Settings",
            __base__=BaseSettings,
            __validators__=validators,
            targets=(Names, Field(target_names[:1], description=description)),
        )
        return DataSource(
            self.summary,
            settings_type,
            lambda files, settings: self._read_observations(name, files, settings.targets),
        )

    def _read_observations(self, name: str, files: list[Path], targets: list[str]) -> "xr.Dataset":
        from secondguess.datasets.tables.pipeline import parse_tables

        table_schema = TableSchema.parse(self.keys)
        selected_targets = {target: table_schema.targets[target] for target in targets}
        table_schema = table_schema.model_copy(update={"targets": selected_targets})
        (entry,) = list_manifest_entries(name)
        about = f"{self.summary} {self.notes} Data: {entry.credit}. Licence: {entry.licence}."
        attributes = {"about": about} | ({"along": self.along} if self.along else {})
        return parse_tables(files, table_schema).observations.assign_attrs(attributes)
