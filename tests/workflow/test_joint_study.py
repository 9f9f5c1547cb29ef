"""Joint targets in a study, with miniature settings."""

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from in_process import run_stages
from store_checks import assert_stores_described

STUDY = """
seeds: 2
datasets:
  correlated_targets: {conditions: 200, splits: &folds {2-fold: {folds: 2}}}
  hidden_input: {conditions: 60, methods: [joint], splits: *folds}
methods:
  separate: {method: ensemble, members: 2, epochs: 5}
  joint: {method: ensemble, members: 2, epochs: 5, joint: true}
figures: [correlations]
"""


def test_study_stores_scores_and_draws_covariances(tmp_path):
    report_directory = run_stages(yaml.safe_load(STUDY), tmp_path)
    assert_stores_described(tmp_path)
    stores = map(xr.open_zarr, tmp_path.rglob("*.zarr"))
    shapes = {
        store["epistemic_covariance"].shape for store in stores if "epistemic_covariance" in store
    }
    assert shapes == {(2, 200, 3, 3), (2, 60, 1, 1)}
    assert len(list(report_directory.glob("figures/correlations*.png"))) == 1
    assert "All targets together" in (report_directory / "index.html").read_text()

    scores = pd.read_csv(report_directory / "tables/joint.csv", index_col="method")
    (change,) = pd.read_csv(report_directory / "tables/joint_changes.csv").itertuples()
    assert (change.method, change.rival) == ("joint", "separate")
    np.testing.assert_allclose(change.energy_score_change, scores["energy_score"].diff()["joint"])
    cases = pd.read_csv(report_directory / "tables/cases.csv").query("target != 'y'")
    pair_nll_sums = cases.groupby("method")["pair_nll"].sum()
    np.testing.assert_allclose(scores["diagonal_pair_nll"], pair_nll_sums[scores.index])
