import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from factories import simulate_wave

from secondguess import load
from secondguess.cli import main

FIT_COMMAND = ["fit", "runs.csv", "--inputs", "tow speed", "rig", "--targets", "lift", "drag"]
COLUMN_SUFFIXES = ["mean", "aleatoric_var", "epistemic_var", "lower", "upper"]


@pytest.fixture(autouse=True)
def _fitted_model(tmp_path, monkeypatch, write_file):
    """Work in a directory with runs.csv, new.csv and a model of the former."""
    monkeypatch.chdir(tmp_path)
    x, y = simulate_wave(40)
    runs = {"tow speed": x.repeat(2), "rig": list("aabb") * 20, "lift": y.ravel()}
    pd.DataFrame(runs | {"drag": 5 - y.ravel()}).to_csv("runs.csv", index=False)
    write_file("note,rig,tow speed\n=1+1,b,1.50\n007,a,-1\n=1+1,b,1.50\n", "new.csv")
    main([*FIT_COMMAND, "--seed", "3", "--set", "epochs=3", "hidden=8,8", "--out", "model"])


def get_exit_message(*arguments):
    """Run the command, which must exit, and return its message."""
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    return exit_info.value.code


def test_fit_parses_settings_like_a_study_file():
    options = ["--method", "dropout", "--set", "hidden=[4]", "--set", "learning_rate=1e-3"]
    main([*FIT_COMMAND, *options, "epochs=2", "early_stopping=false", "--out", "model"])
    model = load("model")
    assert (model.method, model.record["seed"]) == ("dropout", 0)
    assert (model.settings.hidden, model.settings.learning_rate) == ((4,), 0.001)
    assert model.settings.early_stopping is False


def test_predict_keeps_rows_and_adds_five_columns_per_target(capsys):
    main(["predict", "model", "new.csv"])
    stdout = capsys.readouterr().out
    table = pd.read_csv(io.StringIO(stdout), dtype={"note": str, "tow speed": str})
    assert list(table)[3:] == [
        f"{target}_{suffix}" for target in ("lift", "drag") for suffix in COLUMN_SUFFIXES
    ]
    assert table["note"].tolist() == ["'=1+1", "007", "'=1+1"]
    assert table["tow speed"].tolist() == ["1.50", "-1", "1.50"]

    expected = load("model").predict(pd.read_csv("new.csv")).sel(target="drag")
    mean, aleatoric, epistemic, lower, upper = (
        table[f"drag_{suffix}"] for suffix in COLUMN_SUFFIXES
    )
    np.testing.assert_allclose(
        [mean, aleatoric, epistemic], expected[["mean", "aleatoric", "epistemic"]].to_dataarray()
    )
    for half_width in (upper - mean, mean - lower):
        np.testing.assert_allclose(half_width, 1.644854 * np.sqrt(aleatoric + epistemic), 1e-6)

    main(["predict", "model", "new.csv", "--out", "out/new.csv"])
    assert pd.read_csv("out/new.csv").equals(pd.read_csv(io.StringIO(stdout)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "ensembel"], "did you mean 'ensemble'"),
        (["--set", "epoch=3"], "did you mean 'epochs'"),
        (["--set", "epochs"], "KEY=VALUE"),
        (["--set", "epochs=-1"], "epochs: Input should be greater than 0"),
        (["--set", "seed=1"], "unknown key 'seed'"),
        (["--group", "rigg"], "runs.csv: unknown column 'rigg'; did you mean 'rig'"),
        (["--log", "tow speed"], "must be positive"),
    ],
)
def test_fit_reports_user_error_and_keeps_existing_model(options, message):
    assert message in get_exit_message(*FIT_COMMAND, *options, "--out", "model")
    assert load("model").record["seed"] == 3


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("rig,tow speed\na,1\nc,1\n", "row 3, column 'rig': 'c': the model has not seen"),
        ("rig,speed\na,1\n", "table.csv: unknown column 'tow speed'"),
        ("rig,tow speed,lift_mean\na,1,0\n", "already has a column 'lift_mean'"),
    ],
)
def test_predict_reports_user_error(write_file, table, message):
    assert message in get_exit_message("predict", "model", str(write_file(table)))


