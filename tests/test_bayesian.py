"""Laplace and Hamiltonian Monte Carlo, against closed forms."""

import numpy as np
import pytest
import torch
from factories import make_observations, simulate_wave
from scipy.signal import lfilter
from scipy.stats import gamma, kstest, multivariate_normal, norm

from secondguess import fit
from secondguess.core.preprocessing import build_problem
from secondguess.methods import hmc, laplace
from secondguess.nn.convergence import compute_effective_sample_size, compute_r_hat
from secondguess.nn.hmc import MassMatrix, Sampler, compute_acceptance
from secondguess.nn.likelihoods import decode_gaussian
from secondguess.nn.mlp import BatchedMLP, concatenate_weights, initialise_weights
from secondguess.nn.posterior import NetworkPosterior


def compute_dense_jacobian(mlp, x):
    """Return the (row, weight) Jacobian of the mean at `x`, and the aleatoric variances."""

    def compute_outputs(parameters):
        inputs = torch.tensor(x.T[None], dtype=torch.float32)
        return decode_gaussian(BatchedMLP(parameters, mlp.activation)(inputs))

    blocks, aleatoric = torch.func.jacrev(compute_outputs, has_aux=True)(mlp.parameters)
    jacobian = np.hstack([block[0].flatten(1) for block in blocks.values()]).astype(float)
    return jacobian, aleatoric[0].numpy()


def test_laplace_matches_the_weight_space_posterior_at_maximum_evidence():
    observations = make_observations(*simulate_wave(30, repeats=3))
    model = fit(observations, "laplace", hidden=(5, 4), epochs=200, device="cpu")
    (weights,) = model.weights
    mlp = BatchedMLP.from_weights(weights, "silu")

    jacobian, aleatoric = compute_dense_jacobian(mlp, weights["anchors"])
    curvature = jacobian.T @ (3 / aleatoric[:, None] * jacobian)
    prior_precision, identity = weights["prior_precision"].item(), np.eye(len(curvature))
    x = np.linspace(-3, 3, 7)[:, None]
    test_jacobian, _ = compute_dense_jacobian(mlp, x)
    posterior_precision = curvature + prior_precision * identity
    expected = np.diag(test_jacobian @ np.linalg.solve(posterior_precision, test_jacobian.T))
    actual = laplace.predict(weights, x, model.settings)["epistemic"]
    np.testing.assert_allclose(actual, expected, rtol=1e-3)

    squared_norm = sum(values.square().sum().item() for values in mlp.parameters.values())
    negative_log_evidence = [
        precision * squared_norm + np.linalg.slogdet(curvature / precision + identity)[1]
        for precision in prior_precision * np.array([0.9, 1, 1.1])
    ]
    assert np.argmin(negative_log_evidence) == 1


def test_chains_sample_an_ill_conditioned_gaussian():
    covariance = np.array([[0.01, 0, 0], [0, 1, 0.008], [0, 0.008, 1e-4]])
    precision = np.linalg.inv(covariance)

    def compute_potential(position):
        return (position @ precision * position).sum(axis=1) / 2, position @ precision

    mass = MassMatrix(np.zeros(1, int), np.ones(3), np.ones(1))
    sampler = Sampler(compute_potential, mass, 8, np.random.default_rng(0))
    position, trace = np.zeros((16, 3)), []
    for index in range(450):
        position, energy_error = sampler.run_transition(position, index / 150)
        trace.append((position, energy_error))
    draws, energy_errors = map(np.array, zip(*trace[150:], strict=True))
    whitened = np.vstack(draws) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(3), atol=0.1)
    assert compute_acceptance(energy_errors).mean() == pytest.approx(0.8, abs=0.1)
    assert compute_r_hat(draws.swapaxes(0, 1)).max() < 1.02


def build_posterior(hidden, activation="silu", chain_count=2):
    """Return a problem with ragged repeats, its posterior, and random positions."""
    rng = np.random.default_rng(0)
    x, y = simulate_wave(12, repeats=3)
    y[::2, 1:] = np.nan
    problem, _ = build_problem(make_observations(np.column_stack([x, x**2]), y), "y0", 0, None)
    stack = [initialise_weights([2, *hidden, 2], rng) for _ in range(chain_count)]
    posterior = NetworkPosterior(problem, concatenate_weights(stack), activation, jitter=0)
    position = posterior.initial_position + rng.normal(0, 0.3, posterior.initial_position.shape)
    return problem, posterior, position


