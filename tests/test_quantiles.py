"""A method that gives only quantiles, or only a total variance, is scored on what it gives."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
from factories import make_inputs, make_observations, simulate_wave

import secondguess
from secondguess import Regressor, distribution, fit, interval, score, suggest
from secondguess.core.errors import UserError
from secondguess.methods._prediction import Prediction

# The interval is asymmetric about the point prediction, so that no Gaussian reproduces it.
PLUGIN = """
import numpy as np
from secondguess.plugins import MethodSettings as Settings

QUANTILES = True

def fit(problems, settings):
    levels = [0.05, 0.3, 0.95]
    return [{"values": np.quantile(p.y.values, levels, method="lower")} for p in problems]

def predict(weights, x, settings):
    names = ["quantile_0.05", "mean", "quantile_0.95"]
    return {name: np.full(len(x), value) for name, value in zip(names, weights["values"])}
"""
X, Y = simulate_wave(60)
Y = np.exp(Y)
OBSERVATIONS = make_observations(X, Y)
LOWER, UPPER = np.quantile(Y, [0.05, 0.95], method="lower")
TOTAL_VARIANCE_METRICS = ["nll", "crps", "quantile_error", "ence", "sparsification_error"]
SPLIT_METRICS = ["pair_nll", "covariance_error", "aleatoric_ratio", "chebyshev_violations"]


@pytest.fixture(scope="module")
def method(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "constant.py"
    path.write_text(PLUGIN)
    return str(path)


@pytest.mark.parametrize("transform", ["none", "log"])
def test_interval_is_the_methods_own_after_loading(method, transform, tmp_path):
    fit(OBSERVATIONS, method, transform=transform).save(tmp_path / "model")
    predictions = secondguess.load(tmp_path / "model", method).predict(make_inputs([0.0]))
    np.testing.assert_allclose(interval(predictions).to_dataarray().squeeze(), [LOWER, UPPER])
    assert predictions[["aleatoric", "epistemic"]].to_dataarray().isnull().all()


def test_score_uses_the_quantiles_and_no_gaussian(method):
    test_y = np.exp(simulate_wave(60, noise=0.6, seed=1)[1])
    test, model = make_observations(X, test_y), fit(OBSERVATIONS, method)
    expected = {
        "below_90": np.mean(test_y < LOWER),
        "above_90": np.mean(test_y > UPPER),
        "coverage_90": np.mean((test_y >= LOWER) & (test_y <= UPPER)),
        "interval_score_90": scoringrules.interval_score(test_y, LOWER, UPPER, 0.1).mean(),
    }
    columns = {"mean": 1.0, "quantile_0.05": LOWER, "quantile_0.95": UPPER}
    by_row = model.predict(make_inputs(X))
    for predictions in (model.predict(test), by_row, pd.DataFrame(columns, index=range(60))):
        scores = score(predictions, test)
        assert {name: scores[name].item() for name in expected} == pytest.approx(expected)
        assert scores[TOTAL_VARIANCE_METRICS + SPLIT_METRICS].to_dataarray().isnull().all()
        assert scores["rmse"] > 0


def test_score_of_other_levels_has_no_90_percent_interval():
    columns = {"mean": 1.0, "quantile_0.1": LOWER, "quantile_0.9": UPPER}
    scores = score(pd.DataFrame(columns, index=range(60)), OBSERVATIONS)
    assert scores[["coverage_90", "interval_score_90"]].to_dataarray().isnull().all()


def test_features_that_require_variances_name_the_cause(method):
    model = fit(OBSERVATIONS, method)
    for call in (
        lambda: fit(OBSERVATIONS, method, recalibrate=0.3),
        lambda: fit(OBSERVATIONS, method, batch_offsets=True),
        lambda: model.recalibrated(OBSERVATIONS),
        lambda: model.predict(OBSERVATIONS, input_sd={"x0": 0.1}),
        lambda: suggest(model, make_inputs(X)),
        lambda: distribution(model.predict(OBSERVATIONS)),
        lambda: interval(model.predict(OBSERVATIONS), 0.8),
        lambda: Regressor(method).fit(X[:, None], Y[:, 0]).predict([[0.0]], return_std=True),
    ):
        with pytest.raises(UserError, match="predicts only quantile"):
            call()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"quantile_0.1": 1, "quantile_0.9": 0}, "'quantile_0.1' exceeds 'quantile_0.9'"),
        ({"quantile_90": 1}, "named like 'quantile_0.05'"),
        ({"quantile_0.1": 1, "epistemic": 1}, "not 'mean', 'quantile_0.1', 'epistemic'"),
    ],
)
def test_invalid_quantiles_are_rejected(values, message):
    variables = {name: np.full(2, value) for name, value in ({"mean": 0} | values).items()}
    with pytest.raises(UserError, match=message):
        Prediction.from_quantiles(variables, 2, "mine")


def test_total_variance_gets_no_split_scores():
    model = fit(OBSERVATIONS, "pair_couples", epochs=5)
    assert "only a total variance" in model.get_warnings()[-1]
    for where in (OBSERVATIONS, make_inputs(X)):
        scores = score(model.predict(where), OBSERVATIONS)
        assert scores[TOTAL_VARIANCE_METRICS].to_dataarray().notnull().all()
        assert scores[SPLIT_METRICS].to_dataarray().isnull().all()
    recalibrated = model.recalibrated(OBSERVATIONS).predict(OBSERVATIONS)
    assert score(recalibrated, OBSERVATIONS)[SPLIT_METRICS].to_dataarray().notnull().all()
