"""The tutorials' commands, as they are written, on a copy of `examples/`."""

import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples_directory(tmp_path):
    return Path(shutil.copytree(ROOT / "examples", tmp_path / "my examples"))


@pytest.fixture
def run_script(examples_directory, tmp_path):
    """Return a function that runs a script. pip installs offline, into a temporary directory."""
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "src", tmp_path / "site"])),
        "PIP_TARGET": str(tmp_path / "site"),
        "PIP_NO_BUILD_ISOLATION": "0",  # which pip reads as "isolation: off"
        "PIP_NO_INDEX": "1",
    }

    def run_in_examples(script, program=("bash", "-ec"), should_succeed=True):
        process = subprocess.run(
            [*program, script],
            cwd=examples_directory,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (process.returncode == 0) == should_succeed, process.stdout
        assert "Traceback" not in process.stdout
        return process.stdout

    return run_in_examples


def read_code_blocks(page, language="sh"):
    """Return the concatenated `language` blocks of the manual's `page`."""
    text = (ROOT / "docs" / page).read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def test_spreadsheet_tutorial_writes_an_editable_study(run_script, examples_directory):
    seed_option = "" if "SECONDGUESS_TEST_SLOW" in os.environ else " --seeds 1"
    output = run_script(
        read_code_blocks("tutorials/spreadsheet.md").replace(
            "--simulated", "--simulated" + seed_option
        )
    )
    assert "steps (100%) done" in output
    text = html.unescape((examples_directory / "study/reports/study/index.html").read_text())
    summary = text[text.index("<main>") : text.index('id="leaderboard"')]
    for phrase in (
        "runs (simulated): 130 measurements of 44 conditions, with 2 to 3 repeats each",
        "Left out 2 of 132 rows",
        "of the squared error is aleatoric (measurement noise, ±0.35\u00a0N)",  # 0.02 × the speed
        "New conditions would help more",
        "With speed = 25 held out",
    ):
        assert phrase in summary
    assert re.search("(Trust|Use) (crossfit|gp)", summary)

    study = examples_directory / "study/study.yaml"
    study.write_text(edited := study.read_text().replace("title: ", "title: My "))
    command = "secondguess compare runs.xlsx --inputs speed --targets lift --out study"
    assert "has been edited" in run_script(command, should_succeed=False)
    assert study.read_text() == edited
    dry_run_output = run_script("cd study; secondguess run study.yaml --dry-run")
    assert "rule render" in dry_run_output
    assert "rule fit" not in dry_run_output


def test_compare_explains_missing_repeats(run_script, examples_directory):
    columns = "--inputs run speed angle --targets lift"
    run_script(
        f"secondguess compare logged.csv {columns} --methods gp plugin/neighbours.py --out s"
    )
    text = html.unescape((examples_directory / "s/reports/study/index.html").read_text())
    for phrase in (
        "and no repeats",
        "'run' looks like",
        "--tolerance speed=",
        "cannot be separated",
    ):
        assert phrase in text
    assert "Trust" not in text


def test_repeats_page_finds_tolerance_and_drift(run_script, examples_directory):
    output = run_script(read_code_blocks("repeats.md"))
    assert "--tolerance speed=0.2" in output
    assert "Found 132 measurements of 44 conditions" in output
    assert "Wednesday reads" in output
    assert list(examples_directory.glob("*/reports/study/figures/drift.*.png"))


def test_suggest_tutorial_selects_distinct_conditions(run_script, examples_directory):
    run_script(read_code_blocks("tutorials/suggest.md"))
    assert (
        len(pd.read_csv(examples_directory / "next.csv").drop_duplicates(["speed", "angle"])) == 6
    )


def test_python_tutorial_fits_accurate_models(run_script):
    checks = "assert scores['r2'] > 0.95 and theirs['r2'] > 0.5 and folds.mean() > 0.8"
    run_script(read_code_blocks("tutorials/python.md", "python") + checks, (sys.executable, "-c"))


@pytest.mark.parametrize(
    ("page", "check"),
    [
        ("backbones.md", "0.18 < moments['epistemic'].mean() < 0.32"),
        ("densities.md", "((bounds['lower'] < median) & (median < bounds['upper'])).all()"),
        ("inputs.md", "np.allclose(pd.read_csv('predicted.csv').lift_mean, predictions['mean'].T)"),
        ("properness.md", "result.failed == 'stationarity'"),
    ],
)
def test_page_examples_run(run_script, page, check):
    run_script(read_code_blocks(page))
    assertion = f"import numpy as np, pandas as pd\nassert {check}"
    run_script(read_code_blocks(page, "python") + assertion, (sys.executable, "-c"))


def test_network_tutorial_ends_with_a_booktabs_table(run_script, examples_directory):
    page, directory = "tutorials/network.md", examples_directory / "network"
    check = "assert 0.03 < variances['aleatoric'] < 0.07 < variances['epistemic'] < 0.13"
    run_script(read_code_blocks(page, "python") + check, (sys.executable, "-c"))
    study = directory / "study.yaml"
    assert read_code_blocks(page, "yaml") in study.read_text()
    if "SECONDGUESS_TEST_SLOW" not in os.environ:
        study.write_text(study.read_text().replace("seeds: 3", "seeds: 1"))
    table = run_script(read_code_blocks(page)).partition(r"\toprule")[2]
    assert "flattened pair" in table
    assert r"\bottomrule" in table
    assert pd.read_csv(directory / "predicted.csv")["signal"].iloc[-1] == "row 1000"

    network = directory / "network.py"
    network.write_text(network.read_text().replace("SiLU", "ReLU"))
    dry_run_output = run_script("cd network; secondguess run study.yaml --dry-run")
    assert dry_run_output.count("rule fit:") == 2


def test_plugin_tutorial_runs_and_detects_edits(run_script, examples_directory):
    output = run_script(read_code_blocks("tutorials/plugins.md"))
    assert len(re.findall(r"Interface: (?:\d+ skipped, )?\d+ passed", output)) == 2
    for study in ("mine", "by_name"):
        metrics = pd.read_csv(examples_directory / f"plugin/reports/{study}/metrics.csv")
        r2 = metrics.query("metric == 'r2' and method == 'neighbours'")["value"]
        assert r2.min() > 0.95

    method = examples_directory / "plugin/neighbours.py"
    method.write_text(method.read_text().replace("noise + TINY", "noise**0.5"))
    dry_run_output = run_script("cd plugin; secondguess run mine.yaml --dry-run")
    assert dry_run_output.count("rule fit:") == 1
    check = "secondguess check --method plugin/neighbours.py --only noise_per_target"
    assert "1 missed" in run_script(check, should_succeed=False)
