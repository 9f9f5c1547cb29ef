"""The simulated sources' formulas, against published values and closed-form solutions."""

import numpy as np
import pytest
from scipy.special import ellipk

from secondguess.datasets.sources import borehole, branin, franke, ishigami, pendulum, robot_arm


@pytest.mark.parametrize(
    ("source", "point", "expected"),
    [
        (branin, [np.pi, 2.275], 0.397887),  # a global minimum
        (franke, [0, 0], 0.766421),
        (ishigami, [np.pi / 2, np.pi / 2, 1], 8.1),
        (robot_arm, [0.3, 0.4, 0, 0, 1, np.pi / 2, 2, 3], 0.5),  # two segments at a right angle
        (borehole, [np.mean(bounds) for bounds in borehole.RANGES.values()], 70.873),
    ],
)
def test_source_true_mean_matches_known_value(source, point, expected, monkeypatch):
    def sample_fixed_point(ranges, condition_count, rng):
        return dict(zip(ranges, np.array(point, float)[:, None], strict=True))

    monkeypatch.setattr(source, "sample_uniform_inputs", sample_fixed_point)
    true_mean = source.load([], source.Settings())["true_mean"].item()
    assert true_mean == pytest.approx(expected, rel=1e-4)


def test_undamped_pendulum_period_matches_the_elliptic_integral():
    initial_angle = np.array([0.5, 1.5])
    half_period = 2 * ellipk(np.sin(initial_angle / 2) ** 2)
    final_angle = pendulum.compute_final_angle(half_period, np.zeros(2), initial_angle, np.zeros(2))
    np.testing.assert_allclose(final_angle, -initial_angle, atol=1e-5)


@pytest.mark.parametrize("state", ["partial", "none"])
def test_pendulum_hidden_state_is_aleatoric_only_if_repeats_restart(state):
    fixed, restarted = (
        pendulum.load([], pendulum.Settings(conditions=3000, state=state, restarted=is_restarted))
        for is_restarted in (False, True)
    )
    hidden_variance = fixed["least_error"].mean().item()
    squared_difference = (fixed["true_mean"] - restarted["true_mean"]) ** 2
    assert squared_difference.mean() == pytest.approx(hidden_variance, rel=0.1)
    repeat_variances = [
        observations["y"].values.reshape(-1, 2).var(axis=1, ddof=1).mean()
        for observations in (fixed, restarted)
    ]
    assert repeat_variances == pytest.approx([0.05**2, 0.05**2 + hidden_variance], rel=0.1)
    assert not restarted["least_error"].any()
