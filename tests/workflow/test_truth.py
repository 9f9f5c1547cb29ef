"""The features unique to the studies `truth` and `uci`, with miniature settings."""

import numpy as np
import pandas as pd
import pytest
import yaml
from in_process import run_stages
from store_checks import assert_stores_described

TRUTH_STUDY = """
seeds: 2
datasets:
  pendulum:
    conditions: 200
    state: partial
    splits:
      few: {share: 0.3, train: 20, hold_out: time, at_least: 5}
      more: {share: 0.3, train: 40, hold_out: time, at_least: 5}
methods:
  crossfit: {members: 1, epochs: 5}
  hmc: {epochs: 5, warm_up: 2, samples: 4, max_samples: 4, most_conditions: 30}
figures: [honesty, responses, hidden_state, detection, differences, cost, sparsification]
"""
UCI_STUDY = """
seeds: 3
datasets:
  yacht: {source: uci, name: yacht, splits: {published: {published: 20}}}
methods:
  mine: {method: ensemble, epochs: 2}
figures: []
"""


def test_truth_report_compares_with_true_error_and_explains_failures(tmp_path):
    report_directory = run_stages(yaml.safe_load(TRUTH_STUDY), tmp_path)
    assert_stores_described(tmp_path)
    assert len(list(report_directory.glob("figures/*.png"))) == 7
    page = (report_directory / "index.html").read_text()
    assert "skipped: Hamiltonian Monte Carlo takes at most 30 training conditions" in page
    assert "the chains have not converged" in page
    tables = set(report_directory.glob("tables/[!.]*")) - {report_directory / "tables/metrics.tex"}
    assert all("simulated" in path.read_text() for path in tables)  # metrics.tex only inputs them

    metrics = pd.read_csv(report_directory / "metrics.csv").query(
        "method == 'crossfit' and split == 'few'"
    )
    means = metrics.groupby("metric")["value"].mean()
    table = pd.read_csv(report_directory / "tables/truth.csv")
    assert table["true_ratio"][0] == pytest.approx(means["mean_epistemic"] / means["true_error"])
    assert 0 <= means["region_auroc"] <= 1


def test_uci_report_includes_published_scores(create_clone, mirror):
    clone = create_clone()
    (clone.path / "config/mini.yaml").write_text(UCI_STUDY)
    clone.run_snakemake("mini", SECONDGUESS_MIRROR=str(mirror))
    (row,) = pd.read_csv(clone.path / "reports/mini/tables/published.csv").itertuples()
    assert row.published_nll == 1.18
    assert np.isfinite(row.nll_sd)
    assert not row.matched  # after two epochs
