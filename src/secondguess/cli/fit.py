"""`secondguess fit`: train one model on a user's tables."""

import logging
from pathlib import Path

from secondguess.cli.options import (
    DEFAULT_FILE_OPTIONS,
    Assignments,
    ColumnOptions,
    FileOptions,
    TablePath,
    parse_settings,
)
from secondguess.core.code_references import list_referenced_files
from secondguess.core.errors import UserError
from secondguess.core.registry import DEFAULT_METHOD, METHODS

log = logging.getLogger(__name__)


def fit(
    *tables: TablePath,
    columns: ColumnOptions,
    out: Path,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    assignments: Assignments = None,
    file_options: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Train one model on tables of measurements.

    Args:
        out: The directory to save the model as.
        method: A built-in method, such as crossfit, pair, ensemble, gp or cqr (docs/reference.md
            lists them all); an installed method; or your own FILE.py.
        seed: The random seed. The same seed gives the same model.
        assignments: The method's settings as KEY=VALUE, such as members=10 hidden=128,128 or
            backbone=FILE.py:name.
    """
    from secondguess.api.fitting import fit_observations
    from secondguess.api.reading import read_table
    from secondguess.core.checkpoints import enable_checkpoints
    from secondguess.core.observations import format_dataset_size
    from secondguess.model.fitting import parse_method_settings
    from secondguess.model.storage import check_replaceable, serialize_settings
    from secondguess.pipeline.fingerprint import compute_fingerprint

    check_replaceable(out)
    settings = parse_settings(assignments)
    serialize_settings(parse_method_settings(method, settings))  # fail before training
    for name in settings.keys() & {"method", "seed"}:
        raise UserError(f"--set {name}: --{name} reserves this name; rename the method's setting")
    observations = read_table(tables, **columns.to_study_keys(), **file_options.to_study_keys())
    log.info("Found %s.", format_dataset_size(observations))

    model_path = out.resolve()
    checkpoint_directory = model_path.with_name(f".{model_path.name}.checkpoints")
    fingerprint = compute_fingerprint(
        fit_observations.__module__,
        METHODS.resolve_module(method),
        *list_referenced_files(settings),
    )
    with enable_checkpoints(checkpoint_directory, fingerprint) as checkpoints:
        fit_observations(observations, method, seed, settings, checkpoints=checkpoints).save(out)
    log.info("Saved the %s model as %s", method, out)
