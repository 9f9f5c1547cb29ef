"""Summary rows are recognised by their values, and measurements are never mistaken for them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from factories import assert_same_data

from secondguess import read_table
from secondguess.core.errors import UserError
from secondguess.datasets.tables.pipeline import read_columns
from secondguess.datasets.tables.schema import RequiredColumns

COLUMNS = {"inputs": "x", "targets": "y"}
LABELS = {"mean": "Mittelwert", "std": "écart-type", "count": "件数", "sum": "Итого"}
LABELS |= {"sem": "EE", "min": "mín", "max": "máx", "median": "mediana"}
STATISTICS = [["mean"], ["sum"], ["mean", "std", "count"], ["min", "max", "median", "mean", "sem"]]


def build_table(repeat_count=3, condition_count=12):
    x = np.arange(1.0, condition_count + 1).repeat(repeat_count)
    y = 10 + x + np.random.default_rng(0).normal(0, 0.3, len(x))
    return pd.DataFrame({"run": np.arange(len(x)), "x": x, "y": y.round(3)})


def append_summaries(rows, statistics, decimals=9, **cells):
    summaries = rows.select_dtypes("number").agg(statistics).round(decimals)
    return pd.concat([rows, summaries.assign(**{"run": summaries.index.map(LABELS), **cells})])


def summarise_sets(table, statistics, decimals=9, **cells):
    return pd.concat(
        append_summaries(rows, statistics, decimals, **{"x": x, **cells})
        for x, rows in table.groupby("x")
    )


@pytest.fixture
def assert_read_as(write_file):
    def assert_table(table, expected, columns=COLUMNS):
        actual = read_table(write_file(table.to_csv(index=False)), **columns)
        assert_same_data(actual, read_table(expected, **columns))

    return assert_table


@pytest.mark.parametrize("statistics", STATISTICS)
@pytest.mark.parametrize("cells", [{}, {"x": ""}, {"run": "", "x": "Σ"}])
@pytest.mark.parametrize("decimals", [2, 9])
def test_footer_is_dropped(assert_read_as, statistics, cells, decimals):
    table = build_table()
    assert_read_as(append_summaries(table, statistics, decimals, **cells), table)


@pytest.mark.parametrize("statistics", STATISTICS)
@pytest.mark.parametrize("cells", [{}, {"x": ""}])
@pytest.mark.parametrize("repeat_count", [2, 5])
def test_labelled_summaries_after_each_set_are_dropped(
    assert_read_as, statistics, cells, repeat_count
):
    table = build_table(repeat_count)
    assert_read_as(summarise_sets(table, statistics, 3, **cells), table)


@pytest.mark.parametrize("statistics", [["mean"], ["mean", "std"]])
@pytest.mark.parametrize("decimals", [3, 9])
def test_unlabelled_summaries_after_each_set_are_dropped(assert_read_as, statistics, decimals):
    table = build_table()
    assert_read_as(summarise_sets(table, statistics, decimals).drop(columns="run"), table)


def test_subtotals_and_total_are_dropped_and_reported(assert_read_as, caplog):
    table = build_table()
    days = [append_summaries(rows, ["sum"], x="") for rows in (table[:18], table[18:])]
    total = append_summaries(table, ["sum"], x="")[-1:].assign(run="Gesamt")
    assert_read_as(pd.concat([*days, total]), table)
    assert "3 of 39 rows, which are summaries" in caplog.text
    assert "table.csv, rows 20, 39–40." in caplog.text


def test_footer_of_condition_means_is_dropped(assert_read_as):
    table = build_table()
    means = table.groupby("x", as_index=False).mean().assign(run="平均")
    assert_read_as(pd.concat([table, means]), table)


def test_summaries_in_categorical_input_are_dropped(assert_read_as):
    table = build_table().assign(x=lambda rows: [chr(64 + int(x)) for x in rows["x"]])
    sets = [append_summaries(rows, ["mean"], 3, x=f"{x} gem.") for x, rows in table.groupby("x")]
    assert_read_as(pd.concat(sets)[["x", "y"]], table)
    assert_read_as(append_summaries(table, ["mean"], 3, x="gem.")[["x", "y"]], table)


def test_footer_of_side_by_side_repeats_is_dropped(assert_read_as):
    table = build_table(1).assign(again=lambda rows: rows["y"][::-1].to_numpy())
    columns = {"inputs": "x", "targets": {"y": ["y", "again"]}}
    assert_read_as(append_summaries(table, ["mean", "std"]), table, columns)


def test_means_of_unrounded_values_are_dropped(assert_read_as):
    table = build_table()
    assert_read_as(summarise_sets(table, ["mean"]).round({"y": 1}), table.round({"y": 1}))


def test_outdated_mean_is_dropped_and_labelled_measurement_is_kept(assert_read_as):
    table = build_table().astype({"run": object})
    table.loc[2, ["run", "y"]] = "redo", table["y"][:2].mean().round(3)
    summarised = summarise_sets(table, ["mean"], 3).reset_index(drop=True)
    summarised.loc[7, "y"] += 0.2
    assert_read_as(summarised, table)


def test_read_columns_drops_footer(write_file):
    content = "file,rpm\na.wav,100\nb.wav,250\nc.wav,700\n,1050\n"
    cells, warnings = read_columns([write_file(content)], RequiredColumns(["rpm"], ["file"]))
    assert cells["file"].iloc[-1] == "c.wav"
    assert warnings[0].startswith("Left out 1 of 4 rows, which are summaries")


def test_repeat_without_input_is_rejected_even_if_it_equals_the_mean(write_file):
    content = "x,y\n1,10\n1,12\n,11\n2,20\n2,23\n2,21\n"
    with pytest.raises(UserError, match=r"row 4, column 'x'.*needs a value"):
        read_table(write_file(content), **COLUMNS)


def test_final_centre_point_is_kept():
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1, 0.5], "y": [10, 11, 12, 20, 21, 22, 16]})
    assert read_table(table, **COLUMNS).sizes["measurement"] == 7


def simulate_sets(rng, repeat_count, step, labels):
    """Return coarse readings, of which the last in a set often equals the mean of the others."""
    x = np.arange(rng.choice([4, 8, 30, 150])).repeat(repeat_count)
    y = step * np.round((rng.choice([0, 20]) + x + rng.normal(size=len(x))) / step)
    table = pd.DataFrame({"x": x, "y": y / rng.choice([1, 7]) ** (1 + x % 2)})
    repeat_indices = np.arange(len(x)) % repeat_count
    table["run"] = {
        "numbers": repeat_indices,
        "letters": np.take(list("abcdefgh"), repeat_indices),
        "some_redone": np.where(rng.random(len(x)) < 0.1, "redo", repeat_indices.astype(str)),
        "last_redone": np.where(repeat_indices == repeat_count - 1, "redo", "1"),
    }[labels]
    return table


@pytest.mark.parametrize("labels", ["numbers", "letters", "some_redone", "last_redone"])
def test_summary_detection_has_no_false_positives(labels):
    rng = np.random.default_rng(0)
    for repeat_count, step, _ in product([3, 4, 8], [0.1, 0.5, 1, 2, 5], range(3)):
        table = simulate_sets(rng, repeat_count, step, labels)
        assert read_table(table, **COLUMNS).sizes["measurement"] == len(table)
