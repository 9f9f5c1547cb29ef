"""`Regressor`, as scikit-learn uses it."""

import os

import numpy as np
import pandas as pd
import pytest
import sklearn
from factories import simulate_wave
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from secondguess import Regressor

IS_SLOW_RUN = "SECONDGUESS_TEST_SLOW" in os.environ  # the defaults take three minutes
X, Y = simulate_wave(60, 3)
ROWS, GROUPS = X.repeat(3)[:, None], np.arange(180) // 6


@parametrize_with_checks(
    [Regressor() if IS_SLOW_RUN else Regressor(settings={"epochs": 15, "members": 1})]
)
def test_regressor_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_predict_returns_std_of_one_new_measurement():
    pipeline = make_pipeline(StandardScaler(), Regressor("gp")).fit(ROWS, Y.ravel())
    mean, std = pipeline.predict(X[:, None], return_std=True)
    assert mean.shape == std.shape == (60,)
    assert np.abs(mean - np.sin(2 * X)).mean() < 0.1
    assert std.mean() == pytest.approx(0.3, rel=0.2)


def test_cross_validation_routes_groups_to_the_method():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), Regressor("gp").set_fit_request(groups=True))
        options = {"cv": GroupKFold(3), "params": {"groups": GROUPS}, "return_estimator": True}
        results = cross_validate(pipeline, ROWS, Y.ravel(), **options)
    assert results["test_score"].min() > 0.7
    (weights,) = results["estimator"][0][-1].model_.weights
    assert len(np.unique(weights["mean/group"])) == 20


@pytest.mark.parametrize(("target_count", "expected"), [(1, ["y__"]), (2, ["y0_", "y1_"])])
def test_target_names_do_not_collide_with_input_names(target_count, expected):
    inputs = pd.DataFrame({"y": X, "y_": X**2, "y0": X**3})
    regressor = Regressor("ensemble", {"epochs": 1}).fit(inputs, Y[:, :target_count])
    assert [column.name for column in regressor.model_.schema.inputs] == list(inputs)
    assert regressor.predict_parts(inputs)["target"].values.tolist() == expected
