"""Download one public file."""

from pathlib import Path

from secondguess.datasets.downloads import download_file
from secondguess.datasets.manifest import ManifestEntry


def run_job(download_path: Path, *, entry: ManifestEntry) -> None:
    """Download the file of the manifest's `entry` to `download_path`, and verify its hash."""
    download_file(entry, download_path)
