"""The report's tables: at full precision for CSV, and as rounded text for the page and LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.csv_output import write_csv
from secondguess.core.stores import convert_to_dataframe
from secondguess.core.summaries import compute_mean_and_sd
from secondguess.metrics import pooling, ranking
from secondguess.metrics.comparison import DIFFERENCE_VARIABLES
from secondguess.report import joint, tuning
from secondguess.report.case_groups import group_cases
from secondguess.report.conclusions import CSV_TERMS, format_gap, format_verdict
from secondguess.report.formatting import (
    format_mean_and_sd,
    format_range,
    format_significant,
    typeset_minus_signs,
)
from secondguess.report.headings import DURATION_COLUMNS, PUBLISHED_COLUMNS, get_heading
from secondguess.report.latex import format_latex_table
from secondguess.report.published import build_published_table
from secondguess.report.results import RUN_COLUMNS, Case, Results

STANDARD_METRICS = ["nll", "rmse", "coverage_90"]
REPEAT_METRICS = ["pair_nll", *STANDARD_METRICS, "epistemic_ratio", "aleatoric_ratio"]
REGION_METRICS = ["region_auroc", "region_coverage_90"]
CALIBRATION_METRICS = [
    *("quantile_error", "ence", "strong_error", "covariance_error", "sparsification_error"),
    *("chebyshev_violations", "negative_share", "marginal_gap"),
]
STANDING_COLUMNS = ["standing", *DIFFERENCE_VARIABLES]
PUBLISHED_FLAG = "published"  # a boolean column that marks the rows quoted from the paper


@dataclass(frozen=True)
class Table:
    """One table of the report.

    Attributes:
        values: The contents of the CSV file.
        cells: The displayed text, under column names and not yet under headings.
        headings: The heading of each column of `cells`.
        title: Set only for an experiment's table.
        caption: Set only for an experiment's table.
    """

    values: pd.DataFrame
    cells: pd.DataFrame
    headings: dict[str, str]
    title: str = ""
    caption: str = ""


def build_tables(results: Results) -> dict[str, Table]:
    """Return every table that applies to `results`, by the stem of its file names."""
    case_table = build_case_table(results)
    tables = {
        "leaderboard": format_table(build_leaderboard(results).assign(data=results.data_origin)),
        "cases": format_table(case_table, _select_case_columns(case_table, results.cases)),
        "calibration": format_table(_build_metric_table(results.cases, CALIBRATION_METRICS)),
    }
    tables |= _build_rank_tables(results)
    if region_cases := results.select_cases("region_auroc"):
        tables["regions"] = format_table(_build_metric_table(region_cases, REGION_METRICS))
    if len(published := build_published_table(results)):
        tables["published"] = format_table(published)
    if len(truth := build_truth_table(results)):
        worst_cases = pooling.summarise_worst_cases(truth)
        tables["truth"] = format_table(truth)
        tables["truth_worst"] = format_table(worst_cases.assign(data="simulated"))
    if len(scores := joint.build_joint_table(results)):
        tables["joint"] = format_table(joint.select_score_columns(scores))
        if len(changes := joint.select_changes(scores)):
            tables["joint_changes"] = format_table(changes, joint.summarise_changes(changes))
    if len(diagnoses := _build_diagnosis_table(results)):
        tables["diagnoses"] = format_table(diagnoses, _summarise_diagnoses(diagnoses))
    if len(trials := tuning.build_trial_table(results)):
        chosen = tuning.select_chosen_trials(trials)
        tables["chosen_settings"] = format_table(chosen, tuning.summarise_chosen_trials(trials))
        tables["trials"] = format_table(trials, tuning.summarise_trials(trials))
    if len(claims := _build_claim_table(results)):
        tables["claims"] = format_table(claims, _select_claim_columns(claims))
    for stores in results.experiment_results.values():
        for name, store in stores.items():
            if "caption" in store.attrs:
                title, caption = store.attrs["title"], store.attrs["caption"]
                values = convert_to_dataframe(store)
                tables[name] = format_table(values, title=title, caption=caption)
    return tables


def write_tables(tables: dict[str, Table], results: Results, output_directory: Path) -> None:
    """Create `output_directory`, with `tables` as CSV and LaTeX, and runs.csv from `results`."""
    output_directory.mkdir()
    for name, table in tables.items():
        write_csv(table.values, output_directory / f"{name}.csv")
        latex = format_latex_table(table.cells.rename(columns=table.headings))
        (output_directory / f"{name}.tex").write_text(latex, encoding="utf-8")
    runs = results.runs[[*RUN_COLUMNS, "simulated", "status", "training_seconds"]]
    write_csv(runs, output_directory / "runs.csv")


def format_table(
    values: pd.DataFrame, displayed: pd.DataFrame | None = None, title: str = "", caption: str = ""
) -> Table:
    """Return a `Table` of `values`, with the text of its cells and headings.

    Args:
        values: The contents of the CSV file.
        displayed: The columns to display; by default, `values`. All are displayed, except that
            `<name>_sd` is merged into the column `<name>`, and `PUBLISHED_FLAG` only sets a format.
        title: The table's title.
        caption: Its caption.

    Raises:
        ValueError: If a displayed column has no heading.
    """
    displayed = values if displayed is None else displayed
    auxiliary_columns = {PUBLISHED_FLAG, *(f"{column}_sd" for column in displayed)}
    columns = [column for column in displayed if column not in auxiliary_columns]
    headings = {column: get_heading(column) for column in columns}
    cells = pd.DataFrame({column: _format_column(displayed, column) for column in columns})
    return Table(values, cells, headings, title, caption)


def build_leaderboard(results: Results) -> pd.DataFrame:
    """Return `ranking.compute_leaderboard` for `results`, with each method's mean training time.

    The table is empty if no method runs on every displayed data set.
    """
    if not results.ranked_methods:
        return pd.DataFrame()
    cases_by_dataset = {
        dataset.name: [case.metrics for case in results.list_cases(dataset)]
        for dataset in results.displayed_datasets
    }
    leaderboard = ranking.compute_leaderboard(cases_by_dataset, results.ranked_methods)
    seconds = results.metrics["training_seconds"]  # NaN for a skipped fit, which the mean ignores
    mean_seconds = [
        float(seconds.sel(method_name=method).to_series().mean())
        for method in leaderboard["method"]
    ]
    return leaderboard.assign(training_seconds=mean_seconds)


def build_case_table(results: Results) -> pd.DataFrame:
    """Return the standing, main metrics and verdict of each method in each case of `results`."""
    has_repeats = results.has_tested_repeats
    rows = []
    for row, runs in _iter_ranked_methods(results.cases):
        row |= {name: runs[name].item() for name in STANDING_COLUMNS}
        row |= _summarise_metrics(runs, REPEAT_METRICS if has_repeats else STANDARD_METRICS)
        if has_repeats:
            row["epistemic_ratio"] = pooling.compute_pooled_epistemic_ratio(runs)
        row["training_seconds"] = float(runs["training_seconds"])
        row["verdict"] = format_verdict(runs, CSV_TERMS)
        rows.append(row)
    return pd.DataFrame(rows)


def build_truth_table(results: Results) -> pd.DataFrame:
    """Return `pooling.compare_with_truth` for each `case` of `results` with a known true mean."""
    rows = [
        {"case": case.label} | row
        for case in results.cases
        if "true_mean" in case.dataset.observations
        for row in pooling.compare_with_truth(case.metrics).to_dict("records")
    ]
    return pd.DataFrame(rows)


def _build_rank_tables(results: Results) -> dict[str, Table]:
    """Return the ranks and the pairwise tests of each group of cases, if any has a comparison."""
    rank_rows, pair_rows = [], []
    for group in group_cases(results):
        if not (comparison := group.comparison):
            continue
        rank_rows += [
            {
                "splits": group.title,
                "method": method,
                "mean_rank": comparison.mean_ranks[method],
                "datasets": comparison.dataset_count,
                "unfinished": comparison.unfinished_counts[method],
                "friedman_p_value": comparison.friedman_p_value,
                "not_separated_from": ", ".join(comparison.list_unseparated(method)),
            }
            for method in comparison.methods
        ]
        pair_rows += [{"splits": group.title} | row for row in comparison.pairs.to_dict("records")]
    return {
        name: format_table(pd.DataFrame(rows).assign(data=results.data_origin))
        for name, rows in (("critical_difference", rank_rows), ("pairwise_tests", pair_rows))
        if rows
    }


def _iter_ranked_methods(cases: Sequence[Case]) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield the row labels and the runs of each method, by case and then from best to worst."""
    for case in cases:
        metrics = case.metrics.assign(ranking.compare_with_best(case.metrics).data_vars)
        labels = {"dataset": case.dataset.label, "target": case.target.label, "split": case.split}
        for index in np.argsort(ranking.compute_mean_scores(case.metrics), kind="stable"):
            yield labels | {"method": case.dataset.methods[index]}, metrics.isel(method_name=index)


