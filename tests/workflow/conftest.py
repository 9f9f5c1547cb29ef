import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WORKFLOW_PATHS = ["Snakefile", "workflow", "profiles", "config", "envs", "src", "data/manifest.tsv"]
PACKAGING_PATHS = ["pyproject.toml", "README.md", "LICENSE", "tests"]


@dataclass
class Clone:
    """A copy of the project, whose code the tests may edit."""

    path: Path

    def run_module(self, *command, should_succeed=True, **environment):
        """Run `python -m COMMAND`, check its exit status, and return its output."""
        process = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=self.path,
            env=os.environ | {"PYTHONPATH": str(self.path / "src")} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (process.returncode == 0) == should_succeed, process.stdout
        return process.stdout

    def run_snakemake(self, *arguments, **options):
        """Run Snakemake on two cores, with the `options` of `run_module`."""
        return self.run_module("snakemake", "--cores", "2", *arguments, **options)

    def list_planned_rules(self, study):
        """Return the sorted rules of the jobs that `study` would run, except its own rule."""
        output = self.run_snakemake(study, "--dry-run")
        rules = re.findall(r"^(?:local)?rule (.+):$", output, re.MULTILINE)
        return sorted(rule for rule in rules if rule != study)

    def edit_file(self, file, old, new):
        """Replace `old`, which must occur, by `new` in the clone's `file`."""
        text = (self.path / file).read_text()
        assert old in text
        (self.path / file).write_text(text.replace(old, new))

    def copy_to(self, path):
        """Return a copy of the clone, results included, at `path`."""
        return Clone(shutil.copytree(self.path, path))


@pytest.fixture(scope="session")
def create_clone(tmp_path_factory):
    """Return a function that copies the project to a new directory, whose name has a space."""

    def copy_project():
        path = tmp_path_factory.mktemp("a clone")
        (path / "data").mkdir()
        for name in WORKFLOW_PATHS + PACKAGING_PATHS:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, path / name)
        return Clone(path)

    return copy_project
