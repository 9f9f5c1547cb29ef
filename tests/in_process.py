"""Run a study's stages in this process, to test their outputs. Starting a job takes seconds."""

import shlex
import shutil
import subprocess
import sys
from contextlib import chdir

import yaml

from secondguess.pipeline.runtime import STAGES_PACKAGE, run_stage
from secondguess.study import paths

STUDY_NAME = "mini"


def run_stages(keys, directory):
    """Run the study `keys` in `directory`, and return the directory of its report."""
    study_file = f"{STUDY_NAME}.yaml"
    with chdir(directory):
        (directory / study_file).write_text(yaml.safe_dump(keys, sort_keys=False))
        for stage, serialized_arguments in plan_jobs(study_file):
            run_stage(stage, serialized_arguments)
    return shutil.copytree(
        directory / paths.format_path(paths.RENDERED_REPORT, study=STUDY_NAME),
        directory / paths.format_path(paths.REPORT, study=STUDY_NAME),
    )


def plan_jobs(study_file):
    """Yield the stage and the JSON arguments of each job, in the order of a dry run."""
    command = [sys.executable, "-m", "secondguess", "run", study_file]
    process = subprocess.run(
        [*command, "--dry-run", "--printshellcmds"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    for line in process.stdout.splitlines():
        if f"-m {STAGES_PACKAGE} " in line:
            words = shlex.split(line)
            stage = words[words.index(STAGES_PACKAGE) + 1]
            yield stage, [word for word in words if word.startswith("{")]