def _summarise_metrics(runs: xr.Dataset, metric_names: Sequence[str]) -> dict[str, float]:
    columns: dict[str, float] = {}
    for name in metric_names:
        columns |= compute_mean_and_sd(name, runs[name].values)
    return columns


def _build_metric_table(cases: Sequence[Case], metric_names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(
        [row | _summarise_metrics(runs, metric_names) for row, runs in _iter_ranked_methods(cases)]
    )


def _select_case_columns(case_table: pd.DataFrame, cases: Sequence[Case]) -> pd.DataFrame:
    """Return the displayed columns: one `gap` for the standing, and a verdict in display terms."""
    gaps = [format_gap(*row) for row in case_table[STANDING_COLUMNS].itertuples(index=False)]
    verdicts = [format_verdict(runs) for _, runs in _iter_ranked_methods(cases)]
    displayed = case_table.drop(columns=DIFFERENCE_VARIABLES).rename(columns={"standing": "gap"})
    return displayed.assign(gap=gaps, verdict=verdicts)


def _build_diagnosis_table(results: Results) -> pd.DataFrame:
    """Return one row per seed, fold and target of each method that diagnoses its fits."""
    rows = []
    for case in results.cases:
        for method in case.dataset.methods:
            record = results.get_fit_record(case.dataset.name, case.split, method)
            rows += [
                {"case": case.label, "method": method}
                | {key: diagnosis[key] for key in ("seed", "fold", "warning")}
                | diagnosis["figures"]
                for diagnosis in record.get("diagnoses", [])
                if diagnosis["target"] == case.target.name
            ]
    return pd.DataFrame(rows)


def _summarise_diagnoses(diagnoses: pd.DataFrame) -> pd.DataFrame:
    """Return each statistic's median and each warning's count, by method and case."""
    rows = []
    for (method, case_label), fits in diagnoses.groupby(["method", "case"], sort=False):
        statistics = fits.drop(columns=["case", "method", "seed", "fold", "warning"])
        medians = [
            f"{name} {format_significant(median)}"
            for name, median in statistics.median().dropna().items()
        ]
        warnings = [
            f"{warning} ({count} of {len(fits)} fits)"
            for warning, count in fits.loc[fits["warning"] != "", "warning"].value_counts().items()
        ]
        rows.append((method, case_label, ", ".join(medians), "; ".join(warnings)))
    summary = pd.DataFrame(rows, columns=["method", "case", "medians", "warning"])
    return summary.sort_values("method", kind="stable")


def _build_claim_table(results: Results) -> pd.DataFrame:
    tables = [
        convert_to_dataframe(stores["claims"])
        for stores in results.experiment_results.values()
        if "claims" in stores
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _select_claim_columns(claims: pd.DataFrame) -> pd.DataFrame:
    """Return the displayed columns, with the confidence interval and accepted range as text."""
    return claims[["source", "statement", "dataset", "measure"]].assign(
        value=list(map(format_significant, claims["value"])),
        interval=list(map(format_range, claims["low"], claims["high"])),
        accepted=list(map(format_range, claims["accepted_low"], claims["accepted_high"])),
        verdict=claims["verdict"],
    )


def _format_column(table: pd.DataFrame, column: str) -> list[str]:
    values = table[column]
    if f"{column}_sd" in table:
        flags = table.get(PUBLISHED_FLAG, [False] * len(table))
        return [
            f"{mean:g} ± {sd:.2f}" if is_published else format_mean_and_sd(mean, sd)
            for mean, sd, is_published in zip(values, table[f"{column}_sd"], flags, strict=True)
        ]
    if pd.api.types.is_bool_dtype(values):
        return ["yes" if value else "no" for value in values]
    if column in PUBLISHED_COLUMNS:
        return [typeset_minus_signs(f"{value:.2f}") for value in values]
    if pd.api.types.is_float_dtype(values):
        digit_count = 2 if column in DURATION_COLUMNS else 3
        return [format_significant(value, digit_count) for value in values]
    return list(map(str, values))
