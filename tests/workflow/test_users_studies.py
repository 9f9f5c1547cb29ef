"""A user's own study, with special characters in its names, failing methods and invalid input."""

import html
import os
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import yaml

from secondguess.cli import main
from secondguess.study import scaffold

SPECIAL_NAME = "_a/b {c} $(touch hacked) '$x^$' <script> 5% \"q\""
STUDY_NAME = "my {study} $x 5% <b>'s =SUM(1)"
TABLE_FILE = "my {runs} & more.csv"
BROKEN_METHOD = """
from secondguess.methods.gp import Settings, predict

def fit(problems, settings):
    raise KeyError("<script> oops")
"""
ROW_LIMITED_METHOD = """
from secondguess.methods import gp
from secondguess.methods.gp import Settings, fit
from limits import MAX_ROWS

def predict(weights, x, settings):
    assert len(x) < MAX_ROWS  # so it is scored, but cannot be drawn
    return gp.predict(weights, x, settings)
"""


@pytest.fixture
def clone(create_clone):
    clone = create_clone()
    rng = np.random.default_rng(0)
    x = np.linspace(1, 2, 30)
    table = {SPECIAL_NAME: x, "rig": list("ab") * 15, "=y": x + rng.normal(0, 0.1, 30), "z": x**2}
    pd.DataFrame(table).to_csv(clone.path / TABLE_FILE, index=False)
    (clone.path / "broken.py").write_text(BROKEN_METHOD)
    (clone.path / "row_limited.py").write_text(ROW_LIMITED_METHOD)
    (clone.path / "limits.py").write_text("MAX_ROWS = 100")
    return clone


def write_study(clone, **dataset):
    study = {
        "seeds": 1,
        "datasets": {
            SPECIAL_NAME: {
                "files": [TABLE_FILE],
                "inputs": [SPECIAL_NAME, "rig"],
                "targets": ["=y", "z"],
            }
            | dataset
        },
        "methods": {
            "pair": {"epochs": 2},
            SPECIAL_NAME: {"method": "ensemble", "epochs": 2},
            "diverging": {"method": "ensemble", "epochs": 9, "learning_rate": 1e20},
            "broken": {"method": "broken.py"},
            "row_limited": {"method": "row_limited.py"},
        },
    }
    (clone.path / f"{STUDY_NAME}.yaml").write_text(yaml.safe_dump(study))


def test_run_escapes_names_and_reports_failed_methods(clone):
    write_study(clone, splits={SPECIAL_NAME: {"hold_out": "rig", "equals": "b"}})
    output = clone.run_module("secondguess", "run", f"{STUDY_NAME}.yaml", should_succeed=False)
    assert sorted(line.split()[1] for line in output.splitlines()[-2:]) == ["broken", "diverging"]
    (page,) = clone.path.glob("reports/*/index.html")
    assert "<script>" not in page.read_text()
    text = html.unescape(page.read_text())
    for phrase in (
        SPECIAL_NAME,
        "(measurement noise) cannot be separated",
        "skipped: a pair model learns",
        "not finite",
        "KeyError: '<script> oops'",
    ):
        assert phrase in text
    assert not list(clone.path.rglob("hacked"))
    table = pd.read_csv(page.with_name("metrics.csv")).query("metric == 'rmse'")
    assert set(table["target"]) == {"'=y", "z"}
    assert set(table.dropna()["method"]) == {SPECIAL_NAME, "row_limited"}
    assert len(table) == 5 * 2

    output = clone.run_module("secondguess", "run", f"{STUDY_NAME}.yaml", should_succeed=False)
    assert sorted(line.split()[1] for line in output.splitlines()[-2:]) == ["broken", "diverging"]
    assert "rule fit:" not in output

    clone.edit_file("src/secondguess/report/page.html", "Case by case", "{% invalid %}")
    output = clone.run_module("secondguess", "run", f"{STUDY_NAME}.yaml", should_succeed=False)
    assert "Error in rule render" in output
    assert html.unescape(page.read_text()) == text
    assert page.with_name("metrics.csv").exists()

    clone.edit_file(TABLE_FILE, "1.0,a", "1.01,a")
    os.utime(clone.path / TABLE_FILE, (0, 0))  # as when a table is restored from a backup
    assert "rule prepare:" in clone.run_module(
        "secondguess", "run", f"{STUDY_NAME}.yaml", "--dry-run"
    )


def test_run_rejects_misspelt_key_before_any_job(clone):
    write_study(clone, unit={})
    output = clone.run_module("secondguess", "run", f"{STUDY_NAME}.yaml", should_succeed=False)
    assert "unknown key 'unit'; did you mean 'units'?" in output
    assert "Traceback" not in output
    assert not (clone.path / "logs").exists()


def test_run_prints_job_error_last(clone):
    write_study(clone)
    clone.edit_file(TABLE_FILE, "1.0,a", "1.o,a")
    output = clone.run_module("secondguess", "run", f"{STUDY_NAME}.yaml", should_succeed=False)
    assert "Traceback" not in output
    assert f"error: {TABLE_FILE}: row 2, column" in "\n".join(output.splitlines()[-8:])


def test_failed_download_names_the_destination(clone, tmp_path):
    output = clone.run_snakemake(
        "data/barrel.zarr", should_succeed=False, SECONDGUESS_MIRROR=str(tmp_path)
    )
    assert "save it as data/raw/barrel/crossed_barrel.csv" in output


def test_workflow_downloads_and_prepares_public_data(clone, mirror):
    clone.run_snakemake("data/barrel.zarr", SECONDGUESS_MIRROR=str(mirror))
    assert (clone.path / "data/barrel.zarr/y").is_dir()


@pytest.mark.parametrize("lock_holder", ["compare", "snakemake"])
def test_compare_keeps_the_study_of_a_locked_directory(write_file, tmp_path, lock_holder):
    table = write_file("x,y\n" + "".join(f"{x},{x * x}\n" for x in range(9)))
    output_directory = tmp_path / "out"
    study = scaffold.write_study({"title": "running"}, output_directory)
    expected = study.read_text()
    if lock_holder == "snakemake":
        (output_directory / ".snakemake/locks").mkdir(parents=True)
        (output_directory / ".snakemake/locks/0.output.lock").write_text("reports/study/index.html")
    command = ["compare", str(table), "--inputs", "x", "--targets", "y"]
    with (
        scaffold.lock_directory(output_directory) if lock_holder == "compare" else nullcontext(),
        pytest.raises(SystemExit, match="is locked by another run"),
    ):
        main([*command, "--out", str(output_directory)])
    assert study.read_text() == expected
    scaffold.check_output_directory(output_directory)
