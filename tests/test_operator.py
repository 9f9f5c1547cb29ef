"""The covariance operator of two repeats."""

import numpy as np
import pytest
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from scipy.stats import norm

from secondguess import covariance_operator, fit
from secondguess.core.errors import UserError
from secondguess.model.operator import compute_operator, integrate_covariance


def test_operator_of_calibrated_model_is_covariance_of_true_densities():
    y, means = np.linspace(995, 1005, 501), np.array([999.5, 1000, 1001])
    densities = norm.pdf(y, means[:, None], [[0.3], [0.5], [0.4]])
    operator = compute_operator(xr.DataArray(densities.T @ densities / 3, {"y1": y, "y2": y}))
    np.testing.assert_allclose(operator, np.cov(densities.T, ddof=0), atol=1e-10)
    assert integrate_covariance(operator) == pytest.approx(means.var())


@pytest.mark.parametrize("no_answer", ["flag", "constant", "dropped"])
@pytest.mark.parametrize("members", [1, 2])
def test_operator_of_trained_model_integrates_to_its_covariance(no_answer, members):
    x, y = simulate_wave(300)
    y = 1e5 + 40 * (y + np.random.default_rng(1).normal(0, 0.5, (300, 1)))
    model = fit(make_observations(x, y), "pair", no_answer=no_answer, members=members, epochs=100)
    covariance = model.predict(make_inputs([0.3]))["covariance"].item()
    assert covariance > 100  # the true value is 400; near 0, the next check would be trivial
    operator = covariance_operator(model, make_inputs([0.3]), "y0")
    assert integrate_covariance(operator) == pytest.approx(covariance, rel=5e-3)


def test_covariance_operator_rejects_method_without_joint_density():
    with pytest.raises(UserError, match="no joint density"):
        covariance_operator(
            fit(make_observations(*simulate_wave()), "ensemble", epochs=1), make_inputs([0.0]), "y0"
        )
