"""The real workflow with tiny settings: its outputs, and which jobs it reruns."""

import re

import pandas as pd
import pytest
import xarray as xr

from secondguess import load, score
from secondguess.metrics.definitions import METRICS

STUDY = """
seeds: 2
datasets:
  toy:
    conditions: 60
    splits:
      cv: {folds: 2}
methods:
  pair: {epochs: 5}
  ensemble: {epochs: 5, members: 2}
  dropout: {epochs: 5, samples: 4, dropout: 0.1}
"""
RULES_AFTER_FIT = ["render", "score", "sweep"]


@pytest.fixture(scope="module")
def finished_clone(create_clone):
    clone = create_clone()
    (clone.path / "config/mini.yaml").write_text(STUDY)
    clone.run_snakemake("mini")
    return clone


@pytest.fixture
def clone(finished_clone, tmp_path):
    return finished_clone.copy_to(tmp_path / "clone")


def test_metrics_csv_is_complete_and_matches_stored_predictions(finished_clone):
    table = pd.read_csv(finished_clone.path / "reports/mini/metrics.csv")
    assert list(table) == ["dataset", "split", "method", "seed", "target", "metric", "value"]
    # Two metrics are for held-out regions, and two for pair models alone.
    assert len(table) == 2 * (3 * (len(METRICS) - 2) - 2 * 2)
    observations = xr.open_zarr(finished_clone.path / "data/mini/toy.zarr")
    predictions = xr.open_zarr(
        finished_clone.path / "results/mini/fits/toy/cv/pair/predictions.zarr"
    )
    assert predictions.sizes["condition"] == 60
    expected = score(predictions, observations).sel(seed=1, target="y").compute()
    actual = table.query("method == 'pair' and seed == 1").set_index("metric")["value"]
    assert actual.to_dict() == pytest.approx(
        {name: expected[name].item() for name in METRICS if not name.startswith("region")}
    )


def test_methods_share_folds(finished_clone):
    stores = finished_clone.path.glob("results/mini/fits/toy/cv/*/predictions.zarr")
    first, *others = (xr.open_zarr(store)["fold"] for store in stores)
    assert [first.equals(other) for other in others] == [True, True]


def test_stores_open_in_xarray_without_warnings(finished_clone):
    stores = [
        *finished_clone.path.glob("data/**/*.zarr"),
        *finished_clone.path.glob("results/**/*.zarr"),
    ]
    assert len(stores) == 9
    for store in stores:
        assert xr.open_zarr(store).load().attrs["format_version"] == 2


def test_report_is_self_contained_and_labels_simulated_data(finished_clone):
    report_directory = finished_clone.path / "reports/mini"
    page = (report_directory / "index.html").read_text()
    links = re.findall(r'(?:src|href)="(.{0,5})', page)
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not re.search("<script|@import|url[(]", page)
    assert page.index("Leaderboard") < page.index("<img")

    png_paths = sorted(report_directory.glob("figures/*.png"))
    assert len(png_paths) == page.count("<img") == page.count("<figcaption") == 9
    assert all(png.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for png in png_paths)
    table_paths = sorted(report_directory.glob("tables/[!.]*"))
    assert {path.suffix for path in table_paths} == {".csv", ".tex"}
    table_paths.remove(report_directory / "tables/metrics.tex")  # it only includes other files
    assert all(
        "simulated" in path.read_text() for path in [*table_paths, report_directory / "index.html"]
    )


def test_unfinished_training_is_reported_in_the_log_and_on_the_page(finished_clone):
    for file in ("logs/fit/mini/toy/cv/pair.log", "reports/mini/index.html"):
        assert "still improving" in (finished_clone.path / file).read_text()


def test_loss_curves_are_those_of_the_saved_models(finished_clone):
    directory = finished_clone.path / "results/mini/fits/toy/cv/ensemble"
    (weights,) = load(directory / "models/seed1-fold0").weights
    stored = xr.open_zarr(directory / "training.zarr").sel(seed=1, fold=0, target="y")
    columns = stored[["step", "training_loss", "held_out_loss"]].to_dataarray().dropna("point")
    assert columns.values.T.tolist() == weights["loss_curve"].tolist()


def test_snakemake_report_includes_figures(clone):
    clone.run_snakemake("mini", "--report", "report.html")
    assert "fits.toy.y.png" in (clone.path / "report.html").read_text()


def test_second_run_executes_no_job(clone):
    assert "Nothing to be done" in clone.run_snakemake("mini")


@pytest.mark.parametrize(
    ("file", "old", "new", "rules"),
    [
        (
            "config/mini.yaml",
            "methods:",
            "methods:\n  new: {method: pair}",
            ["fit", *RULES_AFTER_FIT],
        ),
        ("config/mini.yaml", "members: 2", "members: 3", ["fit", *RULES_AFTER_FIT]),
        (
            "config/mini.yaml",
            "members: 2",
            "search: {members: [1, 2]}",
            ["fit", *RULES_AFTER_FIT, "tune", "tune"],
        ),
        ("config/mini.yaml", "60", "70", [*["fit"] * 3, "prepare", *RULES_AFTER_FIT]),
        ("config/mini.yaml", "seeds: 2", "seeds: 2\nfigures: [fits]\ntitle: New", ["render"]),
        (
            "methods/pair.py",
            "return first_nll +",
            "return 2 * first_nll +",
            ["fit", *RULES_AFTER_FIT],
        ),
        ("methods/pair.py", "The pair model (", "A pair model (", []),
        (
            "nn/optimiser.py",
            "WARM_UP_FRACTION = 0.1",
            "WARM_UP_FRACTION = 0.2",
            [*["fit"] * 3, *RULES_AFTER_FIT],
        ),
        ("metrics/curves.py", "BIN_COUNT = 10", "BIN_COUNT = 8", ["render", "score"]),
        ("report/figures/fits.py", "BAND_ALPHA = 0.35", "BAND_ALPHA = 0.5", ["render"]),
        ("report/figures/__init__.py", ', "repeats"', "", ["render"]),
        ("report/page.html", "Case by case", "Cases", ["render"]),
    ],
)
def test_edit_reruns_only_affected_jobs(clone, file, old, new, rules):
    clone.edit_file(file if file.startswith("config") else f"src/secondguess/{file}", old, new)
    assert clone.list_planned_rules("mini") == rules


def test_rerun_without_fork_server_reproduces_metrics(clone):
    table = clone.path / "reports/mini/metrics.csv"
    expected = table.read_text()
    options = ["--forcerun", "fit", "--config", "fork_server=0"]
    assert "rule fit:" in clone.run_snakemake("mini", *options)
    assert table.read_text() == expected


def test_run_polls_waiting_jobs_only_when_one_finishes(clone):
    output = clone.run_module(
        "secondguess", "run", "mini", "--forcerun", "fit", "--cores", "1", "--verbose"
    )
    assert 0 < output.count("Resources before job selection") <= output.count("Finished jobid")


def test_job_arguments_can_exceed_the_command_line_limit(clone):
    title = "x" * 3_000_000  # Linux allows 128 KiB in one argument, and usually 2 MiB in all
    clone.edit_file("config/mini.yaml", "seeds: 2", f"seeds: 2\nfigures: []\ntitle: {title}")
    clone.run_snakemake("mini")
    is_title_shown = title in (clone.path / "reports/mini/index.html").read_text()
    assert is_title_shown  # a variable, so that a failure does not print the title
