"""The pair loss and the covariance estimator as plain torch functions."""

import numpy as np
import pytest
import torch
from scipy import stats

from secondguess import compute_pair_loss, estimate_pair_covariance
from secondguess.core.errors import UserError

ALEATORIC, EPISTEMIC = 0.5, 2.0
TOTAL = ALEATORIC + EPISTEMIC


def run_exact_head(inputs):
    """Return the exact conditionals of two Gaussian repeats whose mean is the one feature."""
    mean, feedback, flag = inputs.unbind(dim=1)
    variance = TOTAL - flag * EPISTEMIC**2 / TOTAL
    mean = mean + flag * EPISTEMIC / TOTAL * (feedback - mean)
    return torch.stack([mean, variance.expm1().log()], dim=1)


def test_covariance_of_exact_head_is_the_true_one():
    features = torch.tensor([[-1.0], [3.0]], dtype=torch.float64)
    moments = estimate_pair_covariance(run_exact_head, features)
    expected = {"aleatoric": ALEATORIC, "epistemic": EPISTEMIC, "variance": TOTAL, "mean": [-1, 3]}
    for name, value in expected.items():
        np.testing.assert_allclose(moments[name], np.broadcast_to(value, 2), rtol=1e-9)


def test_loss_is_the_joint_nll_in_expectation_and_ignores_nan():
    y, generator = [0.3, 1.7], torch.Generator().manual_seed(0)
    features = torch.zeros(20_000, 1, dtype=torch.float64)
    padded = torch.tensor([[y[0], np.nan, y[1]]]).expand(len(features), -1)
    loss = compute_pair_loss(run_exact_head, features, padded, beta=0, generator=generator)
    joint = stats.multivariate_normal(cov=EPISTEMIC + ALEATORIC * np.eye(2))
    assert loss.item() == pytest.approx(-2 * joint.logpdf(y) - 2 * np.log(2 * np.pi), abs=0.02)


def test_loss_has_finite_gradients_with_missing_repeats():
    features = torch.tensor([[0.5], [1.0]], requires_grad=True)
    compute_pair_loss(run_exact_head, features, torch.tensor([[1, np.nan], [2, 3]])).backward()
    assert features.grad.isfinite().all()
    assert (features.grad < 0).all()


@pytest.mark.parametrize(
    ("head", "features", "y", "message"),
    [
        (run_exact_head, torch.zeros(4, 1), torch.zeros(4), r"shape \(4, repeat\)"),
        (run_exact_head, torch.zeros(4), torch.zeros(4, 2), r"\(batch, feature\)"),
        (run_exact_head, torch.zeros(4, 1), torch.full((4, 2), np.nan), "not NaN"),
        (torch.nn.Linear(3, 1), torch.zeros(4, 1), torch.zeros(4, 2), r"\(8, 2\), not \(8, 1\)"),
    ],
)
def test_invalid_arguments_are_rejected(head, features, y, message):
    with pytest.raises(UserError, match=message):
        compute_pair_loss(head, features, y)
