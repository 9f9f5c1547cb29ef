"""The tables and the exit status of `secondguess check`."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples/plugin/neighbours.py"


def check_variant(directory, old, new, only):
    """Check the example method with the text `old` replaced by `new`."""
    source = EXAMPLE.read_text()
    assert old in source
    (directory / "variant.py").write_text(source.replace(old, new))
    command = [sys.executable, "-m", "secondguess", "check", "--method", "variant.py"]
    return subprocess.run([*command, "--only", only], cwd=directory, capture_output=True, text=True)


def test_check_reports_a_missed_estimate_apart_from_the_interface(tmp_path):
    process = check_variant(
        tmp_path, "noise + TINY", "3 * noise + TINY", "variance_9 or repeatable"
    )
    assert process.returncode == 3
    assert process.stdout.endswith("Interface: 1 passed. Accuracy: 2 missed.\n")
    row = next(line for line in process.stdout.splitlines() if "noise variance" in line)
    assert float(row.split()[-4]) == pytest.approx(27, rel=0.15)


def test_check_reports_an_error_in_an_accuracy_test_as_an_interface_failure(tmp_path):
    process = check_variant(tmp_path, "noise + TINY", "noise + UNDEFINED", "variance_9")
    assert process.returncode == 1
    assert process.stdout.endswith("Interface: 1 failed.\n")
    assert "variant.py, line " in process.stdout
    assert "Traceback" not in process.stdout + process.stderr
