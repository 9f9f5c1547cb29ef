"""The autocorrelation time of a recording, and the sampling of independent instants."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import signal, stats

from secondguess.core.errors import UserError
from secondguess.datasets.signals.instants import (
    InstantsSettings,
    compute_autocorrelation,
    find_decorrelation_lag,
    sample_instants,
    sample_spaced_indices,
)
from secondguess.datasets.simulators._noise import sample_red_noise


def test_autocorrelation_matches_definition_despite_offset():
    samples = np.random.default_rng(0).normal(size=50).cumsum()
    centred = samples - samples.mean()
    expected = np.correlate(centred, centred, "full")[49:60] / (centred @ centred)
    np.testing.assert_allclose(compute_autocorrelation(samples + 1e6), expected, atol=1e-8)


@pytest.mark.parametrize("time_constant", [3, 20])
def test_decorrelation_lag_of_red_noise_matches_closed_form(time_constant):
    samples = sample_red_noise((400_000,), time_constant, np.random.default_rng(0))
    lag = find_decorrelation_lag(compute_autocorrelation(samples))
    assert lag == pytest.approx(time_constant * np.log(10), rel=0.1)


def test_decorrelation_lag_of_resonance_follows_envelope():
    decay, period = 50, 20
    pole = np.exp(-1 / decay + 2j * np.pi / period)
    ringing = signal.lfilter([1], [1, -pole], np.random.default_rng(0).normal(size=400_000)).real
    assert find_decorrelation_lag(compute_autocorrelation(ringing)) == pytest.approx(
        decay * np.log(10), rel=0.15
    )


@given(st.integers(3, 3000), st.integers(2, 600), st.integers(1, 200), st.integers(0, 99))
def test_spaced_indices_respect_min_spacing(length, count, min_spacing, seed):
    assume(length >= 2.5 * min_spacing)
    indices = np.sort(
        sample_spaced_indices(length, count, min_spacing, np.random.default_rng(seed))
    )
    assert 2 <= len(indices) <= count
    assert np.diff(indices).min() >= min_spacing
    assert 0 <= indices[0] < indices[-1] < length


def test_spaced_indices_are_uniform_over_ordered_pairs():
    rng = np.random.default_rng(0)
    pairs, counts = np.unique(
        [sample_spaced_indices(8, 2, 3, rng) for _ in range(3000)], axis=0, return_counts=True
    )
    assert len(pairs) == sum(abs(i - j) >= 3 for i in range(8) for j in range(8))
    assert stats.chisquare(counts).pvalue > 0.01


def test_sample_instants_are_uncorrelated_unless_consecutive():
    recordings = sample_red_noise((500, 1000), 5, np.random.default_rng(0))

    def estimate_covariance(**keys):
        settings = InstantsSettings(count=2, **keys)
        pairs = [
            sample_instants(samples[:, None], 1, settings, row_index)["repeats"]
            for row_index, samples in enumerate(recordings)
        ]
        return np.prod(pairs, axis=1).mean()

    assert estimate_covariance(gap=12) == pytest.approx(0, abs=0.12)
    assert estimate_covariance(consecutive=True) == pytest.approx(np.exp(-1 / 5), abs=0.12)


def test_sample_instants_takes_gap_from_slowest_channel():
    rng = np.random.default_rng(0)
    samples = np.column_stack(
        [sample_red_noise((20_000,), time_constant, rng) for time_constant in (1, 30)]
    )
    result = sample_instants(samples, 1000, InstantsSettings(), 0)
    times = result["time"].values[result["example_drawn"].values]
    assert np.diff(times).min() > result["correlation_time"].max() > 0.04
    assert result.sizes["repeat"] == len(times) < 500


def test_sample_instants_rejects_drift_unless_gap_is_set():
    drifting = np.linspace(0, 1, 1000)[:, None]
    with pytest.raises(UserError, match="too short for its autocorrelation time"):
        sample_instants(drifting, 100, InstantsSettings(), 0)
    assert sample_instants(drifting, 100, InstantsSettings(count=4, gap=1), 0).sizes["repeat"] == 4
