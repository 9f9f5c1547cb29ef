"""Propagation of moments through networks, against sampling and closed forms."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from secondguess.core.errors import UserError
from secondguess.nn.mlp import BatchedMLP, concatenate_weights, initialise_weights
from secondguess.propagation import correlated, references, tuples
from secondguess.propagation.activations import ACTIVATIONS, Activation, ActivationMoments
from secondguess.propagation.network import Layer, MeanNetwork
from secondguess.propagation.passive import Passive
from secondguess.propagation.tuples import MomentTuple

INPUT_MOMENTS = MomentTuple(
    *np.array([[0.3, -1], [0.5, 0.2], [0.1, -0.2], [0.3, 0.4], [-0.2, 0.1]])[..., None]
)


@pytest.fixture(params=ACTIVATIONS)
def activation(request):
    return request.param


def draw_weights(widths, member_count=1, seed=0):
    rng = np.random.default_rng(seed)
    weights = concatenate_weights([initialise_weights(widths, rng) for _ in range(member_count)])
    return {name: 2 * array for name, array in weights.items()}


def draw_inputs(feature_count, component_count=1, error_sd=1):
    """Return 20 rows of inputs, and a (feature, component) error factor."""
    rng = np.random.default_rng(2)
    x = rng.normal(0, 1, (feature_count, 20))
    return x, rng.normal(0, error_sd, (feature_count, component_count))


def evaluate_with_torch(weights, activation, x):
    network = BatchedMLP.from_weights(weights, activation, torch.device("cpu"))
    return network(torch.tensor(x, dtype=torch.float32))[:, 0].mean(dim=0).numpy()


def sample_moments(weights, activation, x, factor, sample_count=4000):
    """Return Monte Carlo estimates of the output's mean and variance at each row of `x`."""
    errors = factor @ np.random.default_rng(1).standard_normal((factor.shape[1], sample_count))
    outputs = np.array(
        [evaluate_with_torch(weights, activation, row[:, None] + errors) for row in x.T]
    )
    return outputs.mean(axis=1), outputs.var(axis=1)


def sample_signal_and_stored(moments, sample_count=400_000):
    """Return Gaussian draws of the signal, and of signal + error, with these `moments`."""
    z1, z2 = np.random.default_rng(0).standard_normal((2, len(moments.mean), sample_count))
    loading = moments.covariance / np.sqrt(moments.variance)
    signal = moments.mean + np.sqrt(moments.variance) * z1
    error = moments.bias + loading * z1 + np.sqrt(moments.error_variance - loading**2) * z2
    return signal, signal + error


def assert_moments_match_samples(moments, signal, stored):
    error = stored - signal
    covariance = (signal * error).mean(axis=-1) - signal.mean(axis=-1) * error.mean(axis=-1)
    sampled = [signal.mean(-1), signal.var(-1), error.mean(-1), error.var(-1), covariance]
    for actual, expected in zip(astuple(moments), sampled, strict=True):
        np.testing.assert_allclose(actual[..., 0], expected, rtol=0.02, atol=0.01)


def test_mean_network_matches_torch(activation):
    weights, (x, _) = draw_weights([3, 16, 16, 2], member_count=2), draw_inputs(3)
    actual = references.plain(MeanNetwork.from_weights(weights, activation), x).mean
    np.testing.assert_allclose(actual, evaluate_with_torch(weights, activation, x), atol=1e-5)


@pytest.mark.parametrize(("sd", "tolerance"), [(0.01, 2e-4), (0.5, 0.04), (3, 0.1)])
def test_activation_moments_match_numerical_integration(activation, sd, tolerance):
    mean, z = np.linspace(-4, 4, 17), np.linspace(-8, 8, 8001)
    probabilities = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    values = ACTIVATIONS[activation].evaluate(mean[:, None] + sd * z)
    moments = ACTIVATIONS[activation].compute_moments(mean, np.array(sd**2))
    np.testing.assert_allclose(moments.mean, values @ probabilities, atol=tolerance)
    # Stein's lemma gives the expected derivatives from the function's values alone.
    np.testing.assert_allclose(moments.slope, values @ (probabilities * z) / sd, atol=tolerance)
    scaled_curvature = values @ (probabilities * (z**2 - 1)) / sd
    np.testing.assert_allclose(moments.curvature * sd, scaled_curvature, atol=tolerance)


def test_moment_tuple_is_exact_under_shift_scale_and_affine_layer():
    layer = Layer(np.array([[1.0, -2], [0.5, 0.5], [0, 3]]), np.array([[1.0], [0], [-1]]))
    shifted = replace(INPUT_MOMENTS, mean=INPUT_MOMENTS.mean + 2)
    samples = (layer(-1.5 * (draws + 2)) for draws in sample_signal_and_stored(INPUT_MOMENTS))
    assert_moments_match_samples(shifted.apply_scale(-1.5).apply_layer(layer), *samples)


def test_moment_tuple_is_exact_for_a_quadratic_activation():
    square = Activation(
        np.square, lambda mean, _: ActivationMoments(mean**2, 2 * mean, 2 + 0 * mean)
    )
    samples = map(np.square, sample_signal_and_stored(INPUT_MOMENTS))
    assert_moments_match_samples(INPUT_MOMENTS.apply_activation(square), *samples)


