"""Pasted rows are dropped, and ties that rounding causes are not."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from factories import assert_same_data

from secondguess import read_table

COLUMNS = {"inputs": "x", "targets": "y"}
NOISES = {
    "normal": lambda rng, x: rng.normal(size=x.shape),
    "heavy_tailed": lambda rng, x: rng.standard_t(2, x.shape),
    "skewed": lambda rng, x: rng.exponential(size=x.shape),
    "mostly_zero": lambda rng, x: rng.normal(size=x.shape) * (rng.random(x.shape) < 0.3),
    "fading": lambda rng, x: rng.normal(size=x.shape) * 3 * np.exp(-9 * x),
    "switching": lambda rng, x: rng.normal(size=x.shape) * (x > 0.5),
    "correlated": lambda rng, x: rng.normal(size=x.shape).cumsum(axis=1) / 4,
}
TRANSFORMS = {
    "identity": lambda rng, y: y,
    "blank_per_plate": lambda rng, y: y - rng.random(len(y)).repeat(2)[: len(y), None],
    "control_per_condition": lambda rng, y: y / rng.uniform(1, 2, y.shape[1]),
    "logarithm": lambda rng, y: np.log(np.abs(y) + 0.1),
    "dilution": lambda rng, y: 2 ** (y / 8),
    "saturation": lambda rng, y: y.clip(*np.quantile(y, [0.2, 0.7])),
}


def simulate_readings(rng, step, noise, transform):
    """Return a table of rounded and then transformed readings, in sweeps or repeat by repeat."""
    repeat_count, condition_count = rng.choice([2, 3, 4, 6, 12]), rng.choice([8, 20, 60, 200])
    x = np.tile(np.linspace(0, 1, condition_count), (repeat_count, 1))
    signal = 50 + rng.choice([3, 40]) * np.sin(3 * x)
    y = TRANSFORMS[transform](rng, step * np.round((signal + NOISES[noise](rng, x)) / step))
    order = rng.choice(["C", "F"])
    return pd.DataFrame({"x": x.ravel(order), "y": y.ravel(order)})


@pytest.mark.parametrize("noise", NOISES)
def test_duplicate_detection_has_no_false_positives(noise):
    rng = np.random.default_rng(0)
    for step, transform in product([0.01, 0.3, 1, 2, 4], TRANSFORMS):
        table = simulate_readings(rng, step, noise, transform)
        assert read_table(table, **COLUMNS).sizes["measurement"] == len(table), (step, transform)


def build_table(repeat_count=3, decimals=3, seed=0):
    x = np.arange(30.0).repeat(repeat_count)
    y = 10 + x / 10 + np.random.default_rng(seed).normal(0, 0.1, len(x))
    return pd.DataFrame({"run": np.arange(len(x)), "x": x, "y": y.round(decimals)})


@pytest.mark.parametrize(
    "blocks",
    [[slice(12, 30)], [slice(40, 46)], [slice(None)] * 2, [slice(0, 20), slice(50, 80)]],
)
@pytest.mark.parametrize("is_renumbered", [False, True])
def test_pasted_blocks_are_dropped(blocks, is_renumbered):
    table = build_table()
    pasted = pd.concat([table, *(table[block] for block in blocks)], ignore_index=True)
    if is_renumbered:
        pasted["run"] = pasted.index
    assert_same_data(read_table(pasted, **COLUMNS), read_table(table, **COLUMNS))


def test_paste_among_coarse_readings_is_dropped_and_reported(write_file, caplog):
    table = build_table(decimals=1)
    pasted = write_file(pd.concat([table, table[:75]]).to_csv(index=False))
    assert_same_data(read_table(pasted, **COLUMNS), read_table(table, **COLUMNS))
    assert "75 of 165 measurements as copies (table.csv, rows 92–166)" in caplog.text


def test_isolated_duplicates_are_kept():
    table = build_table(decimals=9)
    assert read_table(pd.concat([table, table[::4]]), **COLUMNS).sizes["measurement"] == 113


def test_noise_free_region_of_every_sweep_is_kept():
    rng = np.random.default_rng(0)
    x = np.tile(np.arange(40.0), (6, 1))
    blanks = rng.random(3).repeat(2)[:, None]
    y = (x + (x > 20) * rng.normal(size=x.shape)).round(2) - blanks
    assert read_table(x.ravel(), y.ravel()).sizes["measurement"] == x.size


@pytest.mark.parametrize("correction", [np.subtract, np.divide])
def test_identical_sweeps_are_kept_if_another_plate_has_as_little_noise(correction):
    x = np.tile(np.arange(1.0, 21), (3, 1))
    y = correction(3 * x + (x == 7) * [[0], [0], [1]], [[1.13], [1.13], [1.27]])
    assert read_table(x.ravel(), y.ravel()).sizes["measurement"] == x.size


def test_doubled_rows_are_dropped():
    table = build_table()
    doubled = table.loc[table.index.repeat(2)]
    assert_same_data(read_table(doubled, **COLUMNS), read_table(table, **COLUMNS))


def test_coarse_file_under_two_names_is_read_once(write_file):
    table = build_table(repeat_count=1, decimals=1)[:16]
    files = [write_file(table.to_csv(), "a.csv"), write_file(table.to_csv(sep=";"), "b.csv")]
    assert_same_data(read_table(files, **COLUMNS), read_table(table, **COLUMNS))


def test_relabelled_recurrence_is_kept_and_reported(caplog):
    table = build_table().assign(day="Monday")
    relabelled = pd.concat([table, table[:18].assign(day="Tuesday")], ignore_index=True)
    assert read_table(relabelled, **COLUMNS).sizes["measurement"] == 108
    assert "18 measurements (rows 90–107) repeat earlier ones" in caplog.text
