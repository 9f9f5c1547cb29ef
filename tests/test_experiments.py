"""The interface of experiments, and the verdicts on their claims."""

from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from secondguess.core.errors import UserError
from secondguess.core.registry import EXPERIMENTS
from secondguess.core.summaries import UNIT_RATIO_RANGE
from secondguess.experiments._base import (
    CaptionedTable,
    Experiment,
    ExperimentResult,
    load_experiment,
)
from secondguess.experiments._claims import ABOVE_ONE, Claim


def build_claim(values, accepted_range=UNIT_RATIO_RANGE):
    return Claim("", "", "", values, accepted_range)


@pytest.mark.parametrize(
    ("values", "accepted_range", "expected"),
    [
        ([0.95, 1.0, 1.05], UNIT_RATIO_RANGE, "holds"),
        ([0.5, 1.0, 2.0], UNIT_RATIO_RANGE, "inconclusive"),
        ([0.5, 0.55, 0.6], UNIT_RATIO_RANGE, "does not reproduce"),
        ([-0.01, 0.0, 0.01], UNIT_RATIO_RANGE, "does not reproduce"),
        ([20, 30, 40], ABOVE_ONE, "holds"),
        ([0.2, 0.3, 0.25], ABOVE_ONE, "does not reproduce"),
        ([0, 0, 0], (-np.inf, 0.1), "holds"),
        ([0.3, 0.31, 0.32], (-np.inf, 0.1), "does not reproduce"),
        ([1.0], UNIT_RATIO_RANGE, "inconclusive"),
        ([1.0, 1.0, np.nan], UNIT_RATIO_RANGE, "inconclusive"),
    ],
)
def test_compute_verdict_compares_interval_with_accepted_range(values, accepted_range, expected):
    assert build_claim(values, accepted_range).compute_verdict() == expected


def test_compute_interval_matches_student_interval():
    values = np.array([0.7, 1.1, 0.9, 1.6, 1.2])
    bounds = stats.ttest_1samp(values, 0).confidence_interval()
    assert build_claim(values, (-np.inf, 2)).compute_interval() == pytest.approx(
        [values.mean(), *bounds]
    )
    log_bounds = stats.ttest_1samp(np.log(values), 0).confidence_interval()
    assert build_claim(values).compute_interval() == pytest.approx(
        [stats.gmean(values), *np.exp(log_bounds)]
    )


def test_experiment_result_stores_claims_tables_and_figure_data():
    requirement = Claim.from_requirement("", "", [0.2, 0.3, 0.25], ABOVE_ONE)
    datasets = ExperimentResult(
        claims={"toy": [build_claim([0.95, 1.0, 1.05])], "barrel": [requirement]},
        tables={"scores": CaptionedTable(pd.DataFrame({"nll": [1.0]}), "Title", "Caption")},
        figure_data={"curves": xr.Dataset()},
    ).to_datasets()
    assert datasets["claims"]["dataset"].values.tolist() == ["toy", "barrel"]
    assert datasets["claims"]["verdict"].values.tolist() == ["holds", "is missed"]
    assert datasets["scores"].attrs == {"columns": ["nll"], "title": "Title", "caption": "Caption"}
    assert datasets["curves"].attrs == {}
    assert ExperimentResult().to_datasets() == {}


def test_load_experiment_loads_every_built_in_module():
    names = EXPERIMENTS.list_names()
    assert [load_experiment(name).name for name in names] == names


def test_experiment_from_module_requires_run_experiment():
    with pytest.raises(UserError, match=r"empty is not an experiment: .* run_experiment"):
        Experiment.from_module(ModuleType("package.empty"))
