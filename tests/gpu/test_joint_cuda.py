"""Joint targets on a GPU."""

import numpy as np
import pytest

import secondguess
from secondguess.core.joint import replace_variances
from secondguess.datasets.sources import correlated_targets


@pytest.mark.parametrize("settings", [{}, {"cuda_graph": True}, {"compile": True}])
def test_joint_pair_model_recovers_the_true_correlations(settings):
    observations = correlated_targets.load([], correlated_targets.Settings(conditions=1500, seed=1))
    observations["y"].values[::7, 0] = np.nan
    model = secondguess.fit(observations, "pair", joint=True, device="cuda", **settings)
    assert model.record["device"] == "cuda"
    predictions = model.predict(observations).mean("condition")
    for variance in ("aleatoric", "epistemic"):
        actual = replace_variances(predictions[f"{variance}_covariance"].values, np.ones(3))
        np.testing.assert_allclose(actual, observations[f"true_{variance}_correlation"], atol=0.2)


def test_graphed_joint_ensemble_matches_eager():
    observations = correlated_targets.load([], correlated_targets.Settings(conditions=500))
    settings = {"joint": True, "epochs": 20, "device": "cuda"}
    eager, graphed = (
        secondguess.fit(observations, "ensemble", cuda_graph=is_graphed, **settings)
        for is_graphed in (False, True)
    )
    expected, actual = (m.predict(observations)["aleatoric_covariance"] for m in (eager, graphed))
    np.testing.assert_allclose(actual, expected, atol=1e-3)
