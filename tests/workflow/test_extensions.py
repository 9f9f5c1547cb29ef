"""The studies `densities` and `compressed` from their own files, with miniature settings."""

import pandas as pd
import pytest
import yaml
from factories import simulate_wave
from in_process import run_stages
from store_checks import assert_stores_described

from secondguess.core.files import get_resource_path


def test_densities_study_reports_heads_and_properness(tmp_path):
    study = yaml.safe_load(get_resource_path("config/densities.yaml").read_text())
    x, y = simulate_wave(100)
    pd.DataFrame({"x": x.repeat(2), "y": y.ravel()}).to_csv(tmp_path / "runs.csv", index=False)
    study["datasets"] = {
        name: study["datasets"][name] | {"conditions": 200, "methods": list(study["methods"])[:4]}
        for name in ("heavy", "skewed, hidden input")
    }
    study["datasets"]["barrel"] = {"files": ["runs.csv"], "inputs": ["x"], "targets": ["y"]}
    study["datasets"]["barrel"] |= {"methods": ["gaussian", "hermite"]}
    study["methods"] = {
        name: entry | {"epochs": 3} for name, entry in study["methods"].items() if entry
    }
    figures = {"densities": None, "simplex": None, "fits": ["heavy"]}
    report_directory = run_stages(study | {"seeds": 2, "figures": figures}, tmp_path)

    assert len(list(report_directory.glob("figures/*.png"))) == 3
    claims, heads, proper, gamed = (
        pd.read_csv(report_directory / f"tables/{name}.csv")
        for name in ("claims", "heads", "proper", "gamed")
    )
    assert claims["dataset"].tolist() == ["skewed, hidden input (simulated)"] * 4
    assert claims["verdict"][0] != "holds"  # after three epochs
    assert (heads["excess"].dropna() > 0).all()
    assert proper.query("verdict != 'proper'")["score"].tolist() == [
        "linear",
        "1/p",
        "sine of ratios",
    ]
    assert gamed["model"][gamed["coverage_error"].idxmin()] == "all or nothing"
    assert gamed["model"][gamed["nll"].idxmax()] == "all or nothing"
    page = (report_directory / "index.html").read_text()
    assert "Of 4 checks of the targets" in page
    assert "90% coverage†" in page
    assert "NLL†" not in page
    assert_stores_described(tmp_path)


def test_compressed_workflow_reports_coverage_and_metadata_size(create_clone):
    pytest.importorskip("iris_sample_data")
    clone = create_clone()
    study = yaml.safe_load((clone.path / "config/compressed.yaml").read_text())
    study["methods"] = {
        name: entry | {"epochs": 3} for name, entry in list(study["methods"].items())[:3]
    }
    overrides = {"conditions": 1500, "quantise": [], "bitround": []}
    study["datasets"]["sea_surface"] |= overrides | {"zfp": [2]}
    study["datasets"]["turbulence"] |= overrides | {"quantise": [0.5], "zfp": []}
    (clone.path / "config/compressed.yaml").write_text(yaml.safe_dump(study | {"seeds": 1}))
    clone.run_snakemake("compressed")

    report_directory = clone.path / "reports/compressed"
    assert len(list(report_directory.glob("figures/*.png"))) == 3
    scores = pd.read_csv(report_directory / "tables/propagation.csv").set_index("way")
    assert scores.loc[["correlated", "32 samples"], "coverage"].between(0.85, 0.95).all()
    assert (scores.loc["tuples", "coverage"] < 0.8).all()
    assert (
        pd.read_csv(report_directory / "tables/codecs.csv")["metadata"].between(0.001, 0.01).all()
    )
    assert len(list(clone.path.glob("results/compressed/findings/fields/*/*.zarr/error"))) == 2
    assert_stores_described(clone.path / "results")
