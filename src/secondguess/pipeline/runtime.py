"""How a job's process starts: its command, the paths that it receives, and its initialisation."""

import atexit
import gc
import json
import logging
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from pydantic import validate_call

from secondguess.core.errors import exit_on_user_error

STAGES_PACKAGE = "secondguess.pipeline.stages"
RERUN_TRIGGERS_KEY = "rerun_triggers"
"""The argument whose only purpose is to make Snakemake rerun a job. No stage receives it."""
CONDA_PYTHONPATH = Path(".snakemake/importable")


def build_stage_command(uses_conda: bool) -> list[str]:
    """Return the command that runs a stage, whose name is to be appended.

    If `uses_conda`, the environment's Python gets a PYTHONPATH with a link to this package alone,
    so that it imports none of the libraries that are installed beside the package.
    """
    if not uses_conda:
        return [sys.executable, "-P", "-m", STAGES_PACKAGE]
    link, package_directory = CONDA_PYTHONPATH / "secondguess", Path(__file__).resolve().parents[1]
    if link.resolve() != package_directory:
        CONDA_PYTHONPATH.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        with suppress(FileExistsError):  # a concurrent job has created it
            link.symlink_to(package_directory)
    return ["env", f"PYTHONPATH={CONDA_PYTHONPATH}", "python", "-P", "-m", STAGES_PACKAGE]


def serialize_paths(
    wildcards: object, input: Mapping[str, object], output: Mapping[str, object]
) -> str:
    """Return a job's named `input` and `output` files as a JSON object of keyword arguments.

    This is a `params` function of Snakemake, which fixes the names of its parameters.
    """
    return json.dumps(dict([*input.items(), *output.items()]))


def initialise_process() -> None:
    """Log progress and warnings to standard error, and make garbage collection rare.

    The collector would spend a quarter of a short job on traversing objects that imports create.
    """
    logger = logging.getLogger("secondguess")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def run_job_process(stage: str) -> None:
    """Initialise this process as a job of `stage`, and run it on the arguments in standard input.

    The job sees a GPU only if SECONDGUESS_GPU is set and is not 0.
    """
    if os.environ.get("SECONDGUESS_GPU", "0") == "0":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    initialise_process()
    # A forked job has its own file descriptor 0, which `sys.stdin` does not read.
    with exit_on_user_error(), open(0, closefd=False) as stream:
        run_stage(stage, stream)


def run_stage(stage: str, serialized_arguments: Iterable[str]) -> None:
    """Call `run_job` of the module `stage`, converting the arguments to its parameters' types.

    Each of `serialized_arguments` is a JSON object of keyword arguments.
    """
    arguments = {
        name: value for text in serialized_arguments for name, value in json.loads(text).items()
    }
    arguments.pop(RERUN_TRIGGERS_KEY, None)
    validate_call(import_module(f"{STAGES_PACKAGE}.{stage}").run_job)(**arguments)
