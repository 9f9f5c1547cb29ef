"""`secondguess compare`: generate a study of a user's tables, and run it."""

import logging
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from secondguess.cli.options import (
    DEFAULT_FILE_OPTIONS,
    Assignments,
    ColumnOptions,
    FileOptions,
    TablePath,
    parse_settings,
)
from secondguess.cli.run import preload_libraries, run

log = logging.getLogger(__name__)

DEFAULT_METHODS = ("crossfit", "gp", "pair", "ensemble", "dropout")
PositiveInt = Annotated[int, Parameter(validator=validators.Number(gte=1))]


@preload_libraries()
def compare(
    *tables: TablePath,
    columns: ColumnOptions,
    out: Path,
    methods: tuple[str, ...] = DEFAULT_METHODS,
    hold_out: list[str] | None = None,
    seeds: PositiveInt = 3,
    assignments: Assignments = None,
    simulated: bool = False,
    cores: PositiveInt | None = None,
    file_options: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Compare methods on your tables, and report how much of the error is measurement noise.

    Args:
        out: A new directory for study.yaml, which you can edit and run again, and for its results.
        methods: Built-in methods, installed ones, or your own FILE.py.
        hold_out: Regions to test as well, each as INPUT=VALUE, 'INPUT>=VALUE' or 'INPUT<=VALUE'.
        seeds: How many times to assign the folds and train.
        assignments: Settings as KEY=VALUE, each for every method that has it.
        simulated: Label these data as simulated throughout the report.
        cores: The number of CPU cores to use. By default, all.
    """
    from secondguess.core.observations import format_dataset_size
    from secondguess.datasets.tables.pipeline import read_observations
    from secondguess.study import paths, scaffold

    scaffold.check_output_directory(out)
    method_entries = scaffold.build_method_entries(methods, parse_settings(assignments), out)
    table_keys = columns.to_study_keys() | file_options.to_study_keys()
    # Read now, to fail early. The workflow reads the tables again, and logs their warnings.
    observations = read_observations(tables, **table_keys)
    dataset = {
        "files": [scaffold.rebase_path(table, out) for table in tables],
        **table_keys,
        **({"simulated": True} if simulated else {}),
        "splits": scaffold.build_splits(observations, hold_out or []),
    }
    dataset_name = tables[0].stem if len(tables) == 1 else f"{len(tables)} tables"
    study = {
        "title": f"{', '.join(columns.targets)} in {dataset_name}",
        "seeds": seeds,
        "datasets": {dataset_name: dataset},
        "methods": method_entries,
    }

    options = ["--directory", os.fspath(out.absolute()), "--cores", str(cores or "all")]
    logging.getLogger("snakemake.logging").addFilter(_is_progress_or_warning)
    with scaffold.lock_directory(out.absolute()):
        study_path = scaffold.write_study(study, out)
        log.info("Found %s.", format_dataset_size(observations))
        log.info("Wrote %s; running it.", study_path)
        run(str(study_path.absolute()), *options, "--workflow-profile", "none")
    log.info("\nOpen %s", out / paths.format_path(paths.REPORT_PAGE, study=study_path.stem))


def _is_progress_or_warning(record: logging.LogRecord) -> bool:
    """Filter Snakemake's log. Job errors go, because each job's own message is printed last."""
    event = getattr(record, "event", None)  # only some of Snakemake's records have one
    return event == "progress" or (record.levelno >= logging.WARNING and event != "job_error")
