"""The table of each metric: its ties, its cells, and methods to which a metric does not apply."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
import xarray as xr
from factories import make_observations, make_predictions, simulate_wave
from scipy import stats

from secondguess.core.errors import UserError
from secondguess.metrics.aggregation import merge_scores, score_methods
from secondguess.metrics.standings import compare_on_metric
from secondguess.report.metric_tables import format_metric_table, write_metric_tables
from secondguess.report.overview import build_overview
from secondguess.report.rendering import start_rendering
from secondguess.report.results import DatasetResults, Results
from secondguess.report.tables import build_tables
from secondguess.study.loading import read_study

X, Y = simulate_wave(300)
OBSERVATIONS = make_observations(X, Y).assign_attrs(simulated=True)
MEAN = np.sin(2 * X)


def make_seed_predictions(bias, aleatoric, seed_count, epistemic=0.0025):
    rng = np.random.default_rng(int(1e4 * aleatoric))
    means = MEAN + bias + rng.normal(0, 0.05, (seed_count, len(X)))
    by_seed = [make_predictions(mean, aleatoric, epistemic) for mean in means]
    return xr.concat(by_seed, xr.Variable("seed", range(seed_count)))


def make_results(seed_count, methods=None):
    quantiles = make_seed_predictions(0, 0.1, seed_count)[["mean"]]
    bounds = {"quantile_0.05": quantiles["mean"] - 0.5, "quantile_0.95": quantiles["mean"] + 0.5}
    total = make_seed_predictions(0, 0, seed_count, epistemic=0.09)
    predictions = {
        "exact": make_seed_predictions(0, 0.09, seed_count),
        "similar": make_seed_predictions(0, 0.091, seed_count),
        "biased": make_seed_predictions(0.3, 0.092, seed_count),
        "wide": make_seed_predictions(0, 0.5, seed_count),
        "total": total.assign_attrs(separates_variances=0),
        "quantiles": quantiles.assign(bounds),
        "broken": xr.Dataset(attrs={"failed": "ValueError: no reason"}),
    }
    methods = methods or list(predictions)
    scores = score_methods({m: predictions[m] for m in methods}, OBSERVATIONS, range(seed_count))
    metrics = merge_scores({("rig", "cv", method): scores[method] for method in methods})
    fits = [{"dataset": "rig", "split": "cv", "method": method, "record": {}} for method in methods]
    metrics = metrics.assign_coords(simulated=("dataset", [True])).assign_attrs(fits=fits)
    return Results("Title", metrics, [DatasetResults("rig", OBSERVATIONS, methods, {"cv": ""}, {})])


@pytest.fixture(scope="module")
def results():
    return make_results(3)


def test_p_values_and_standard_errors_match_scipy_for_one_seed():
    metrics = make_results(1, ["exact", "similar", "wide"]).cases[0].metrics
    crps, coverage = [], []
    for aleatoric in (0.09, 0.091, 0.5):
        mean = make_seed_predictions(0, aleatoric, 1)["mean"].values[0]
        sd = np.sqrt(aleatoric + 0.0025)
        crps.append(scoringrules.crps_normal(Y, mean, sd).mean(axis=1))
        covered = (np.abs(Y - mean) < stats.norm.ppf(0.95) * sd).mean(axis=1)
        coverage.append(np.sign(covered.mean() - 0.9) * (covered - 0.9))
    for name, terms in {"crps": crps, "coverage_90": coverage}.items():
        actual = metrics.sel(metric=name)
        expected = [stats.ttest_rel(terms[0], other).pvalue for other in terms[1:]]
        np.testing.assert_allclose(actual["p_value"].sel(rival="exact")[1:], expected)
        np.testing.assert_allclose(actual["standard_error"], stats.sem(terms, axis=1), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "leaders", "not_applicable"),
    [
        ("pair_nll", {"exact", "similar"}, {"total", "quantiles"}),
        ("nll", {"exact", "similar", "total"}, {"quantiles"}),
        ("r2", {"exact", "similar", "wide", "total", "quantiles"}, set()),
        ("coverage_90", {"exact", "similar", "total", "quantiles"}, set()),
    ],
)
def test_standings_follow_the_metric(results, name, leaders, not_applicable):
    standings = compare_on_metric(results.cases[0].metrics, name)["standing"]
    assert set(standings.index[standings.isin(["best", "tied for best"])]) == leaders
    assert set(standings.index[standings == "not applicable"]) == not_applicable
    assert standings[["biased", "broken"]].tolist() == ["behind", "failed"]


def test_ties_without_terms_follow_a_t_test_of_log_ratios_over_seeds(results):
    ratios = np.array([[0.9, 1.0, 1.2], [1.0, 1.3, 1.1], [0.55, 0.6, 0.5], [1.8, 2.0, 2.5]])
    metrics = results.cases[0].metrics.isel(method_name=range(4))
    metrics = metrics.assign(aleatoric_ratio=(("method_name", "seed"), ratios))
    logs = np.log(ratios) * [[1], [1], [-1], [1]]
    is_separated = [stats.ttest_rel(logs[0], row).pvalue < 0.05 for row in logs[1:]]
    expected = ["best", *np.where(is_separated, "behind", "tied for best")]
    assert len(set(expected)) == 3
    assert compare_on_metric(metrics, "aleatoric_ratio")["standing"].tolist() == expected


def test_ties_of_a_pooled_ratio_use_the_seeds_in_which_it_is_resolved(results):
    ratios = [[1, 1.1, np.nan], [1.3, 0.9, 1.2], [50, 54, 52], [np.nan, 1.2, 1.2]]
    metrics = results.cases[0].metrics.isel(method_name=range(4))
    metrics = metrics.assign(
        epistemic_ratio=(("method_name", "seed"), ratios),
        true_error=xr.ones_like(metrics["true_error"]),
        mean_epistemic=("method_name", np.nanmean(ratios, axis=1)),
    )
    standings = compare_on_metric(metrics, "epistemic_ratio")["standing"]
    assert standings.tolist() == ["best", "tied for best", "behind", "behind"]


@pytest.mark.parametrize(
    ("means", "sds", "expected"),
    [
        ([1.2345, 1.5], [0.0567, 0.2], [r"\mathbf{1.234}{}_{\pm0.057}", r"1.500{}_{\pm0.200}"]),
        ([2.5e-7, 3e-7], [1e-8, 2e-8], [r"\mathbf{2.50}{}_{\pm0.10}", r"\textsuperscript{7}"]),
        ([0.5, 0.6, 3e9], [0.1, 0.1, 1e9], [r"\mathbf{0.50}", r"3.0\mathrm{e}9"]),
        ([0.0, np.inf], [0.0, np.nan], [r"\mathbf{0.00}{}_{\pm0.00}", r"$\infty$"]),
    ],
)
def test_cells_have_digits_that_suit_the_case(results, means, sds, expected):
    standings = ["best", "behind", "behind"][: len(means)]
    table = pd.DataFrame(
        {"mean": means, "sd": sds, "standing": standings}, results.methods[: len(means)]
    )
    latex = format_metric_table("rmse", [table], results)
    assert all(text in latex for text in expected), latex


def test_tables_explain_cells_without_a_value(results, tmp_path):
    write_metric_tables(["nll", "true_error"], results, tmp_path)
    latex = (tmp_path / "metric_nll.tex").read_text()
    for text in ("quantiles & n/a", "broken & failed", "“n/a”: ", "“failed”: ", "rig (simulated)"):
        assert text in latex
    assert "“undef.”: " in (tmp_path / "metric_true_error.tex").read_text()
    table = pd.read_csv(tmp_path / "metric_nll.csv", index_col="method")
    expected = results.metrics["nll"].sel(method_name="exact").values
    assert table.loc["exact", ["mean", "sd"]].tolist() == pytest.approx(
        [expected.mean(), expected.std(ddof=1)]
    )


@pytest.mark.parametrize(
    ("name", "message"), [("energy_score", "it is in tables/joint.csv"), ("NLL", "mean 'nll'")]
)
def test_study_rejects_a_metric_without_a_table(write_file, name, message):
    with pytest.raises(UserError, match=message):
        read_study(write_file(f"datasets: [toy]\nmethods: [gp]\nmetrics: [{name}]", "study.yaml"))


def test_ranking_omits_methods_without_a_split(results):
    tables = build_tables(results)
    ranks = tables["leaderboard"].values.set_index("method")["rank"]
    assert ranks.index.tolist()[-1] == "broken"
    assert set(results.methods) - set(ranks.index) == {"total", "quantiles"}
    cases = tables["cases"].cells.set_index("method")
    assert cases.loc["quantiles", "verdict"] == "not applicable: predicts only quantiles"
    assert cases.loc["total", "gap"] == "not applicable"
    assert "does not apply to total and quantiles" in " ".join(build_overview(results, tables))


@pytest.mark.parametrize(
    ("methods", "expected"),
    [(["total", "quantiles"], "total ranks first"), (["quantiles"], "no overall ranking")],
)
def test_report_of_methods_without_a_split(methods, expected):
    results = make_results(1, methods)
    assert expected in " ".join(build_overview(results, build_tables(results)))


def test_workers_draw_the_same_figures_of_methods_without_a_split(results, tmp_path):
    figures = dict.fromkeys(["overview", "differences", "mean_error"])
    with start_rendering(figures, results, tmp_path / "parallel", worker_count=2) as pending:
        actual = list(pending)
    assert [figure.file_name.partition(".")[0] for figure in actual] == list(figures)
    with start_rendering({"differences": None}, results, tmp_path / "serial") as expected:
        assert actual[1:2] == list(expected)