@pytest.mark.parametrize(
    ("hidden", "activation"), [((5,), "silu"), ((4, 3), "tanh"), ((4, 3), "relu")]
)
def test_potential_gradient_matches_finite_differences(hidden, activation):
    _, posterior, position = build_posterior(hidden, activation)
    _, gradient = posterior.compute_potential(position)
    steps = 1e-3 * np.eye(position.shape[1])
    above, below = (posterior.compute_potential(position[0] + sign * steps)[0] for sign in (1, -1))
    np.testing.assert_allclose(gradient[0], (above - below) / 2e-3, rtol=0.01, atol=5e-3)


def test_potential_and_output_draws_match_the_dense_gaussian_model():
    problem, posterior, position = build_posterior((5,))
    rng, y, rows = np.random.default_rng(0), problem.y.values, problem.y.condition
    log_densities = []
    for point in position:
        networks = posterior.draw_networks(np.tile(point, (4000, 1)), rng)
        means, variances = decode_gaussian(
            BatchedMLP.from_weights(networks, "silu")(torch.from_numpy(posterior.x))
        )
        inputs = networks["weight.0"][0] @ problem.x[rows].T + networks["bias.0"][0]
        hidden = inputs / (1 + np.exp(-inputs))
        kernel = np.exp(2 * point[-2]) * hidden.T @ hidden + 1
        covariance = kernel + np.diag(variances[0].numpy()[rows])
        gain = np.linalg.solve(covariance, kernel).T
        np.testing.assert_allclose(means.mean(dim=0)[rows], gain @ y, atol=0.02)
        np.testing.assert_allclose(
            means.var(dim=0)[rows], np.diag(kernel - gain @ kernel), rtol=0.1
        )

        weights, precisions = point[: len(posterior.groups)], np.exp(-2 * point[-6:-1])
        precision_prior = gamma(posterior.prior_shapes, scale=1 / posterior.prior_rates)
        log_densities.append(
            multivariate_normal(cov=covariance).logpdf(y)
            + norm.logpdf(weights).sum()
            + np.log(precision_prior.pdf(precisions) * precisions).sum()
            + norm(-2, 5).logpdf(point[-1])
        )
    potentials, _ = posterior.compute_potential(position)
    assert np.diff(potentials) == pytest.approx(-np.diff(log_densities), abs=1e-3)


def test_gibbs_step_leaves_the_prior_invariant():
    _, posterior, position = build_posterior((5,), chain_count=1)
    rng = np.random.default_rng(0)
    prior = gamma(posterior.prior_shapes, scale=1 / posterior.prior_rates)
    positions = rng.normal(size=(3000, position.shape[1]))
    positions[:, -6:-1] = -np.log(prior.rvs((3000, 5), rng)) / 2
    drawn = posterior.draw_scales(positions, rng)
    assert (drawn[:, -6:-2] != positions[:, -6:-2]).all()
    assert kstest(prior.cdf(np.exp(-2 * drawn[:, -6:-1])).ravel(), "uniform").pvalue > 0.01
    assert drawn[:, :-6].var() == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_sample_size_matches_an_autoregression(correlation):
    draws = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(4, 4000, 9)), 1)
    expected = 16_000 * (1 - correlation) / (1 + correlation)
    assert compute_effective_sample_size(draws).mean() == pytest.approx(expected, rel=0.1)
    assert compute_r_hat(draws).max() < 1.02


def test_r_hat_detects_offset_drifting_and_constant_chains():
    draws = np.random.default_rng(0).normal(size=(4, 200, 1))
    offsets, drift = np.arange(4.0)[:, None, None], np.linspace(0, 3, 200)[:, None]
    for unconverged in (draws + offsets, draws + drift, 0 * draws + offsets):
        assert compute_r_hat(unconverged) > 1.1


def test_hmc_converges_at_its_defaults():
    model = fit(make_observations(*simulate_wave(25)), "hmc")
    diagnosis = model.diagnoses()["y0"]
    assert diagnosis.figures["worst_r_hat"] <= 1.05
    assert diagnosis.figures["least_effective_size"] >= 100
    assert not diagnosis.warning
    assert len(model.weights[0]["weight.0"]) == 400


@pytest.mark.parametrize(("r_hat", "size"), [(1.06, 400), (1.01, 99), (np.nan, np.nan)])
def test_hmc_requires_both_diagnostics(r_hat, size):
    weights = {"chains/worst_r_hat": np.r_[r_hat], "chains/least_effective_size": np.r_[size]}
    assert "have not converged" in hmc.diagnose(weights).warning


def test_hmc_warns_about_unconverged_chains(caplog):
    observations = make_observations(*simulate_wave(40))
    model = fit(
        observations, "hmc", epochs=20, warm_up=2, samples=8, max_samples=8, leapfrog_steps=1
    )
    assert model.diagnoses()["y0"].figures["worst_r_hat"] > 1.5
    assert "have not converged" in caplog.text
