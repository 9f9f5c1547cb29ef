"""Report failures at the end of a run, after Snakemake's verbose output.

Each `start_time` is the time at which the run started, in seconds since the epoch.
"""

import csv
import sys
import time
from pathlib import Path

from secondguess.core.errors import ERROR_PREFIX
from secondguess.study import paths


def print_job_errors(start_time: float) -> None:
    """Print the user error, if any, of each job log written at or after `start_time`."""
    for log_path in sorted(Path("logs").rglob("*.log")):
        if log_path.stat().st_mtime >= start_time:
            text = "\n" + log_path.read_text(errors="replace")
            _, prefix, message = text.partition(f"\n{ERROR_PREFIX}")
            if prefix:
                print(prefix + message, file=sys.stderr)


def exit_on_failed_methods(start_time: float) -> None:
    """Exit with status 1 if a report published at or after `start_time` shows a failed method."""
    report_directories = sorted(Path().glob(paths.REPORT.format(study="*")))
    messages = [
        f"{ERROR_PREFIX}{run['method']} on {run['dataset']} {run['status']} ({runs_path})"
        for runs_path in map(paths.get_runs_path, report_directories)
        if runs_path.exists() and runs_path.stat().st_mtime >= start_time
        for run in _read_failed_runs(runs_path)
    ]
    if messages:
        sys.exit("\n".join(dict.fromkeys(messages)))


def get_failure_token(study: str) -> float | None:
    """Return None, or a new value at each call while a method of `study` has failed.

    As a job's parameter, it reruns that job: Snakemake calls no hook if it has nothing to do.
    """
    runs_path = paths.get_runs_path(paths.format_path(paths.RENDERED_REPORT, study=study))
    return time.time() if runs_path.exists() and _read_failed_runs(runs_path) else None


def _read_failed_runs(runs_path: Path) -> list[dict[str, str]]:
    with runs_path.open(encoding="utf-8", newline="") as stream:
        return [run for run in csv.DictReader(stream) if run["status"].startswith("failed")]
