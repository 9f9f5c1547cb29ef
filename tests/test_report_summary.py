"""The report's statements on the decomposition of the error, for simulated data and predictions."""

import html
import re

import numpy as np
import pytest
import xarray as xr
from factories import make_observations, make_predictions
from simulated_results import FORECAST

from secondguess.datasets.repeats.drift import annotate_drift
from secondguess.metrics.aggregation import merge_scores, score_methods
from secondguess.report.overview import build_overview
from secondguess.report.page import render_page
from secondguess.report.results import DatasetResults, Results
from secondguess.report.summary import build_summaries
from secondguess.report.tables import build_tables

DECOMPOSITION, METHOD, DESIGN = "Noise or model?", "Which method?", "Repeats or new conditions?"


def simulate_repeats(epistemic, condition_count=200, repeat_count=2):
    """Return repeats with unit noise, for which μ = 0 has the squared error `epistemic`."""
    rng = np.random.default_rng(0)
    true_mean = rng.normal(0, epistemic**0.5, (condition_count, 1))
    return true_mean + rng.normal(size=(condition_count, repeat_count))


def make_simulated_observations(y):
    return make_observations(np.arange(len(y)), y).assign_attrs(simulated=True)


def make_dataset_results(observations, methods=()):
    return DatasetResults("rig", observations, list(methods), {"cv": "CV"}, {}, forecast=FORECAST)


def make_results(observations, **predictions):
    """Return the results of one seed, given each method's `predictions` by name."""
    seeded = {method: values.expand_dims(seed=[0]) for method, values in predictions.items()}
    scores = score_methods(seeded, observations, [0])
    metrics = merge_scores({("rig", "cv", method): scores[method] for method in scores})
    metrics = metrics.assign_coords(simulated=("dataset", [True])).assign_attrs(versions={})
    metrics.attrs["fits"] = [
        {"dataset": "rig", "split": "cv", "method": method, "record": {"settings": {}}}
        for method in predictions
    ]
    return Results("Title", metrics, [make_dataset_results(observations, predictions)])


def make_zero_mean_results(y, epistemic):
    predictions = make_predictions(np.zeros(len(y)), 1, epistemic)
    return make_results(make_simulated_observations(y), zero=predictions)


def get_answers(results):
    return build_summaries(results)[0].answers["y0"]


def render_text(results):
    return html.unescape(render_page(results, build_tables(results), []))


def format_overview(results):
    return " ".join(build_overview(results, build_tables(results)))


def test_summary_and_page_quote_fraction_of_best_method_not_most_accurate():
    y = simulate_repeats(1)
    results = make_results(
        make_simulated_observations(y),
        calibrated=make_predictions(np.zeros(len(y)), 1, 1),
        accurate=make_predictions(0.2 * y.mean(axis=1), 0.05, 0.01),
    )
    text = " ".join(build_summaries(results)[0].format_text().split())
    percentage, interval = re.search(r"(\d+)% is epistemic .* could be from (.*?)\.", text).groups()
    expected = results.metrics["model_share"].sel(method_name="calibrated").item()
    assert int(percentage) == round(100 * expected)
    assert set(re.findall(r"; epistemic fraction (.*?)<", render_text(results))) == {
        f"{percentage}% ({interval}) with calibrated"
    }
    assert "Trust calibrated" in text
    assert "would remove about 78%" in text


def test_summary_estimates_aleatoric_variance_from_held_out_conditions():
    y = simulate_repeats(1) * np.repeat([1, 30], 100)[:, None]
    predictions = make_predictions(np.zeros(100), 1, 1)
    results = make_results(make_simulated_observations(y), zero=predictions)
    noise_sd = np.sqrt(y[:100].var(axis=1, ddof=1).mean())
    assert f"(measurement noise, ±{noise_sd:.2g})" in get_answers(results)[DECOMPOSITION]


def test_summary_gives_upper_bound_and_no_forecast_for_unresolved_epistemic_variance():
    y = simulate_repeats(0)
    # Removing this much of each mean's noise makes `mean_error` negative, but not significantly.
    shrinkage = 1 - np.sqrt(0.77 * y.var(axis=1, ddof=1).mean() / 2 / np.mean(y.mean(axis=1) ** 2))
    predictions = make_predictions(shrinkage * y.mean(axis=1), 1, 0.05)
    results = make_results(make_simulated_observations(y), zero=predictions)
    answers = get_answers(results)
    bound = re.search(r"too small to measure .* at most (\d+)%", answers[DECOMPOSITION])[1]
    assert 10 <= int(bound) <= 20
    assert f"epistemic fraction at most {bound}% with zero" in render_text(results)
    assert "%" not in answers[DESIGN]


