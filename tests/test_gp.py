"""The Gaussian process, against scikit-learn, finite differences and explicit refitting."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from factories import make_inputs, make_observations, simulate_wave
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from secondguess import fit
from secondguess.core.errors import NotApplicableError
from secondguess.gp.edges import estimate_slope_variances
from secondguess.gp.kernel import MaternKernel
from secondguess.gp.marginal_likelihood import MarginalLikelihood
from secondguess.gp.process import GaussianProcess

RNG = np.random.default_rng(0)
X, NOISE_VARIANCE = RNG.normal(size=(40, 2)), RNG.uniform(0.01, 0.3, 40)
Y = np.sin(X[:, 0]) + RNG.normal(0, NOISE_VARIANCE**0.5)
GROUP = np.minimum(np.arange(40), 10 + np.arange(40) // 3)  # groups of one and of three
KERNEL = MaternKernel(np.log([0.7, 2.5, 1.3, 0.04, 0.02]))


def test_predict_matches_scikit_learn():
    reference = GaussianProcessRegressor(
        1.3 * kernels.Matern([0.7, 2.5], nu=2.5), alpha=NOISE_VARIANCE + 0.06, optimizer=None
    ).fit(X, Y)
    test_x = RNG.normal(size=(600, 2))
    mean, variance = GaussianProcess(X, Y, NOISE_VARIANCE, np.arange(40), KERNEL).predict(test_x)
    expected = reference.predict(test_x, return_std=True)
    np.testing.assert_allclose((mean, variance**0.5), expected, atol=1e-8)


def test_marginal_likelihood_matches_scipy_and_finite_differences():
    def compute_loss(log_parameters):
        *length_scales, signal, condition, group = np.exp(log_parameters)
        covariance = signal * kernels.Matern(length_scales, nu=2.5)(X)
        covariance += np.diag(NOISE_VARIANCE + condition) + group * (GROUP[:, None] == GROUP)
        prior_loss = np.sum(np.log(np.divide(length_scales, 8**0.5)) ** 2) / (2 * 1.5**2)
        return prior_loss - multivariate_normal(cov=covariance).logpdf(Y) - 20 * np.log(2 * np.pi)

    likelihood = MarginalLikelihood(X, Y, NOISE_VARIANCE, GROUP)
    likelihood.evaluate(KERNEL.log_parameters + 1)  # must leave nothing in the shared workspace
    loss, gradient, _ = likelihood.evaluate(KERNEL.log_parameters)
    assert loss == pytest.approx(compute_loss(KERNEL.log_parameters))
    expected = approx_fprime(KERNEL.log_parameters, compute_loss, 1e-6)
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


@pytest.mark.parametrize("noise_sd", [0, 0.01, 0.5])
def test_fit_kernel_reaches_the_optimum_of_l_bfgs(noise_sd):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = np.sin(2 * x[:, 0]) * x[:, 1] + rng.normal(0, noise_sd, 200)
    likelihood = MarginalLikelihood(x, y, np.zeros(200), np.arange(200) // 2)
    start = MaternKernel.from_defaults(3)
    expected = minimize(
        lambda point: likelihood.evaluate(point)[:2],
        start.log_parameters,
        jac=True,
        bounds=[(-5, 8)] * 3 + [(-28, 12), (-28, 4), (-28, 4)],
    )
    assert likelihood.fit_kernel(start)[1] < expected.fun + 0.2


def test_sparse_posterior_is_exact_if_every_condition_is_an_inducing_point():
    exact = GaussianProcess(X, Y, NOISE_VARIANCE, GROUP, KERNEL)
    sparse, test_x = replace(exact, inducing_indices=np.arange(40)[::-1]), 2 * X[:9] + 0.1
    np.testing.assert_allclose(sparse.predict(test_x), exact.predict(test_x), atol=1e-8)
    np.testing.assert_allclose(
        sparse.predict_covariance(test_x), exact.predict_covariance(test_x), atol=1e-8
    )


@pytest.mark.parametrize(("noise_sd", "is_sparse"), [(0.2, True), (0, False)])
def test_sparsify_keeps_predictions_inside_and_beyond_the_data(noise_sd, is_sparse):
    rng = np.random.default_rng(0)
    x, test_x = rng.uniform(-1, 1, (600, 2)), rng.uniform(-1.5, 1.5, (2000, 2))
    y = np.sin(3 * x[:, 0]) * x[:, 1] + rng.normal(0, noise_sd, 600)
    kernel = MaternKernel(np.log([1.5, 3, 1, 1e-12, 1e-12]))
    exact = GaussianProcess(x, y, np.full(600, noise_sd**2), np.arange(600), kernel)
    sparse = GaussianProcess.from_weights(exact.sparsify().to_weights())
    assert (sparse.inducing_indices is not None) == is_sparse

    (mean, variance), (sparse_mean, sparse_variance) = exact.predict(test_x), sparse.predict(test_x)
    assert np.mean((sparse_mean - mean) ** 2 / variance) < 0.01
    np.testing.assert_allclose(sparse_variance, variance, rtol=0.2)


def test_predict_leave_group_out_matches_refitting_without_the_group():
    process = GaussianProcess(X, Y, NOISE_VARIANCE, GROUP, KERNEL)
    predictions = np.array(process.predict_leave_group_out())
    for label in np.unique(GROUP):
        in_group = label == GROUP
        expected = process.select_conditions(~in_group).predict(X[in_group])
        np.testing.assert_allclose(predictions[:, in_group], expected, atol=1e-8)
    mask = GROUP % 3 == 1
    np.testing.assert_allclose(process.predict_leave_group_out(mask), predictions[:, mask])


def test_cross_validation_does_not_import_torch():
    """Every worker process of `crossfit` imports this module."""
    code = "import sys, secondguess.gp.cross_validation; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_gp_separates_heteroscedastic_noise_from_a_hidden_input():
    x, _ = simulate_wave(400)
    rng = np.random.default_rng(1)
    y = rng.normal(0, 0.5, (400, 1)) + 0.2 * np.exp(x / 2)[:, None] * rng.normal(size=(400, 4))
    predictions = fit(make_observations(x, y), "gp").predict(make_inputs([-1.5, 1.5])).squeeze()
    np.testing.assert_allclose(predictions["aleatoric"], 0.04 * np.exp([-1.5, 1.5]), rtol=0.3)
    np.testing.assert_allclose(predictions["epistemic"], 0.25, rtol=0.3)


@pytest.mark.parametrize(("method", "limit"), [("gp", "2,000"), ("hmc", "200")])
def test_fit_rejects_too_many_conditions(method, limit):
    with pytest.raises(NotApplicableError, match=f"at most {limit} training conditions"):
        fit(make_observations(*simulate_wave(2001)), method)


def test_slope_variances_match_explicit_refits_without_each_edge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1))
    kernel = MaternKernel.from_defaults(1)
    process = GaussianProcess(x, x[:, 0] ** 3, np.full(50, 0.01), np.arange(50), kernel)
    interpolation_error = (process.y - process.predict_leave_group_out()[0]) ** 2

    estimates = []
    for values in (-x[:, 0], x[:, 0]):
        threshold = np.sort(values)[39]
        in_edge = values > threshold
        residual = process.y[in_edge] - process.select_conditions(~in_edge).predict_mean(x[in_edge])
        extra_error = np.sum(residual**2 - interpolation_error[in_edge])
        estimates.append(extra_error / np.sum((values[in_edge] - threshold) ** 2))
    expected = (np.array(estimates) + np.mean(estimates)) / 2
    np.testing.assert_allclose(estimate_slope_variances(process)[:, 0], expected, rtol=1e-6)
