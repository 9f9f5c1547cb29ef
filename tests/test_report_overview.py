"""The figures, tables and text that summarise many data sets, for simulated metrics."""

import html
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE
from simulated_results import FORECAST, make_study_results

from secondguess.core.repeats import Repeats
from secondguess.metrics.dependence import list_independence_violations
from secondguess.report.case_groups import group_cases
from secondguess.report.figures import critical_difference, overview
from secondguess.report.overview import describe_case_groups
from secondguess.report.page import render_page
from secondguess.report.plotting import assign_method_styles
from secondguess.report.rendering import start_rendering
from secondguess.report.tables import build_tables

METHODS = ["crossfit", "gp", "pair"]
STYLES = assign_method_styles(METHODS)


def make_results(scores):
    return make_study_results(scores, [f"rig{index}" for index in range(len(scores))], METHODS)


def list_markers(ax, marker):
    return [line for line in ax.lines if line.get_marker() == marker]


def list_positions(ax, marker):
    return [line.get_xdata()[0] for line in list_markers(ax, marker)]


@pytest.fixture(scope="module")
def small_results():
    """Two data sets: with a tie and an off-scale gap, and with a skipped run and no region."""
    results = make_results([[[0, 0.02, 500], [1, 0, 2]], [[0, 1, np.nan], [0, 0, 0]]])
    first, second = results.datasets
    second = replace(second, split_descriptions={"5-fold": "5-fold cross-validation"})
    pair_runs = {"dataset": "rig0", "split": "5-fold", "method_name": "pair"}
    results.metrics["mean_epistemic"].loc[pair_runs] = 0
    results.metrics["coverage_90"].loc[pair_runs] = 0.1
    results.metrics["mean_error_se"].loc[pair_runs | {"method_name": "gp"}] = 99
    return replace(results, datasets=[replace(first, forecast=FORECAST), second])


def test_overview_marks_ties_and_off_scale_unresolved_and_skipped_values(small_results):
    (captioned,) = overview.draw_figures(small_results)
    gap_ax, ratio_ax, coverage_ax, region_ax, *_ = captioned.figure.axes
    gp, pair = STYLES["gp"], STYLES["pair"]
    face_colours = [line.get_markerfacecolor() for line in list_markers(gap_ax, gp.marker)]
    assert face_colours == [gp.colour, "white"]
    assert list_positions(gap_ax, pair.marker) == [1]
    assert len(list_markers(gap_ax, CARETRIGHTBASE)) == 1
    for ax in (ratio_ax, coverage_ax):
        assert list_positions(ax, pair.marker) == [0]
        assert len(list_markers(ax, CARETLEFTBASE)) == 1
    assert list_positions(ratio_ax, gp.marker)[0] == overview.UNRESOLVED_POSITION
    assert [line.get_color() for line in list_markers(gap_ax, "x")] == [pair.colour]
    assert [text.get_text() for text in region_ax.texts] == ["not run"]


def test_overview_gives_each_split_of_one_group_a_row(small_results):
    datasets = [replace(dataset, region_splits=[]) for dataset in small_results.datasets]
    (captioned,) = overview.draw_figures(replace(small_results, datasets=datasets))
    labels = [label.get_text() for label in captioned.figure.axes[0].get_yticklabels()]
    assert labels == ["rig0 (simulated), 5-fold", "rig0 (simulated), edge", "rig1 (simulated)"]


def test_page_opens_with_overview_and_moves_dataset_summary(small_results, tmp_path):
    names = dict.fromkeys(["critical_difference", "overview"])
    with start_rendering(names, small_results, tmp_path / "figures") as pending:
        figures = list(pending)
    tables = build_tables(small_results)
    page = html.unescape(render_page(small_results, tables, figures))
    texts = [
        'alt="Every method on every data set"',
        "2 data sets, too few to test: 3 methods need 7",
        "It loses to gp in “rig0 (simulated), edge” by 1 nats.",
        'id="leaderboard"',
        "pair failed or was skipped on 1 data set",
        "Holm-adjusted p",
        'id="dataset-1"',
        "Noise or model?",
    ]
    assert [page.count(text) for text in texts] == [1] * len(texts)
    assert sorted(texts, key=page.index) == texts
    ranks = tables["critical_difference"].values
    assert ranks[["mean_rank", "unfinished"]].to_numpy().tolist() == [[1, 0], [2, 0], [3, 1]]
    assert "The default method" not in render_page(small_results, tables, [])


def test_comparison_counts_each_dataset_once_and_omits_unscored_cases():
    scores = [[[0, 1, 2], [4, 1, 4]], [[0, 1, 2], [np.nan] * 3], [[np.nan] * 3] * 2]
    results = make_results(scores)
    datasets = [replace(dataset, region_splits=[]) for dataset in results.datasets]
    (group,) = group_cases(replace(results, datasets=datasets))
    assert group.title == "Random splits"
    assert group.comparison.scores[METHODS].to_numpy().tolist() == [[2, 1, 3], [0, 1, 2]]


def test_critical_difference_names_omitted_method_and_needs_two_datasets(small_results):
    first, second = small_results.datasets
    results = replace(small_results, datasets=[first, replace(second, methods=METHODS[:2])])
    (captioned,) = critical_difference.draw_figures(results)
    assert captioned.caption.endswith("not scored on all data sets: pair.")
    assert not list(critical_difference.draw_figures(replace(results, dataset_filter=["rig0"])))


def test_case_group_text_counts_losses_and_names_only_largest():
    scores = [[[gap, 0, 9]] for gap in (-1, 0.01, 1, 2, 3, 4, 5, np.nan)]
    ranks, leads, losses, failures = describe_case_groups(make_results(scores))["Cross-validation"]
    assert ranks.startswith("gp has the best mean rank, 1.12 (8 data sets, Friedman p = ")
    assert leads.endswith("tied for best in 2 of 8 cases, and has the lowest score in 1.")
    assert losses.startswith("It loses in 5, most of all to gp in “rig6 (simulated), 5-fold” by 5")
    assert "rig2" not in losses
    assert failures == "It failed or was skipped in “rig7 (simulated), 5-fold”."


@pytest.mark.parametrize("repeat_index", [1, 2])
@pytest.mark.parametrize(("offset", "violation_count"), [(0.1, 0), (0.3, 1)])
def test_significant_offset_is_reported_only_if_large(repeat_index, offset, violation_count):
    y = np.random.default_rng(0).normal(size=(20_000, 3))  # 0.1 is at least 10 standard errors
    y[:, repeat_index] += offset
    repeats = Repeats(5 * y.ravel(), np.repeat(np.arange(len(y)), 3))
    assert len(list_independence_violations(repeats)) == violation_count
