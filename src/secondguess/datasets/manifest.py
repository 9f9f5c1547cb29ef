"""The public files that studies download, each pinned by URL and SHA-256.

This is separate from `downloads` so that planning and other jobs do not import an HTTP client.
"""

import csv
from dataclasses import dataclass
from functools import cache

from secondguess.core.files import get_resource_path


@dataclass(frozen=True)
class ManifestEntry:
    """One row of `data/manifest.tsv`."""

    file: str
    """The path below `data/raw` or a mirror. Its first directory is the data source's name."""
    licence: str
    """As the file's repository states it."""
    sha256: str
    url: str
    credit: str = ""


@cache
def read_manifest() -> dict[str, ManifestEntry]:
    """Return every entry of the manifest, keyed by its `file`."""
    with get_resource_path("data/manifest.tsv").open(encoding="utf-8") as stream:
        return {row["file"]: ManifestEntry(**row) for row in csv.DictReader(stream, delimiter="\t")}


def list_manifest_entries(source_name: str) -> list[ManifestEntry]:
    """Return the entries of the data source `source_name`, in the manifest's order."""
    return [entry for entry in read_manifest().values() if entry.file.startswith(f"{source_name}/")]
