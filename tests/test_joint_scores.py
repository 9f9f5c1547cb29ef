"""The scores of all targets together, against SciPy and scoringrules, and in a study's report."""

from itertools import permutations
from unittest.mock import Mock

import numpy as np
import pytest
import scoringrules
import xarray as xr
from factories import make_observations
from scipy import stats

from secondguess import score
from secondguess.core.errors import UserError
from secondguess.core.joint import MATRIX_DIMS, get_diagonal, list_covariance_columns
from secondguess.core.schema import Column, Schema
from secondguess.core.variables import describe_predictions
from secondguess.metrics.joint import JOINT_METRICS, score_joint_methods
from secondguess.metrics.multivariate import compute_energy_score
from secondguess.report.joint import build_joint_table
from secondguess.report.results import DatasetResults

TARGETS = ["y0", "y1", "y2"]
ALEATORIC, EPISTEMIC = stats.wishart(4, np.eye(3) / 4).rvs(2, random_state=0)
COVARIANCES = ["aleatoric_covariance", "epistemic_covariance"]


def simulate_repeats(condition_count, repeat_count):
    """Return (condition, repeat, target) values with the mean 0, and their observations."""
    rng = np.random.default_rng(0)
    y = rng.multivariate_normal([0] * 3, EPISTEMIC, (condition_count, 1))
    y = y + rng.multivariate_normal([0] * 3, ALEATORIC, (condition_count, repeat_count))
    return y, make_observations(np.arange(condition_count), *np.moveaxis(y, -1, 0))


def make_true_predictions(condition_count):
    variables = {
        "mean": ("target", np.zeros(3)),
        "aleatoric": ("target", get_diagonal(ALEATORIC)),
        "epistemic": ("target", get_diagonal(EPISTEMIC)),
        "aleatoric_covariance": (MATRIX_DIMS, ALEATORIC),
        "epistemic_covariance": (MATRIX_DIMS, EPISTEMIC),
    }
    predictions = xr.Dataset(variables, dict.fromkeys(MATRIX_DIMS, TARGETS))
    return predictions.expand_dims(condition=np.arange(condition_count))


Y, OBSERVATIONS = simulate_repeats(12, 3)
PREDICTIONS = make_true_predictions(12)
SCORES = score(PREDICTIONS, OBSERVATIONS)[list(JOINT_METRICS)]


def test_joint_pair_nll_equals_scipy_on_complete_pairs():
    y = Y.copy()
    y[:4, 0, 1] = y[0, 1, 2] = np.nan  # the first condition keeps one complete measurement
    total = ALEATORIC + EPISTEMIC
    normal = stats.multivariate_normal(cov=np.block([[total, EPISTEMIC], [EPISTEMIC, total]]))
    complete = [repeats[~np.isnan(repeats).any(axis=1)] for repeats in y[1:]]
    expected = [
        np.mean([-normal.logpdf(np.ravel(p)) / 2 for p in permutations(c, 2)]) for c in complete
    ]
    actual = score(PREDICTIONS, make_observations(np.arange(12), *np.moveaxis(y, -1, 0)))
    assert actual["joint_pair_nll"].item() == pytest.approx(np.mean(expected))


def test_predictions_without_covariances_score_as_their_targets_do():
    scores = score(PREDICTIONS.drop_dims("other_target"), OBSERVATIONS)
    for actual in (scores["joint_pair_nll"], SCORES["diagonal_pair_nll"]):
        assert actual.item() == pytest.approx(scores["pair_nll"].sum().item())


def test_energy_score_equals_scoringrules():
    sd, y = Y.reshape(-1, 3).std(axis=0), Y.reshape(-1, 3)
    members = stats.qmc.MultivariateNormalQMC([0] * 3, ALEATORIC + EPISTEMIC, rng=0).random(256)
    expected = [scoringrules.es_ensemble(row / sd, members / sd) for row in y]
    assert SCORES["energy_score"].item() == pytest.approx(np.mean(expected), rel=0.005)


@pytest.mark.parametrize("sd", [1e-9, 0.1, 1, 1e6])
def test_energy_score_of_collinear_targets_equals_the_crps(sd):
    y, direction = np.array([0, 0.3, -2, 50]), np.array([0.6, 0.8])
    covariance = sd**2 * np.outer(direction, direction)[None]
    actual = compute_energy_score(np.outer(y, direction), covariance, np.zeros(4, int))
    np.testing.assert_allclose(actual, scoringrules.crps_normal(y, 0.0, sd), rtol=1e-4)