@pytest.mark.parametrize("member_count", [1, 3])
@pytest.mark.parametrize("hidden_widths", [[32], [32, 32, 32]])
@pytest.mark.parametrize(("component_count", "error_sd"), [(1, 0.15), (3, 0.1), (9, 0.05)])
def test_correlated_propagation_matches_sampling(
    activation, hidden_widths, member_count, component_count, error_sd
):
    weights = draw_weights([9, *hidden_widths, 2], member_count)
    x, factor = draw_inputs(9, component_count, error_sd)
    moments = correlated.propagate(MeanNetwork.from_weights(weights, activation), x, factor)
    mean, variance = sample_moments(weights, activation, x, factor)
    assert np.abs(moments.mean - mean).mean() < 0.1 * np.sqrt(variance).mean()
    assert np.abs(moments.variance - variance).mean() < 0.1 * variance.mean()


def test_independence_underestimates_an_error_common_to_two_units():
    weights = {"weight.0": np.ones((1, 2, 1)), "bias.0": np.full((1, 2, 1), 9.0)}
    weights |= {"weight.1": np.ones((1, 1, 2)), "bias.1": np.zeros((1, 1, 1))}
    network = MeanNetwork.from_weights(weights, "relu")  # y = 2x + 18
    variances = [
        propagate(network, np.zeros((1, 1)), np.ones((1, 1))).variance.item()
        for propagate in (
            correlated.propagate_forward_mode,
            correlated.propagate_reverse_mode,
            correlated.independent,
            tuples.propagate,
        )
    ]
    assert variances == pytest.approx([4, 4, 2, 2], rel=1e-4)


def test_correlated_propagation_captures_curvature_at_a_maximum():
    weights = {"weight.0": np.array([[[1.0], [-1]]]), "bias.0": np.ones((1, 2, 1))}
    weights |= {"weight.1": np.ones((1, 1, 2)), "bias.1": np.zeros((1, 1, 1))}
    x, factor = np.zeros((1, 1)), np.full((1, 1), 0.2)
    actual = correlated.propagate(MeanNetwork.from_weights(weights, "tanh"), x, factor).variance
    _, expected = sample_moments(weights, "tanh", x, factor, 50_000)
    assert actual == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("component_count", [2, 6])
def test_correlated_propagation_accepts_a_factor_per_row(activation, component_count):
    network = MeanNetwork.from_weights(draw_weights([4, 8, 8, 2]), activation)
    x, factor = draw_inputs(4, component_count, 0.1)
    has_error = np.arange(20) % 2
    per_row = correlated.propagate(network, x, factor[..., None] * has_error)
    common = correlated.propagate(network, x, factor)
    np.testing.assert_allclose(per_row.variance, common.variance * has_error, atol=1e-12)
    np.testing.assert_allclose(per_row.mean[::2], references.plain(network, x).mean[::2], atol=1e-6)


def test_sampled_reference_is_unbiased_and_varies_between_rows():
    weights, (x, factor) = draw_weights([3, 16, 2]), draw_inputs(3, 3, 0.3)
    moments = references.sampled(
        MeanNetwork.from_weights(weights, "tanh"), x[:, [0] * 1001], factor
    )
    mean, variance = sample_moments(weights, "tanh", x[:, :1], factor, 50_000)
    assert moments.mean.mean() == pytest.approx(mean.item(), abs=0.06 * variance.item() ** 0.5)
    assert moments.variance.mean() == pytest.approx(variance.item(), rel=0.08)
    assert moments.mean.var() == pytest.approx(variance.item() / 32, rel=0.4)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(0, 100))
def test_passive_network_never_amplifies_and_scales_the_output(hidden_widths, seed):
    weights, (x, _) = draw_weights([3, *hidden_widths, 2], seed=seed), draw_inputs(3)
    weights["weight.1"][0, :, 0] = 0  # a unit with no outgoing power
    passive = Passive.of(MeanNetwork.from_weights(weights, "relu"))
    layers = [*passive.network.hidden_layers, passive.network.output_layer]
    outgoing_powers = [np.abs(layer.weight).sum(axis=1).max() for layer in layers]
    bias_power = sum(np.abs(layer.bias).sum() for layer in layers)
    assert max(*outgoing_powers, bias_power) <= 1 + 1e-12
    assert max(outgoing_powers[0], bias_power) == pytest.approx(1)  # the attenuation is minimal

    rails = np.maximum([x, -x], 0)  # non-negative powers
    for weight, bias in layers:
        direct, crossed = np.maximum([weight[0], -weight[0]], 0)
        plus, minus = direct @ rails + crossed @ rails[::-1] + np.maximum([bias[0], -bias[0]], 0)
        rails = np.array([np.maximum(plus - minus, 0), 0 * plus])
    expected = evaluate_with_torch(weights, "relu", x)
    np.testing.assert_allclose((plus - minus)[0] / passive.constant, expected, atol=1e-4)


def test_passive_propagated_noise_matches_sampling():
    passive = Passive.of(MeanNetwork.from_weights(draw_weights([3, 16, 16, 2]), "relu"))
    (x, _), rng = draw_inputs(3), np.random.default_rng(0)
    draws = np.array([passive.sample_output(x, 1e-3, rng) for _ in range(3000)])
    variance = passive.propagate_noise(x, 1e-3).variance
    np.testing.assert_allclose(variance, draws.var(axis=0), rtol=0.12)


@pytest.mark.parametrize(("activation", "member_count"), [("tanh", 1), ("relu", 2)])
def test_passive_requires_a_single_relu_network(activation, member_count):
    network = MeanNetwork.from_weights(draw_weights([3, 4, 2], member_count), activation)
    with pytest.raises(UserError, match="ReLU"):
        Passive.of(network)
