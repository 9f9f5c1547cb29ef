"""Where to measure next, and the forecast of what more measurements would do."""

from dataclasses import replace

import numpy as np
import pytest
from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit, load, suggest
from secondguess.core.errors import UserError
from secondguess.core.preprocessing import build_problem
from secondguess.gp.forecast import forecast_error_reduction
from secondguess.model.acquisition import CandidatePosterior, select_greedily

GRID = np.linspace(-2, 2, 201).round(2)


def test_greedy_gains_sum_to_the_reduction_by_the_whole_batch():
    rng = np.random.default_rng(0)
    factor, aleatoric = rng.normal(size=(12, 12)), rng.random(12)
    prior = factor @ factor.T
    posterior = CandidatePosterior(prior.copy(), aleatoric, np.full(12, 1 / prior.trace()))
    indices, gains = select_greedily([posterior], [np.ones(12, bool)] * 4)
    measurement_covariance = prior[np.ix_(indices, indices)] + np.diag(aleatoric[indices])
    reduction = prior[:, indices] @ np.linalg.solve(measurement_covariance, prior[indices])
    assert len(set(indices)) == 4
    assert sum(gains) == pytest.approx(reduction.trace() / prior.trace())


@pytest.mark.parametrize("method", ["crossfit", "gp", "ensemble"])
def test_suggest_spreads_batch_over_unexplored_region(method):
    x, y = simulate_wave(120, noise=0.05)
    selected = suggest(fit(make_observations(x[x < 0], y[x < 0]), method), make_inputs(GRID), 6)
    assert (selected["suggestion"] == "new condition").all()
    assert (selected["x0"] > 0).sum() >= 4
    assert np.ptp(selected["x0"][selected["x0"] > 0]) > 1
    assert selected["x0"].tolist() == GRID[selected.index].tolist()


def test_suggest_recognises_training_conditions_without_their_inputs(tmp_path):
    x = GRID[::10]
    y = np.sin(2 * x)[:, None] + np.random.default_rng(0).normal(0, 0.3, (21, 3))
    fit(make_observations(x, y), "ensemble", epochs=50).save(tmp_path / "model")
    assert np.float64(x[1]).tobytes() not in (tmp_path / "model/weights.safetensors").read_bytes()
    selected = suggest(load(tmp_path / "model"), make_inputs(np.append(x.repeat(3), 0.05)), 30)
    assert len(selected) == 22
    assert ((selected["suggestion"] == "repeat") == selected["x0"].isin(x)).all()
    assert selected["reason"].str.startswith("measured 3 times").sum() == 21


def test_suggest_reserves_half_the_batch_for_missing_repeats():
    x, y = simulate_wave(40, 1)
    selected = suggest(fit(make_observations(x, y), "gp"), make_inputs(np.append(x, 3 * GRID)), 6)
    assert selected["suggestion"].tolist() == ["repeat"] * 3 + ["new condition"] * 3
    assert "separate aleatoric from epistemic variance" in selected["reason"].iloc[0]


def test_suggest_handles_many_candidates_and_constant_target_and_rejects_bad_arguments():
    x, y = simulate_wave(30)
    model = fit(make_observations(x, y, 0 * y), "gp")
    selected = suggest(model, np.linspace(-2, 4, 20_000), 5)
    assert np.isfinite(selected["gain"]).all()
    assert selected["x0"].iloc[0] > 2
    with pytest.raises(UserError, match="from 1 to 1,000"):
        suggest(model, GRID, 0)
    with pytest.raises(UserError, match="fit it again"):
        suggest(replace(model, condition_counts=None), GRID)


def simulate_surface(seed, condition_count, repeat_count, noise_sd, hidden_sd):
    """Return observations and their true means, which include an effect of a hidden input."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (condition_count, 2))
    mean = np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1]) + rng.normal(0, hidden_sd, condition_count)
    noise = rng.normal(0, noise_sd, (condition_count, repeat_count))
    return make_observations(x, mean[:, None] + noise), mean


@pytest.mark.parametrize(
    ("condition_count", "noise_sd", "hidden_sd"), [(40, 0.01, 0), (100, 0.5, 0), (150, 0.1, 0.5)]
)
def test_forecast_approximates_the_effect_of_doubling_the_measurements(
    condition_count, noise_sd, hidden_sd
):
    test, true_mean = simulate_surface(99, 2000, 1, noise_sd, hidden_sd)

    def simulate_training_sets(*sizes):
        return [simulate_surface(seed, *sizes, noise_sd, hidden_sd)[0] for seed in range(8)]

    def compute_squared_error(*sizes):
        models = [fit(training, "gp") for training in simulate_training_sets(*sizes)]
        return np.mean(
            [(model.predict(test)["mean"].squeeze() - true_mean) ** 2 for model in models]
        )

    initial_error = compute_squared_error(condition_count, 2)
    actual_reductions = [
        1 - compute_squared_error(condition_count, 4) / initial_error,
        1 - compute_squared_error(2 * condition_count, 2) / initial_error,
    ]
    problems = [
        build_problem(training, "y0", 0)[0]
        for training in simulate_training_sets(condition_count, 2)
    ]
    *reductions, irreducible_fraction = np.mean(
        [forecast_error_reduction(problem) for problem in problems], axis=0
    )
    np.testing.assert_allclose(reductions, actual_reductions, atol=0.25)
    assert (irreducible_fraction > 0.5) == bool(hidden_sd)