def test_scores_follow_labels_units_and_further_dimensions():
    scales = xr.DataArray([1e-8, 1, 1e5], {"target": TARGETS})
    scaled = PREDICTIONS.assign(PREDICTIONS[["aleatoric", "epistemic"]] * scales**2)
    scaled = scaled.assign(PREDICTIONS[COVARIANCES] * scales * scales.rename(target="other_target"))
    scaled = scaled.isel(target=[2, 0, 1], other_target=[1, 2, 0], condition=slice(None, None, -1))
    scaled = scaled.expand_dims(seed=[0, 1]).transpose().chunk(seed=1, target=1)
    actual = score(scaled, OBSERVATIONS.assign(y=OBSERVATIONS["y"] * scales)).sel(seed=1, drop=True)
    assert actual["energy_score"].chunks is not None
    assert float(actual["energy_score"]) == pytest.approx(SCORES["energy_score"].item())
    assert float(actual["joint_pair_nll"]) == pytest.approx(
        SCORES["joint_pair_nll"].item() + np.log(1e-3)
    )


def test_total_variance_has_only_an_energy_score():
    sd = np.broadcast_to(get_diagonal(ALEATORIC + EPISTEMIC) ** 0.5, (12, 3))
    actual = score((0 * sd, sd), OBSERVATIONS)
    expected = score(PREDICTIONS.drop_dims("other_target"), OBSERVATIONS)
    assert actual["energy_score"].item() == pytest.approx(expected["energy_score"].item())
    assert np.isnan(actual["joint_pair_nll"])


def test_invalid_covariances_are_rejected():
    indefinite = PREDICTIONS["aleatoric_covariance"] + 5 * (1 - np.eye(3))
    with pytest.raises(UserError, match="not symmetric positive semi-definite"):
        score(PREDICTIONS.assign(aleatoric_covariance=indefinite), OBSERVATIONS)
    with pytest.raises(UserError, match="needs the dimension `other_target`"):
        score(PREDICTIONS.isel(other_target=[0, 1]), OBSERVATIONS)
    columns = {name: PREDICTIONS[name].values for name in PREDICTIONS}
    with pytest.raises(UserError, match="needs a 3 × 3 matrix"):
        score(columns | {"epistemic_covariance": np.ones((12, 3))}, OBSERVATIONS)
    with pytest.raises(UserError, match="two pairs of targets"):
        list_covariance_columns(["a", "a_b", "b_c", "c"], "aleatoric")


def test_covariance_of_different_units_names_both():
    targets = [Column(name=name, unit=unit) for name, unit in zip(TARGETS, "NNm", strict=True)]
    described = describe_predictions(
        PREDICTIONS, Schema(inputs=[Column(name="x")], targets=targets)
    )
    assert described["epistemic_covariance"].attrs["units"] == (
        "unit of target * unit of other_target (y0: N; y1: N; y2: m)"
    )


def test_methods_are_compared_and_correlations_estimated():
    _, observations = simulate_repeats(3000, 2)
    joint = make_true_predictions(3000).expand_dims(seed=[0, 1])
    joint["fold"] = ("seed", "condition"), -(np.arange(3000) % 3 == [[0], [1]]).astype(int)
    predictions = {
        "joint": joint,
        "separate": joint.drop_dims("other_target"),
        "diverged": joint.assign(mean=joint["mean"].where(joint["seed"] == 0)),
        "skipped": xr.Dataset(),
    }
    scores = score_joint_methods(predictions, observations, [0, 1])
    own = scores.sel(method_name="joint", rival="separate")
    expected = score(joint, observations)
    for name in ("joint_pair_nll", "energy_score"):
        np.testing.assert_allclose(own[name], expected[name])
        difference = (own[name] - scores[name].sel(method_name="separate")).mean().item()
        assert own["joint_difference"].sel(joint_metric=name).item() == pytest.approx(difference)
        assert own["joint_difference_high"].sel(joint_metric=name) < 0
    for name, covariance in (("aleatoric", ALEATORIC), ("epistemic", EPISTEMIC)):
        correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
        np.testing.assert_allclose(own[f"{name}_correlation"], correlation)
        np.testing.assert_allclose(own[f"observed_{name}_correlation"], correlation, atol=0.1)
    diverged = scores.sel(method_name="diverged")
    assert diverged["energy_score"].isnull().values.tolist() == [False, True]
    assert diverged[["joint_difference", "aleatoric_correlation"]].isnull().to_dataarray().all()


def test_rival_has_a_pair_nll_even_if_a_total_variance_has_a_lower_energy_score():
    _, observations = simulate_repeats(50, 2)
    joint = make_true_predictions(50).expand_dims(seed=[0])
    separate = joint.drop_dims("other_target")
    predictions = {
        "joint": joint,
        "total": separate.assign_attrs(separates_variances=0),
        "biased": separate.assign(mean=separate["mean"] + 2),
    }
    scores = score_joint_methods(predictions, observations, [0])
    metrics = scores.expand_dims(dataset=["rig"], split=["cv"])
    dataset = DatasetResults("rig", observations, list(predictions), {"cv": ""}, {})
    results = Mock(metrics=metrics, displayed_datasets=[dataset])
    results.get_fit_record = lambda dataset, split, method: {"method": method}
    assert build_joint_table(results)["rival"].tolist() == ["biased", "", ""]
