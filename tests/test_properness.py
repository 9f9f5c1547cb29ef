"""`check_proper`, on scoring rules whose properness is known."""

import numpy as np
import pytest
from scipy import stats

from secondguess import check_proper
from secondguess.core.errors import UserError
from secondguess.metrics import families
from secondguess.metrics.properness import PARAMETRIC_SCORES, SIMPLEX_SCORES

TRUTH = np.array([0.2, 0.3, 0.5])
BRIER = SIMPLEX_SCORES["Brier"]


@pytest.mark.parametrize("class_count", [2, 3, 6])
@pytest.mark.parametrize("name", ["log", "Brier", "spherical"])
def test_check_proper_accepts_proper_simplex_scores(name, class_count):
    result = check_proper(SIMPLEX_SCORES[name], families.simplex(class_count))
    assert result
    assert result.curvature > 0


@pytest.mark.parametrize("name", PARAMETRIC_SCORES)
def test_check_proper_accepts_ranking_scores(name):
    assert check_proper(*PARAMETRIC_SCORES[name])


@pytest.mark.parametrize("name", ["linear", "1/p", "sine of ratios"])
def test_check_proper_rejects_improper_score_with_valid_counter_example(name):
    score = SIMPLEX_SCORES[name]
    result = check_proper(score)
    assert result.failed == "stationarity"
    truthful_score, better_score = (
        result.truth @ score(report, np.arange(3)) for report in (result.truth, result.better)
    )
    assert truthful_score - better_score == pytest.approx(result.gain)
    assert result.gain > 0
    assert result.better.sum() == pytest.approx(1)


def test_check_proper_slope_and_curvature_match_closed_forms():
    gradient = -1 / TRUTH  # of Σ p/q, at q = p
    result = check_proper(SIMPLEX_SCORES["1/p"], truths=[TRUTH])
    assert result.slope == pytest.approx(np.linalg.norm(gradient - gradient.mean()))
    assert check_proper(BRIER, truths=[TRUTH]).curvature == pytest.approx(2)


def test_check_proper_rejects_maximum_by_curvature():
    assert check_proper(lambda q, y: -BRIER(q, y)).failed == "curvature"


def test_check_proper_rejects_local_minimum_by_search():
    result = check_proper(lambda q, y: BRIER(q, y) - 50 * max(q[0] - 0.6, 0) ** 2, truths=[TRUTH])
    assert result.failed == "search"
    assert result.better[0] > 0.6


def test_parametric_accepts_discrete_and_continuous_distributions():
    poissons = families.parametric(stats.poisson, mu=(0.5, 9))
    assert check_proper(lambda q, y: q[0] - y * np.log(q[0]), poissons)
    exponentials = families.parametric(stats.expon, scale=(0.5, 4))
    result = check_proper(lambda q, y: np.abs(y - q[0]), exponentials)
    assert result.better < result.truth  # toward the median


def test_check_proper_gives_zero_curvature_for_score_that_ignores_sd():
    result = check_proper(lambda q, y: (y - q[0]) ** 2, families.gaussians())
    assert result
    assert result.curvature == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("score", "truth", "message"),
    [
        (lambda q, y: q.sum(), TRUTH, "for each of 3 outcomes"),
        (BRIER, 2 * TRUTH, "not inside the family"),
    ],
)
def test_check_proper_rejects_invalid_arguments(score, truth, message):
    with pytest.raises(UserError, match=message):
        check_proper(score, truths=[truth])