def test_commands_never_overwrite_an_input(tmp_path):
    contents_before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert "other than a model" in get_exit_message(*FIT_COMMAND, "--out", "runs.csv")
    assert "other than a model" in get_exit_message(*FIT_COMMAND, "--out", ".")
    for out in ("./new.csv", "model/model.json"):
        assert "would change an input" in get_exit_message(
            "predict", "model", "new.csv", "--out", out
        )
    assert contents_before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_predict_output_is_independent_of_chunk_size(capsys, monkeypatch):
    main(["predict", "model", "runs.csv"])
    expected = pd.read_csv(io.StringIO(capsys.readouterr().out))
    monkeypatch.setattr("secondguess.model.model.CHUNK_ROWS", 7)
    main(["predict", "model", "runs.csv"])
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected)
    np.testing.assert_allclose(
        load("model").predict("runs.csv")["mean"][:, 0], expected["lift_mean"]
    )


def test_suggest_writes_selected_rows_with_reasons(capsys):
    main(["suggest", "model", "runs.csv", "--count", "3"])
    suggestions = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(suggestions)[-3:] == ["suggestion", "gain", "reason"]
    assert suggestions["suggestion"].tolist() == ["repeat"] * 3
    assert suggestions["tow speed"].nunique() == 3


def test_fit_and_predict_are_independent_of_file_dialect_and_layout(capsys):
    runs = pd.read_csv("runs.csv")
    wide = runs[::2].assign(again=runs["lift"].values[1::2], drag=runs["drag"].values[::2])
    wide.rename(columns=str.title).to_csv("wide.csv", sep=";", decimal=",", encoding="utf-16")
    runs.assign(drag=runs["drag"].where(runs.index % 2 == 0)).to_csv("runs.csv")
    outputs = []
    for table, extra_options in [("runs.csv", []), ("wide.csv", ["--repeats", "lift=lift,again"])]:
        main(["fit", table, *FIT_COMMAND[2:], *extra_options, "--method", "gp", "--out", "model"])
        main(["predict", "model", "wide.csv"])
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "model"], "`compare` did not create it"),
        (["--out", "runs.csv"], "`compare` did not create it"),
        (["--out", "new", "--methods", "gp", "ensembel"], "did you mean 'ensemble'"),
        (["--out", "new", "--set", "epoch=3"], "did you mean 'epochs'"),
        (["--out", "new", "--hold-out", "rig"], "write it as INPUT=VALUE"),
        (["--out", "new", "--hold-out", "rig=c"], "unknown category 'c'"),
        (["--out", "new", "--hold-out", "tow speed=9"], "the nearest tow speed is 1.9"),
        (["--out", "new", "--group", "rig"], "at least 5 conditions or groups, not 2"),
    ],
)
def test_compare_reports_user_error_before_writing(tmp_path, options, message):
    paths_before = sorted(tmp_path.rglob("*"))
    assert message in get_exit_message("compare", *FIT_COMMAND[1:], *options)
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_run_reports_unknown_study():
    assert "did you mean 'measured'" in get_exit_message("run", "--cores", "1", "mesured")
    assert "no such study file" in get_exit_message("run", "mine.yaml")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "secondguess", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in process.stdout
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"torch", "xarray", "pandas", "snakemake"}


def test_fit_and_predict_warn_without_repeats(capsys):
    pd.read_csv("runs.csv")[::2].to_csv("runs.csv", index=False)
    for command in (
        [*FIT_COMMAND, "--set", "epochs=3", "--out", "model"],
        ["predict", "model", "new.csv"],
    ):
        main(command)
        assert "drag: fewer than 5 measurements are repeats" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "is_limited"),
    [
        ([], False),
        (["--max-jobs-per-timespan", "5/1s"], True),
        (["--cores", "1", "--jobs", "500"], True),
    ],
)
def test_run_keeps_only_a_reachable_rate_limit(monkeypatch, options, is_limited):
    limits = []

    def record_limit(parsed_options, parser):
        limits.append(parsed_options.max_jobs_per_timespan)
        return True

    monkeypatch.setattr("snakemake.cli.args_to_api", record_limit)
    monkeypatch.setenv("SECONDGUESS_STUDIES", "")  # so that it is restored afterwards
    main(["run", "quick", *options])
    assert [limit is not None for limit in limits] == [is_limited]
