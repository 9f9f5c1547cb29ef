"""The study `paper` from its own file, reduced to a few epochs and conditions."""

import pandas as pd
import pytest
import yaml
from factories import simulate_wave
from in_process import run_stages
from store_checks import assert_stores_described

from secondguess.core.files import get_resource_path
from secondguess.datasets.simulators import rotor


def read_paper_study():
    return yaml.safe_load(get_resource_path("config/paper.yaml").read_text())


def create_miniature_study(directory):
    """Return the reduced study, after writing a table to `directory` that replaces downloads."""
    study = read_paper_study()
    for name, dataset in study["datasets"].items():
        dataset["training"] = {"epochs": 2, "hidden": [8]}
        if "conditions" in dataset:
            dataset["conditions"] = 120
        if name in ("turbine", "barrel"):
            dataset |= {"files": ["runs.csv"], "inputs": ["x", "n"], "targets": ["y"]}
            dataset["splits"] = {
                split: {"hold_out": "n", "equals": index}
                for index, split in enumerate(dataset["splits"])
            }
    x, y = simulate_wave(60)
    runs = pd.DataFrame({"x": x.repeat(2), "n": [0, 0, 1, 1, 2, 2] * 20, "y": y.ravel()})
    runs.to_csv(directory / "runs.csv", index=False)
    return study | {"seeds": 2}


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rotor, "SPEEDS", rotor.SPEEDS[::4])
        return run_stages(create_miniature_study(directory), directory)


def test_paper_report_starts_with_every_claim(report_directory):
    claims = pd.read_csv(report_directory / "tables/claims.csv")
    theorems = [f"Theorem {number}" for number in (2.2, 2.4, 2.5, 2.6, 3.2)]
    others = ["Proposition 3.3", "Corollary 3.4", "Corollary A.1", "Figure 4", "Table 1", "Table 2"]
    assert {*theorems, *others} <= set(claims["source"])
    assert ((claims["low"] <= claims["value"]) & (claims["value"] <= claims["high"])).all()
    # After two epochs, the networks cannot have learnt the exact covariance.
    assert claims.set_index("source").loc["Theorem 2.5", "verdict"] != "holds"
    page = (report_directory / "index.html").read_text()
    assert page.index("Theorem 2.2") < page.index("Table 1: airfoil") < page.index("<img")


def test_paper_stores_describe_every_variable(report_directory):
    assert_stores_described(report_directory.parents[1])


def test_paper_report_contains_every_figure(report_directory):
    names = {path.name.split(".")[0] for path in report_directory.glob("figures/*.pdf")}
    assert names == set(read_paper_study()["figures"])


@pytest.mark.parametrize(("name", "published_r2"), [("table_1", [0.83]), ("table_2", [0.77, 0.89])])
def test_paper_tables_label_published_and_simulated_rows(report_directory, name, published_r2):
    table = pd.read_csv(report_directory / f"tables/{name}.csv")
    is_published = table["dataset"].str.endswith("(published)")
    assert table.loc[is_published, "r2_test"].tolist() == published_r2
    assert table.loc[~is_published, "dataset"].str.endswith("(simulated)").all()
    expected_methods = ["pair_printed", "pair", "ensemble", "dropout"] * len(published_r2)
    assert table.loc[~is_published, "method"].tolist() == expected_methods


def test_paper_metrics_label_simulated_recordings(report_directory):
    labels = set(pd.read_csv(report_directory / "metrics.csv")["dataset"])
    assert {"airfoil (simulated)", "rotor (simulated)", "barrel"} <= labels


def test_paper_study_reads_user_recordings(create_clone):
    clone = create_clone()
    clone.run_snakemake("data/simulated/airfoil")
    (clone.path / "data/simulated/airfoil").rename(clone.path / "tunnel")
    clone.edit_file("config/paper.yaml", "simulator: airfoil", "files: [tunnel/conditions.csv]")
    rules = clone.list_planned_rules("paper")
    assert (rules.count("simulate"), rules.count("examine")) == (1, 1)  # the rotor is simulated
    (clone.path / "tunnel/simulated-007.npy").unlink()
    output = clone.run_snakemake("paper", should_succeed=False)
    assert "'simulated-007.npy': there is no such recording" in output
    assert "Traceback" not in output
