"""The report's tables and text, for synthetic predictions."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import make_observations, make_predictions
from PIL import Image

from secondguess.core.csv_output import write_csv
from secondguess.metrics.aggregation import merge_scores, score_methods
from secondguess.metrics.pooling import compute_pooled_epistemic_ratio
from secondguess.report.figures.repeats import describe_differences
from secondguess.report.formatting import format_mean_and_sd, format_significant
from secondguess.report.overview import build_overview
from secondguess.report.plotting import assign_method_styles
from secondguess.report.rendering import RenderedFigure, build_image_sources
from secondguess.report.results import DatasetResults, Results
from secondguess.report.tables import (
    build_case_table,
    build_leaderboard,
    build_tables,
    format_table,
)

RNG = np.random.default_rng(0)
Y = RNG.normal(0, 2, (4000, 1)) + RNG.normal(0, 1, (4000, 2))  # epistemic 4, aleatoric 1


def make_seed_predictions(*variances):
    """Return predictions of μ = 0 for two seeds, given each seed's (aleatoric, epistemic)."""
    predictions = [make_predictions(np.zeros(len(Y)), *pair) for pair in variances]
    return xr.concat(predictions, xr.Variable("seed", [0, 1])).assign_attrs(training_seconds=2.0)


PREDICTIONS = {
    "miscalibrated": make_seed_predictions((4.5, 0.5), (4.5, 0.5)),
    "unstable": make_seed_predictions((1, 4), (np.nan, 4)),
    "calibrated": make_seed_predictions((1.1, 4), (1.3, 4)),
    "similar": make_seed_predictions((1.3, 4), (1.12, 4)),
    "skipped": xr.Dataset(attrs={"skipped": "no reason"}),
}


def make_results(methods, y=Y):
    observations = make_observations(np.arange(len(y)), y).assign_attrs(simulated=True)
    predictions = {method: PREDICTIONS[method] for method in methods}
    scores = score_methods(predictions, observations, [0, 1])
    metrics = merge_scores({("rig", "cv", method): scores[method] for method in methods})
    metrics = metrics.assign_coords(simulated=("dataset", [True]))
    metrics.attrs["fits"] = [
        {"dataset": "rig", "split": "cv", "method": method, "record": {}} for method in methods
    ]
    dataset = DatasetResults("rig", observations, methods, {"cv": "CV"}, {})
    return Results("Title", metrics, [dataset])


def list_overview_sentences(results):
    return build_overview(results, build_tables(results))


def test_tables_show_failed_seed_instead_of_averaging_others():
    results = make_results(["miscalibrated", "unstable", "calibrated", "skipped"])
    table = build_case_table(results).set_index("method")
    assert list(table.index) == ["calibrated", "miscalibrated", "unstable", "skipped"]
    assert table.loc["unstable", ["pair_nll", "rmse", "epistemic_ratio"]].isna().all()
    assert table.loc["unstable", "verdict"].startswith("failed")
    assert table.loc["unstable", "verdict"].endswith("(1 of 2 seeds)")
    assert table.loc["skipped", "verdict"] == "skipped: no reason (2 of 2 seeds)"

    leaderboard = build_leaderboard(results).set_index("method")
    expected_ranks = {"calibrated": 1, "miscalibrated": 2, "unstable": 3.5, "skipped": 3.5}
    expected_wins = {"calibrated": 1, "miscalibrated": 0, "unstable": 0, "skipped": 0}
    assert leaderboard["rank"].to_dict() == expected_ranks
    assert leaderboard["won"].to_dict() == expected_wins
    rmse = results.to_long_table().query("method == 'unstable' and metric == 'rmse'")
    assert rmse["value"].isna().tolist() == [False, True]


def test_case_table_gives_mean_sd_and_verdict():
    table = build_case_table(make_results(["miscalibrated", "calibrated"])).set_index("method")
    calibrated = table.loc["calibrated"]
    aleatoric, epistemic = Y.var(axis=1, ddof=1).mean(), Y.prod(axis=1).mean()
    assert calibrated["aleatoric_ratio"] == pytest.approx(1.2 / aleatoric)
    assert calibrated["aleatoric_ratio_sd"] == pytest.approx(0.2 / np.sqrt(2) / aleatoric)
    assert calibrated["verdict"] == "believable"
    assert table.loc["miscalibrated", "verdict"] == (
        f"model error {epistemic / 0.5:.2g}× too small; noise {4.5 / aleatoric:.2g}× too large"
    )
    assert set(table["dataset"]) == {"rig (simulated)"}


def test_case_table_displays_verdicts_in_glossary_terms():
    table = build_tables(make_results(["miscalibrated", "calibrated"]))["cases"]
    calibrated, miscalibrated = table.cells["verdict"]
    assert calibrated == "calibrated"
    assert miscalibrated == (
        table.values["verdict"][1]
        .replace("model error", "epistemic variance")
        .replace("noise", "aleatoric variance")
    )


