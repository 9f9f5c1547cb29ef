"""The methods that wrap other packages reproduce those packages' predictions from stored arrays."""

import numpy as np
import pytest
from factories import make_observations, simulate_wave

from secondguess import fit
from secondguess.core import dependencies
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import Problem
from secondguess.core.repeats import Repeats
from secondguess.methods import bart, catboost, hetgpy, ngboost

TEST_X = np.random.default_rng(0).uniform(-0.2, 1.2, (700, 2))


def make_problem(noise_growth_rate):
    """Return a problem on the unit square, whose noise grows exponentially in the first input."""
    rng = np.random.default_rng(0)
    x = np.vstack([np.eye(2), rng.uniform(size=(48, 2))])
    noise_sd = 0.1 * np.exp(noise_growth_rate * x[:, :1])
    y = rng.normal(np.sin(4 * x[:, :1]) + x[:, 1:], noise_sd, (50, 4))
    return Problem(x, Repeats(y.ravel(), np.arange(50).repeat(4)), np.arange(50), seed=0)


@pytest.mark.parametrize("noise_growth_rate", [0, 3])
def test_hetgpy_matches_the_package(noise_growth_rate):
    problem, settings = make_problem(noise_growth_rate), hetgpy.Settings()
    reference = pytest.importorskip("hetgpy").hetGP()
    reference.mle(problem.x[problem.y.condition], problem.y.values, covtype="Matern5_2")
    expected = reference.predict(TEST_X)
    (weights,) = hetgpy.fit([problem], settings)
    actual = hetgpy.predict(weights, TEST_X, settings)
    for name, hetgpy_name in {"mean": "mean", "aleatoric": "nugs", "epistemic": "sd2"}.items():
        np.testing.assert_allclose(actual[name], expected[hetgpy_name], rtol=1e-3, atol=1e-4)


def test_ngboost_matches_the_package():
    pytest.importorskip("ngboost")
    problem, settings = make_problem(2), ngboost.Settings(members=1)
    booster = ngboost.fit_booster(problem, 0, settings)
    expected = booster.pred_dist(TEST_X, max_iter=booster.best_val_loss_itr + 1).params
    (weights,) = ngboost.fit([problem], settings)
    actual = ngboost.predict(weights, TEST_X, settings)
    np.testing.assert_allclose(actual["mean"], expected["loc"])
    np.testing.assert_allclose(actual["aleatoric"], expected["scale"] ** 2)


def test_catboost_matches_the_package_and_writes_no_files(monkeypatch, tmp_path):
    pytest.importorskip("catboost")
    monkeypatch.chdir(tmp_path)
    problem, settings = make_problem(2), catboost.Settings(members=2)
    boosters = [catboost.fit_booster(problem, index, settings) for index in range(2)]
    means, variances = np.array([booster.predict(TEST_X) for booster in boosters]).T
    (weights,) = catboost.fit([problem], settings)
    assert_same_moments(catboost.predict(weights, TEST_X, settings), means, variances)
    assert not list(tmp_path.iterdir())


def test_bart_matches_the_package():
    pytest.importorskip("stochtree")
    problem, settings = make_problem(2), bart.Settings(members=2, trees=20, samples=5)
    expected = bart.sample_forests(problem, settings).predict(TEST_X)
    (weights,) = bart.fit([problem], settings)
    assert_same_moments(
        bart.predict(weights, TEST_X, settings),
        expected["y_hat"],
        expected["variance_forest_predictions"],
    )


def assert_same_moments(actual, means, variances):
    """Assert that `actual` is the mixture of Gaussians with (row, member) parameters."""
    np.testing.assert_allclose(actual["mean"], means.mean(axis=1))
    np.testing.assert_allclose(actual["aleatoric"], variances.mean(axis=1), rtol=1e-6)
    np.testing.assert_allclose(actual["epistemic"], means.var(axis=1))


@pytest.mark.parametrize(("method", "package"), dependencies.WRAPPER_METHODS.items())
def test_fit_names_a_missing_package_and_its_extra(method, package, monkeypatch):
    monkeypatch.setattr(dependencies, "find_spec", lambda name: None)
    with pytest.raises(NotApplicableError, match=f"{package}, which is not installed.*rivals"):
        fit(make_observations(*simulate_wave()), method)
