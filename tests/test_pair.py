"""The pair model and its variants, against the closed forms of a jointly Gaussian pair."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from factories import make_inputs, make_observations, simulate_wave
from scipy import stats

from secondguess import fit
from secondguess.core.errors import NotApplicableError
from secondguess.methods import pair, pair_direct
from secondguess.nn.data import Batch
from secondguess.nn.pair import build_integration_rule, compute_pair_moments


def compute_moments(network, seed=0, **overrides):
    """Return the moments of `network` at one row, as floats."""
    settings = pair.Settings(**overrides)
    rule = build_integration_rule(settings, seed)
    moments = compute_pair_moments(network, torch.zeros(1, 1, 1).double(), rule, settings)
    return {name: value.item() for name, value in moments.items()}


def build_batch(y):
    """Return a batch of one condition with the repeats `y`, in which row i draws repeat i."""
    summaries = np.broadcast_arrays(len(y), y.mean(), y.var(), y - y.mean())
    return Batch(torch.zeros(1, 1, len(y)).double(), *torch.tensor(np.array(summaries))[:, None])


def build_exact_network(mean, aleatoric, epistemic):
    """Return both passes of a jointly Gaussian pair whose covariance is `epistemic`."""

    def run_network(inputs):
        feedback, flag = inputs[:, -2], inputs[:, -1]
        gain = flag * epistemic / (aleatoric + epistemic)
        variance = aleatoric + epistemic - gain * epistemic
        return torch.stack([mean + gain * (feedback - mean), variance.expm1().log()], dim=1)

    return run_network


@pytest.mark.parametrize("mean", [0, 1e4])
def test_quadrature_recovers_known_variances_at_any_offset(mean):
    expected = {"mean": mean, "aleatoric": 2, "epistemic": 0.5, "covariance": 0.5, "variance": 2.5}
    expected |= {"second_variance": 2.5, "second_shift": 0}
    network = build_exact_network(mean, aleatoric=2, epistemic=0.5)
    assert compute_moments(network) == pytest.approx(expected)


@pytest.mark.parametrize(("estimator", "mean"), [("sampling", 50), ("printed", 0), ("printed", 50)])
def test_sampling_is_unbiased_and_estimates_its_standard_error(estimator, mean):
    network = build_exact_network(mean, aleatoric=2, epistemic=0.5)
    runs = pd.DataFrame(compute_moments(network, seed, estimator=estimator) for seed in range(400))
    # With y = μ + σz, a term is e z² and, as printed, also μσ(1 + e/σ²) z.
    offset_variance = (mean * 1.2) ** 2 * 2.5 if estimator == "printed" else 0
    standard_error = np.sqrt((2 * 0.5**2 + offset_variance) / 100)
    assert runs["covariance"].mean() == pytest.approx(0.5, abs=3 * standard_error / 20)
    assert runs["covariance"].std() == pytest.approx(standard_error, rel=0.1)
    assert runs["covariance_se"].mean() == pytest.approx(standard_error, rel=0.05)


def test_epistemic_variance_is_the_magnitude_of_a_negative_covariance():
    moments = compute_moments(build_exact_network(0, aleatoric=2, epistemic=-0.25))
    assert (moments["covariance"], moments["epistemic"]) == pytest.approx((-0.25, 0.25))


@pytest.mark.parametrize(
    ("no_answer", "ambiguous_values"), [("flag", []), ("constant", [-4]), ("dropped", [0])]
)
def test_feedback_differs_from_the_placeholder_only_with_the_flag(no_answer, ambiguous_values):
    x, settings = torch.ones(1, 1, 1), pair.Settings(no_answer=no_answer)
    inputs = {y: settings.append_feedback(x, torch.tensor([[y]]).float()) for y in (-4, 0, 1)}
    assert [
        y for y in inputs if inputs[y].equal(settings.append_placeholder(x))
    ] == ambiguous_values


def test_pair_loss_is_the_joint_nll_averaged_over_ordered_pairs():
    y, network = np.array([0.3, -1.2, 2.0, 0.9]), build_exact_network(0.4, 2, 0.5)
    loss = pair.compute_loss(network, build_batch(y), 0, pair.Settings()).mean().item()
    joint = stats.multivariate_normal([0.4, 0.4], [[2.5, 0.5], [0.5, 2.5]])
    expected = -joint.logpdf([*permutations(y, 2)]).mean()
    assert loss / 2 + np.log(2 * np.pi) == pytest.approx(expected)


def test_pair_direct_loss_is_the_joint_nll_of_two_repeats():
    y, raw_variances = np.array([0.3, -1.2]), np.log(np.expm1([2, 0.5]))
    outputs = torch.tensor([0.4, *raw_variances])[None, :, None]
    loss = pair_direct.compute_loss(lambda x: outputs, build_batch(y), beta=0).mean().item()
    joint = stats.multivariate_normal([0.4, 0.4], [[2.5, 0.5], [0.5, 2.5]])
    assert (loss + np.log(2)) / 2 + np.log(2 * np.pi) == pytest.approx(-joint.logpdf(y))


def test_zigzag_epistemic_variance_is_the_squared_ratio_of_covariance_to_mean():
    x, y = simulate_wave()
    y = (y - y.mean()) / y.std()
    prediction = fit(make_observations(x, y), "zigzag", epochs=5).predict(make_inputs([-1, 0.5, 6]))
    expected = (prediction["covariance"] / prediction["mean"]) ** 2
    np.testing.assert_allclose(prediction["epistemic"], expected, rtol=1e-4)
    np.testing.assert_allclose(prediction["aleatoric"], y.var(axis=1, ddof=1).mean())


@pytest.mark.parametrize(
    ("method", "aleatoric", "epistemic"),
    [
        ("pair", 0.09, 0.25),
        ("pair_direct", 0.09, 0.25),
        ("pair_couples", 0, 0.34),
        ("ensemble", 0.34, 0),
    ],
)
def test_hidden_input_is_separated_only_by_methods_that_use_repeats(method, aleatoric, epistemic):
    x, y = simulate_wave(2000, noise=0.3)
    observations = make_observations(x, y + np.random.default_rng(1).normal(0, 0.5, (2000, 1)))
    average = fit(observations, method).predict(make_inputs(np.linspace(-1.8, 1.8, 50))).mean()
    assert average["epistemic"] == pytest.approx(epistemic, rel=0.2, abs=0.015)
    assert average["aleatoric"] == pytest.approx(aleatoric, rel=0.2, abs=0.015)


def test_pair_rejects_data_without_repeats():
    with pytest.raises(NotApplicableError, match="0 of 200 training conditions"):
        fit(make_observations(*simulate_wave(repeats=1)), "pair")
