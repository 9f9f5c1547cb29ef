"""`secondguess run`: run the workflow in the current directory."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from secondguess.core.errors import UserError, check_name
from secondguess.core.files import get_resource_path

SLURM_PROFILE = "workflow/profiles/slurm"
DEFAULT_OPTIONS = ["--rerun-incomplete", "--scheduler=greedy"]
"""The options of profiles/default, which Snakemake loads only in a clone."""
DEFAULT_JOBS_PER_SECOND = 100
"""Snakemake's default for --max-jobs-per-timespan."""


def run(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Run studies, and write each one's report to reports/STUDY/index.html.

    Args:
        arguments: Studies, by name or as YAML files (default: quick), and any options of Snakemake.
            All cores are used unless --cores, --jobs, --executor or a profile sets a limit.
    """
    from snakemake.cli import parse_args

    from secondguess.study.loading import STUDIES_VARIABLE, STUDY_SUFFIXES, find_studies

    command = ["--snakefile", str(get_resource_path("Snakefile")), *DEFAULT_OPTIONS, *arguments]
    for index, pair in enumerate(pairwise(command), start=1):
        if pair == ("--profile", SLURM_PROFILE) and not Path(SLURM_PROFILE).exists():
            command[index] = str(get_resource_path(SLURM_PROFILE))
    _, options = parse_args(command)

    study_files = [target for target in options.targets if target.endswith(STUDY_SUFFIXES)]
    os.environ[STUDIES_VARIABLE] = os.pathsep.join(_resolve_study_files(study_files))
    studies = find_studies(options.directory or Path())
    for target in options.targets:
        if target not in study_files and "/" not in target:
            check_name("study", target, studies)

    if not (options.cores or options.jobs) and options.executor in (None, "local"):
        command = ["--cores", "all", *command]
    is_local = options.executor in (None, "local") and not options.dryrun
    with preload_libraries() if is_local else nullcontext():
        _run_snakemake([Path(word).stem if word in study_files else word for word in command])


@contextmanager
def preload_libraries() -> Iterator[None]:
    """Launch the fork server at once, instead of after Snakemake has planned, and stop it after."""
    from secondguess.pipeline.fork_server import FORK_SERVER, IS_SUPPORTED
    from secondguess.pipeline.preloading import COMMON_MODULES

    if IS_SUPPORTED:
        FORK_SERVER.launch(COMMON_MODULES)
    try:
        yield
    finally:
        FORK_SERVER.stop()


def _resolve_study_files(files: list[str]) -> list[str]:
    """Return the absolute paths of `files`, which must exist and have different names."""
    path_by_name: dict[str, Path] = {}
    for file in map(Path, files):
        if not file.is_file():
            raise UserError(f"{file}: no such study file")
        if path_by_name.setdefault(file.stem, file.absolute()) != file.absolute():
            raise UserError(f"two study files are named {file.stem!r}; rename one")
    return list(map(str, path_by_name.values()))


def _run_snakemake(command: list[str]) -> None:
    """Run Snakemake in this process with the arguments `command`, and exit with 1 on failure."""
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception

    try:
        parser, options = parse_args(command)
        # With any rate limit, each finished job adds a poll per second of all waiting jobs. None,
        # the default of Snakemake's Python API, cannot be written on its command line.
        if not _is_rate_limit_needed(options):
            options.max_jobs_per_timespan = None
        has_succeeded = args_to_api(options, parser)
    except Exception as error:
        print_exception(error)
        has_succeeded = False
    if not has_succeeded:
        sys.exit(1)


def _is_rate_limit_needed(options: Namespace) -> bool:
    """Return whether the limit is stricter than the default, or low enough for --jobs to hit."""
    limit = options.max_jobs_per_timespan
    return limit.max_jobs / limit.timespan < max(options.jobs or 0, DEFAULT_JOBS_PER_SECOND)
