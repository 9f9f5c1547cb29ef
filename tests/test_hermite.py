"""The Hermite basis and density, against numerical integration, SciPy and autograd."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from secondguess.densities import hermite
from secondguess.nn.likelihoods import FIRST_COEFFICIENT_OFFSET, HermiteLikelihood

GRID = np.linspace(-40, 40, 16_001)
GRID_STEP = 0.005


def draw_outputs(term_count, seed):
    """Return random network outputs for one member and one row."""
    return torch.tensor(np.random.default_rng(seed).normal(0, 2, (1, 2 + 2 * term_count, 1)))


def build_mixture(outputs):
    term_count = (outputs.shape[1] - 2) // 2
    return HermiteLikelihood(term_count).build_distribution(outputs).take((0, 0))


def compute_norms(term_count):
    """Return the weighted norms of the physicists' Hermite polynomials."""
    k = np.arange(term_count)
    return np.sqrt(2.0**k * special.factorial(k) * np.sqrt(np.pi))


def test_functions_are_orthonormal_to_order_200():
    basis = hermite.functions(GRID, 201)
    np.testing.assert_allclose(basis.T @ basis * GRID_STEP, np.eye(201), atol=1e-10)


def test_functions_match_scipy():
    z = np.linspace(-6, 6, 25)[:, None]
    expected = special.eval_hermite(np.arange(40), z) * np.exp(-(z**2) / 2) / compute_norms(40)
    np.testing.assert_allclose(hermite.functions(z[:, 0], 40), expected, atol=1e-12)


def test_integrals_match_the_trapezoidal_rule():
    expected = np.trapezoid(hermite.functions(GRID, 201), GRID, axis=0)
    np.testing.assert_allclose(hermite.integrals(201), expected, atol=1e-10)


def test_truncated_basis_has_low_rank_on_a_short_interval():
    z = np.linspace(-1.5, 1.5, 1000)
    basis, (left, singular, right) = hermite.functions(z, 200), hermite.truncated(z, 200)
    assert 35 <= len(singular) <= 42
    assert np.linalg.norm(left * singular @ right - basis) < 1e-12 * np.linalg.norm(basis)
    assert len(hermite.truncated(20 * z, 200).singular) == 200


@given(st.integers(2, 24), st.integers(0, 1000))
def test_moments_and_quadrature_match_numerical_integration(term_count, seed):
    mixture = build_mixture(draw_outputs(term_count, seed))
    y = mixture.location + mixture.scale * GRID[::4]
    probabilities = mixture.density(y) * (y[1] - y[0])
    points, weights = mixture.quadrature(3)
    for order in range(6):
        expected, tolerance = probabilities @ y**order, 1e-10 * (probabilities @ np.abs(y) ** order)
        assert mixture.moment(order) == pytest.approx(expected, abs=tolerance)
        assert weights @ points**order == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("term_count", [2, 9, 24])
def test_quantile_inverts_the_integrated_density(term_count):
    mixture, levels = build_mixture(draw_outputs(term_count, 0)), [1e-6, 0.05, 0.5, 0.999]
    lower_limit = mixture.mean - 30 * mixture.sd
    for level, quantile in zip(levels, mixture.quantile(levels), strict=True):
        integral, _ = integrate.quad(
            mixture.density, lower_limit, quantile, limit=300, epsabs=1e-12
        )
        assert integral == pytest.approx(level, abs=1e-10)


def test_density_and_derivative_match_the_likelihood_and_its_gradient():
    likelihood, outputs = HermiteLikelihood(9), draw_outputs(9, 1)
    y = torch.linspace(-8, 8, 41, dtype=torch.float64)[None].requires_grad_()
    density = (-likelihood.compute_nll(outputs, y)).exp()
    (gradient,) = torch.autograd.grad(density.sum(), y)
    mixture, points = build_mixture(outputs), y.detach().numpy()[0]
    np.testing.assert_allclose(mixture.density(points), density.detach()[0], rtol=1e-10)
    np.testing.assert_allclose(mixture.derivative(points), gradient[0], atol=1e-10)
    assert torch.autograd.gradcheck(likelihood.compute_nll, (outputs.requires_grad_(), y))


def test_higher_derivatives_match_autograd():
    mixture = build_mixture(draw_outputs(7, 2))
    y = torch.linspace(-8, 8, 41, dtype=torch.float64).requires_grad_()
    z = (y - mixture.location.item()) / mixture.scale.item()
    polynomials = [
        np.polynomial.hermite.herm2poly(coefficients / compute_norms(7)).tolist()
        for coefficients in mixture.kernel.coefficients[0]
    ]
    squares = sum(sum(c * z**n for n, c in enumerate(series)) ** 2 for series in polynomials)
    expected = squares * (-(z**2)).exp() / mixture.scale.item()
    for order in range(1, 5):
        (expected,) = torch.autograd.grad(expected.sum(), y, create_graph=True)
        actual = mixture.derivative(y.detach().numpy(), order)
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-10)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("term_count", [2, 24])
def test_nll_and_gradient_are_finite_at_a_root_and_at_50_sd(term_count, dtype):
    psi_1_outputs = torch.zeros(1, 2 + 2 * term_count, 1, dtype=torch.float64)
    psi_1_outputs[0, 2:4, 0] = torch.tensor([-FIRST_COEFFICIENT_OFFSET, 1])  # ψ₁² has a root at 0
    assert build_mixture(psi_1_outputs).derivative(0.0, 0) == 0
    for outputs in (psi_1_outputs, draw_outputs(term_count, 3)):
        mixture, outputs = build_mixture(outputs), outputs.to(dtype).requires_grad_()
        y = np.array([0, mixture.mean + 50 * mixture.sd])
        nll = HermiteLikelihood(term_count).compute_nll(outputs, torch.tensor(y, dtype=dtype)[None])
        assert nll.isfinite().all()
        assert torch.autograd.grad(nll.sum(), outputs)[0].isfinite().all()
        np.testing.assert_allclose(-mixture.log_density(y), nll.detach()[0], rtol=1e-4)
