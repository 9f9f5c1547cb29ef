"""A scikit-learn estimator as a method: building it, its variance, and what loading may run."""

import json
import sys

import numpy as np
import pytest
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from secondguess import fit, load
from secondguess.core.errors import UserError
from secondguess.methods import _estimators
from secondguess.methods.sklearn import trust_types

X, Y = simulate_wave(40)
X, Y = (X - X.mean()) / X.std(), (Y - Y.mean()) / Y.std()  # as the estimator gets them
OBSERVATIONS = make_observations(X, Y)
GRID = np.linspace(-2, 2, 9)
KERNELS = "sklearn.gaussian_process.kernels"
FACTORY = """
from constant_regressor import ConstantRegressor

def build(sd):
    return ConstantRegressor(sd)
"""
REGRESSOR = """
import numpy as np
from sklearn.base import BaseEstimator

class ConstantRegressor(BaseEstimator):
    def __init__(self, sd):
        self.sd = sd

    def fit(self, X, y):
        return self

    def predict(self, X, return_std):
        return np.zeros(len(X)), np.full(len(X), self.sd)
"""


@pytest.fixture(autouse=True)
def reset_trust(monkeypatch):
    """Trust nothing that was fitted so far, like a new process; and return that function."""

    def reset():
        monkeypatch.setattr(_estimators, "_trusted_digests", set())
        monkeypatch.setattr(_estimators, "_trusted_types", [])
        _estimators._load_bytes.cache_clear()

    reset()
    return reset


def predict_moments(model):
    predictions = model.predict(make_inputs(GRID)).squeeze()
    return predictions["mean"], predictions["aleatoric"] + predictions["epistemic"]


def predict_directly(estimator):
    mean, sd = estimator.fit(X.repeat(2)[:, None], Y.ravel()).predict(
        GRID[:, None], return_std=True
    )
    return mean, sd**2


PROCESS = GaussianProcessRegressor(RBF() + WhiteKernel())
KERNEL = {
    "class": f"{KERNELS}.Sum",
    "k1": {"class": f"{KERNELS}.RBF"},
    "k2": {"class": f"{KERNELS}.WhiteKernel"},
}
STEPS = [
    ["features", {"class": "sklearn.preprocessing.PolynomialFeatures", "degree": 5}],
    ["regressor", {"class": "sklearn.linear_model.BayesianRidge"}],
]


@pytest.mark.parametrize(
    ("estimator", "parameters", "reference"),
    [
        ("sklearn.linear_model.BayesianRidge", {"alpha_1": 30}, BayesianRidge(alpha_1=30)),
        (BayesianRidge(), {"alpha_1": 30}, BayesianRidge(alpha_1=30)),
        ("sklearn.gaussian_process.GaussianProcessRegressor", {"kernel": KERNEL}, PROCESS),
        (GaussianProcessRegressor, {"kernel": RBF() + WhiteKernel()}, PROCESS),
        (
            "sklearn.pipeline.Pipeline",
            {"steps": STEPS},
            make_pipeline(PolynomialFeatures(5), BayesianRidge()),
        ),
    ],
)
def test_saved_model_predicts_as_the_estimator(
    estimator, parameters, reference, reset_trust, tmp_path
):
    fit(OBSERVATIONS, "sklearn", estimator=estimator, parameters=parameters).save(tmp_path / "m")
    reset_trust()
    model = load(tmp_path / "m")
    np.testing.assert_allclose(predict_moments(model), predict_directly(reference), atol=1e-6)
    assert not model.diagnoses()["y0"].warning


def test_variance_includes_the_noise_that_the_estimator_leaves_out(caplog):
    process = GaussianProcessRegressor(RBF(), alpha=0.02, optimizer=None)
    _, variance = predict_directly(process)
    model = fit(OBSERVATIONS, "sklearn", estimator=make_pipeline(process))
    np.testing.assert_allclose(predict_moments(model)[1], variance + 0.02)
    assert "seems to leave out the noise" in caplog.text
    model = fit(OBSERVATIONS, "sklearn", estimator=process, std_includes_noise=False)
    np.testing.assert_allclose(predict_moments(model)[1], variance + Y.var(axis=1, ddof=1).mean())


def test_users_class_is_not_imported_at_load_until_trusted(reset_trust, tmp_path):
    (tmp_path / "factory.py").write_text(FACTORY)
    (tmp_path / "constant_regressor.py").write_text(REGRESSOR)
    reference = f"{tmp_path / 'factory.py'}:build"
    model = fit(OBSERVATIONS, "sklearn", estimator=reference, parameters={"sd": 3.0})
    np.testing.assert_allclose(predict_moments(model)[1], 9)
    model.save(tmp_path / "m")
    reset_trust()
    del sys.modules["constant_regressor"]
    with pytest.raises(UserError, match=r"constant_regressor\.ConstantRegressor.*trust_types"):
        predict_moments(load(tmp_path / "m"))
    assert "constant_regressor" not in sys.modules
    trust_types("constant_regressor.ConstantRegressor")
    np.testing.assert_allclose(predict_moments(load(tmp_path / "m"))[1], 9)


def test_names_in_edited_model_json_are_not_run(tmp_path):
    model = fit(OBSERVATIONS, "sklearn")
    model.save(tmp_path / "m")
    marker, path = tmp_path / "marker", tmp_path / "m" / "model.json"
    (tmp_path / "edited.py").write_text(f"open({str(marker)!r}, 'w').close()")
    description = json.loads(path.read_text())
    description["settings"] |= {
        "estimator": f"{tmp_path / 'edited.py'}:build",
        "parameters": {"kernel": {"class": "os.mkdir", "path": str(marker)}},
    }
    path.write_text(json.dumps(description))
    xr.testing.assert_equal(load(tmp_path / "m").predict(OBSERVATIONS), model.predict(OBSERVATIONS))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "sklearn.linear_model.BayesRidge"}, "cannot import.*BayesRidge"),
        ({"estimator": "missing.py:build"}, "there is no file"),
        ({"estimator": "sklearn.linear_model.Ridge"}, "of Ridge must take return_std"),
        ({"estimator": "sklearn.preprocessing.StandardScaler"}, "not a scikit-learn regressor"),
        ({"parameters": {"alpha": 1}}, "unexpected keyword argument 'alpha'"),
        ({"parameters": {"max_iter": -1}}, "'max_iter' parameter of BayesianRidge"),
        (
            {"estimator": make_pipeline(FunctionTransformer(lambda x: x), BayesianRidge())},
            "importable by name",
        ),
    ],
)
def test_invalid_estimator_names_the_cause(settings, message):
    with pytest.raises(UserError, match=message):
        fit(OBSERVATIONS, "sklearn", **settings)