def test_ranking_ties_methods_without_significant_difference():
    results = make_results(["miscalibrated", "similar", "calibrated"])
    assert build_case_table(results)["standing"].tolist() == [*["tied for best"] * 2, "behind"]
    assert build_leaderboard(results)["rank"].tolist() == [1.5, 1.5, 3]
    assert "similar and calibrated share first place" in list_overview_sentences(results)[0]


def test_pooled_epistemic_ratio_averages_seeds_before_dividing():
    metrics = {"mean_epistemic": [1, 1], "true_error": [0.1, 1.9], "mean_error": [0, 0]}
    runs = xr.Dataset({name: ("seed", values) for name, values in metrics.items()})
    assert compute_pooled_epistemic_ratio(runs.assign(mean_error_se=runs["true_error"])) == 1


def test_overview_follows_scores():
    methods = ["miscalibrated", "calibrated"]
    text = " ".join(list_overview_sentences(make_results(methods)))
    assert ", calibrated ranks first" in text
    assert "for calibrated in 1 and for no other" in text
    assert "mostly epistemic (model error) in 1 case" in text
    assert "cannot be separated" in list_overview_sentences(make_results(methods, Y[:, :1]))[0]
    assert "No method finished" in list_overview_sentences(make_results(["skipped"]))[0]


def test_repeats_caption_reports_only_dependent_repeats():
    rng = np.random.default_rng(0)
    sd = np.exp(np.sin(np.arange(200) / 9) * 2)
    captions = [describe_differences("y", rng.normal(0, sd)) for _ in range(300)]
    assert np.mean(["not independent" in caption for caption in captions]) < 0.02
    noise = rng.normal(size=200)
    assert "offset" in describe_differences("y", noise + 0.5)
    assert "drift" in describe_differences("y", np.convolve(noise, np.ones(4), "valid"))


def test_method_styles_are_stable_across_studies_and_distinct():
    first_styles = assign_method_styles(["custom", "dropout"])
    second_styles = assign_method_styles(["pair", "dropout"])
    assert first_styles["dropout"] == second_styles["dropout"]
    assert len(set(assign_method_styles([f"method {index}" for index in range(30)]).values())) == 30


def test_format_table_merges_sd_and_applies_published_flag():
    values = pd.DataFrame({"rmse": 0.12345, "rmse_sd": 0.05, "published": [False, True]})
    table = format_table(values)
    assert table.headings == {"rmse": "RMSE†"}
    assert table.cells.to_dict("list") == {"rmse": ["0.123 ± 0.050", "0.12345 ± 0.05"]}


@pytest.mark.parametrize("column", ["unlisted", "nll_sd"])
def test_format_table_rejects_column_without_heading(column):
    with pytest.raises(ValueError, match=f"column '{column}' has no heading"):
        format_table(pd.DataFrame({"rmse": [1.0], column: [2.0]}))


@pytest.mark.parametrize(
    ("mean", "sd", "expected"),
    [
        (-1.2345, 0.0567, "−1.23 ± 0.06"),
        (0.01234, 0.0251, "0.012 ± 0.025"),
        (1234.5, 67.8, "1,234 ± 68"),
        (1.5, 0, "1.50 ± 0.00"),
        (1.94e-5, 2e-6, "1.9e−5 ± 2e−6"),
        (1.5, np.nan, "1.5"),
        (np.nan, np.nan, "–"),
    ],
)
def test_format_mean_and_sd_rounds_to_sd(mean, sd, expected):
    assert format_mean_and_sd(mean, sd) == expected


def test_format_significant_rounds_to_digit_count():
    texts = [format_significant(value, 2) for value in (0, 0.0456, 1234, 4.76e6)]
    assert texts == ["0", "0.046", "1,200", "4.8e6"]


def test_write_csv_escapes_spreadsheet_formulas():
    stream = io.StringIO()
    write_csv(pd.DataFrame({"=A1": ["=SUM(A1)", "@x", "-1+x", "-1.5e3", "a=b"], "n": -1}), stream)
    expected = ["'=A1,n", "'=SUM(A1),-1", "'@x,-1", "'-1+x,-1", "-1.5e3,-1", "a=b,-1"]
    assert stream.getvalue().splitlines() == expected


def test_image_sources_shrink_and_then_link_figures_over_size_limit(monkeypatch):
    png = io.BytesIO()
    Image.fromarray(RNG.integers(0, 255, (100, 3200, 3), np.uint8)).save(png, "PNG")
    figures = [RenderedFigure("", "", None, False, f"{n}.png", png.getvalue(), 5) for n in range(9)]

    def get_first_and_last_prefix(max_characters):
        monkeypatch.setattr("secondguess.report.rendering.MAX_EMBEDDED_CHARACTERS", max_characters)
        sources = list(build_image_sources(figures).values())
        assert sum(map(len, sources)) < max_characters + 200
        return [source.partition(";")[0] for source in (sources[0], sources[-1])]

    assert get_first_and_last_prefix(20_000_000) == ["data:image/png"] * 2
    assert get_first_and_last_prefix(2_000_000) == ["data:image/webp"] * 2
    assert get_first_and_last_prefix(100_000) == ["data:image/webp", "figures/8.png"]