def test_summary_explains_why_quantile_methods_are_not_ranked():
    y = simulate_repeats(0, condition_count=20)
    means = make_predictions(np.zeros(len(y)), 1, 0)[["mean"]]
    quantiles = means.assign({"quantile_0.05": means["mean"] - 2, "quantile_0.95": means["mean"]})
    answers = get_answers(make_results(make_simulated_observations(y), cqr=quantiles))
    assert "each predicts only quantiles" in answers[METHOD]


@pytest.mark.parametrize(("bias", "is_mentioned"), [(3, True), (0, False)])
def test_summary_mentions_an_unranked_method_with_better_intervals(bias, is_mentioned):
    y = simulate_repeats(0, condition_count=50)
    results = make_results(
        make_simulated_observations(y),
        split=make_predictions(np.full(len(y), float(bias)), 0.5, 0.5),
        total=make_predictions(np.zeros(len(y)), 0, 1).assign_attrs(separates_variances=0),
    )
    assert ("total has better 90% intervals" in get_answers(results)[METHOD]) == is_mentioned


def test_summary_is_undecided_with_few_conditions():
    results = make_zero_mean_results(simulate_repeats(0.1, condition_count=5), 0.1)
    assert get_answers(results)[DECOMPOSITION].startswith("Undecided")
    assert "%" not in get_answers(results)[DESIGN]
    assert "not clearly either in 1" in format_overview(results)


def test_summary_never_rounds_fraction_to_0_or_100_percent():
    answer = get_answers(make_zero_mean_results(simulate_repeats(1e4), 1e4))[DECOMPOSITION]
    assert re.match("Mostly the model: under 1% .* over 99% .* from 99% to 100%", answer)


def test_summary_reports_shared_offset_and_no_fraction_for_negative_mean_error():
    specimen_offsets = np.array([2.0, -1.0, 0.5])
    y = simulate_repeats(0, repeat_count=3) + specimen_offsets
    predictions = make_predictions(np.full(len(y), y.mean()), 3, 0.1)
    results = make_results(make_simulated_observations(y), constant=predictions)
    answers, overview = get_answers(results), format_overview(results)
    assert "the repeats share an offset" in answers[DECOMPOSITION]
    assert "%" not in answers[DECOMPOSITION] + answers[DESIGN]
    assert "Trust" not in answers[METHOD]
    assert "only a guide" not in answers[DECOMPOSITION] + overview
    assert not re.search(r"epistemic fraction (at most )?\d", render_text(results))
    assert "the repeats share an offset, so there is no decomposition" in overview


@pytest.mark.parametrize(
    ("effect", "violation"),
    [
        (np.array([0, 0.5, 0]), "the second measurement is offset"),
        (np.array([0, 0, 0.5]), "repeat 3 is offset"),
        (np.outer(np.sin(np.arange(400) / 8), [0.7, -0.7, 0]), "drift together"),
    ],
)
def test_summary_reports_dependent_repeats_in_answer(effect, violation):
    results = make_zero_mean_results(simulate_repeats(1, 400, 3) + effect, 1)
    answers = get_answers(results)
    assert answers[DECOMPOSITION].startswith("The repeats are not independent")
    assert violation in answers[DECOMPOSITION]
    assert "with care" in answers[METHOD]
    assert "repeats not independent; epistemic fraction" in render_text(results)
    assert "In rig (simulated) the repeats are not independent" in format_overview(results)


def test_summary_reports_batch_offset_only_in_answer():
    batch = np.random.default_rng(1).permuted(np.tile([0, 1], (200, 1)), axis=1)
    observations = make_simulated_observations(simulate_repeats(4) + batch)
    observations["batch"] = xr.Variable("measurement", batch.ravel(), {"names": ["Mon", "Tue"]})
    observations = annotate_drift(observations, None, "day")
    results = make_results(observations, zero=make_predictions(np.zeros(200), 1, 4))
    assert "Tue reads" in get_answers(results)[DECOMPOSITION]
    assert render_text(results).count("Tue reads") == 1


@pytest.mark.parametrize(("condition_count", "repeat_count"), [(10, 2), (40, 6)])
def test_dependence_notice_has_low_false_positive_rate(condition_count, repeat_count):
    noise = np.random.default_rng(0).exponential(size=(300, condition_count, repeat_count))
    sd = np.geomspace(1, 3, condition_count)[:, None]
    datasets = [make_dataset_results(make_simulated_observations(sd * y)) for y in noise]
    assert np.mean([bool(dataset.dependence_notices["y0"]) for dataset in datasets]) <= 0.025
