"""Generate or read a data set, and store its observations."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from secondguess.core.errors import UserError
from secondguess.core.files import hash_path
from secondguess.core.observations import is_observations
from secondguess.core.outliers.suspects import format_suspects, mark_suspects
from secondguess.core.stores import write_store
from secondguess.datasets.base import load_simulator, load_source
from secondguess.datasets.downloads import verify_checksum
from secondguess.datasets.manifest import list_manifest_entries
from secondguess.datasets.notices import add_notices, log_notices
from secondguess.study.config import DatasetEntry
from secondguess.study.paths import get_conditions_path

SCORES_NOTE = "They still count in this report's scores and observed noise, and can dominate both."


def run_job(
    observations_path: Path,
    *,
    dataset: DatasetEntry,
    download_paths: Sequence[Path] = (),
    simulation_directories: Sequence[Path] = (),
) -> None:
    """Load `dataset` from its source, and store it with its warnings and its files' hashes.

    Args:
        observations_path: The store to write.
        dataset: The data set's entry in the study.
        download_paths: The source's public files, in the manifest's order.
        simulation_directories: The output of the data set's simulator, if it has one.
    """
    # A user may have supplied these files without the rule `download`, so verify them again.
    for entry, path in zip(list_manifest_entries(dataset.source), download_paths, strict=True):
        verify_checksum(entry, path)
    files = [*download_paths, *map(get_conditions_path, simulation_directories), *dataset.files]

    source = load_source(dataset.source)
    settings = source.settings_type.parse(dataset.settings)
    observations = source.load(files, settings)
    if not is_observations(observations):
        raise UserError(
            f"{dataset.source}: `load` must return what `read_table` or `simulate` does"
        )
    log_notices(observations)
    observations = add_notices(observations, _describe_suspects(observations)).assign_attrs(
        source=dataset.source,
        settings=settings.model_dump(mode="json"),
        input_sha256={str(file): hash_path(file) for file in files},
    )
    if dataset.simulator:
        about = f"{load_simulator(dataset.simulator).about} {observations.attrs['about']}"
        observations = observations.assign_attrs(simulated=True, about=about)
    write_store(observations, observations_path)


def _describe_suspects(observations: xr.Dataset) -> list[str]:
    """Return a warning for suspected gross errors. They stay: each fit screens its own rows."""
    if "true_mean" in observations:  # a simulation has no gross errors
        return []
    return [f"{message} {SCORES_NOTE}" for message in format_suspects(mark_suspects(observations))]
