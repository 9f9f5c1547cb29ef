"""Jitter, run numbers, duplicates and drift are reported, and valid tables raise no warning."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from factories import assert_same_data

from secondguess import fit, read_table
from secondguess.core.errors import UserError
from secondguess.datasets.base import load_source
from secondguess.datasets.manifest import list_manifest_entries

COLUMNS = {"inputs": ["speed", "angle"], "targets": ["lift"]}


def simulate_runs(seed=0, noise=0.3, repeat_count=3, jitter=0.0):
    rng = np.random.default_rng(seed)
    design = product(range(repeat_count), [5.0, 10.0, 15.0], np.arange(0, 10, 0.5))
    table = pd.DataFrame(design, columns=["day", "speed", "angle"])
    table["point"] = table.groupby(["speed", "angle"]).ngroup()
    table["lift"] = table["speed"] * np.sin(table["angle"]) + rng.normal(0, noise, len(table))
    table["speed"] += rng.normal(0, jitter, len(table))
    return table.assign(stamp=np.arange(len(table)) + 100)


@pytest.mark.parametrize("decimals", [2, 9])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_warning_suggests_a_working_tolerance(caplog, seed, decimals):
    table = simulate_runs(seed, jitter=0.02).round({"speed": decimals})
    read_table(table, **COLUMNS)
    assert "'speed' may hold set points logged with jitter" in caplog.text
    assert "There would then be 60 conditions" in caplog.text
    tolerance = re.search(r"--tolerance speed=([\d.]+)`", caplog.text)[1]
    grouped = read_table(table, tolerance={"speed": tolerance}, **COLUMNS)
    assert_same_data(grouped, read_table(simulate_runs(seed), **COLUMNS))


def test_jitter_is_detected_on_every_input_of_a_scattered_design(caplog):
    rng = np.random.default_rng(0)
    x = rng.random((300, 3)).repeat(2, axis=0) + rng.normal(0, 5e-4, (600, 3))
    read_table(x, x.sum(axis=1))
    assert "There would then be 300 conditions" in caplog.text
    observations = read_table(x, x.sum(axis=1), tolerance=dict.fromkeys(["x0", "x1", "x2"], 0.003))
    assert observations["condition_of"].values.tolist() == np.arange(300).repeat(2).tolist()
    np.testing.assert_allclose(observations["x"], x[::2], atol=0.003)


def test_tolerance_is_relative_on_log_scaled_input():
    x = np.array([1, 1.01, 1.5, 1000, 1010, 1500])
    observations = read_table(x, np.arange(6), log="x0", tolerance={"x0": 0.02})
    assert observations["condition_of"].values.tolist() == [0, 0, 1, 2, 2, 3]


def test_tolerance_that_merges_set_points_is_rejected():
    with pytest.raises(UserError, match=r"angle runs from 0 to 9\.5 with no gap"):
        read_table(simulate_runs(), tolerance={"angle": 0.6}, **COLUMNS)


def test_identifier_groups_rows_unless_their_inputs_differ():
    observations = read_table(simulate_runs(jitter=0.02), identifier="point", **COLUMNS)
    expected = read_table(simulate_runs(), **COLUMNS)
    xr.testing.assert_allclose(observations, expected, atol=0.06)
    with pytest.raises(UserError, match="identifier '0' have speed 5 and 15"):
        read_table(simulate_runs(), identifier="day", **COLUMNS)


@pytest.mark.parametrize("name", ["stamp", "Replicate no.", "label"])
def test_run_number_among_inputs_is_reported(caplog, name):
    table = simulate_runs().rename(columns={"day": "Replicate no."})
    table["label"] = "run " + table["stamp"].astype(str)
    read_table(table, inputs=[name, "speed", "angle"], targets=["lift"])
    assert f"there are no repeats. {name!r} looks like a run number" in caplog.text


def test_repeats_given_as_targets_are_reported(caplog):
    wide = simulate_runs().pivot_table("lift", ["speed", "angle"], "day").add_prefix("lift ")
    read_table(wide, inputs=["speed", "angle"], targets=list(wide))
    assert "--repeats 'y=lift 0,lift 1,lift 2'" in caplog.text


@pytest.mark.parametrize("input_count", [1, 2, 6])
def test_designs_without_repeats_raise_no_warning(caplog, input_count):
    for seed in range(10):
        x = np.random.default_rng(seed).lognormal(size=(200, input_count))
        read_table(x, x.sum(axis=1))
    read_table(simulate_runs(repeat_count=1), **COLUMNS)
    grid = np.array(list(product(np.geomspace(1, 1e4, 13), range(5))))
    read_table(grid, grid.sum(axis=1))
    assert not caplog.text


@pytest.mark.parametrize(
    ("repeat_count", "pasted_count", "decimals"),
    [(3, 180, 9), (3, 180, 1), (1, 60, 3), (3, 30, 3), (1, 20, 4), (2, 40, 2)],
)
def test_duplicates_are_dropped_and_reported(caplog, repeat_count, pasted_count, decimals):
    table = simulate_runs(repeat_count=repeat_count).round({"lift": decimals})
    pasted = pd.concat([table, table[:pasted_count]])
    observations = read_table(pasted, **COLUMNS)
    assert re.search(rf"Left out \d+ of {len(pasted)} measurements as copies", caplog.text)
    assert observations.sizes["measurement"] == pytest.approx(len(table), abs=0.05 * len(table))
    assert read_table(pasted, keep_copies=True, **COLUMNS).sizes["measurement"] == len(pasted)


def test_duplicate_files_and_columns_are_dropped(write_file):
    table = simulate_runs()
    files = [write_file(table.to_csv(), name) for name in ("a.csv", "a copy.csv")]
    assert_same_data(read_table(files, **COLUMNS), read_table(table, **COLUMNS))
    wide = table.pivot_table("lift", ["speed", "angle"], "day").assign(again=lambda rows: rows[0])
    observations = read_table(wide, inputs=["speed", "angle"], targets={"lift": list(wide)})
    # A few ties may be attributed to chance.
    assert observations.sizes["measurement"] == pytest.approx(len(table), abs=2)


def simulate_chance_ties(rng):
    """Yield (x, y) whose equal repeats are all independent measurements."""
    for repeat_count, decimals in product([2, 3, 40], [0, 1, 2, 3, 6]):
        x = rng.uniform(-6, 6, 300).repeat(repeat_count)
        for sd in (0.3, 1.5 * np.exp(-(x**2) / 2)):
            yield x, (x * np.sin(x) + rng.normal(0, sd, len(x))).round(decimals)
        yield x, (x + rng.standard_t(2, len(x))).round(decimals).clip(-2, 3)
    yield x, rng.poisson(np.exp(x)) / 7
    yield x, [float(f"{value:.3g}") for value in np.exp(x + rng.normal(0, 0.01, len(x)))]


@pytest.mark.parametrize("seed", range(3))
def test_ties_from_rounding_or_saturation_are_kept(seed):
    for x, y in simulate_chance_ties(np.random.default_rng(seed)):
        assert read_table(x, y).sizes["measurement"] == len(x)


def test_target_with_identical_repeats_is_reported(caplog):
    table = simulate_runs().assign(mass=lambda rows: rows["point"] / 3)
    read_table(table, inputs=["speed", "angle"], targets=["lift", "mass"])
    assert "The repeats of mass are all identical" in caplog.text
    assert "lift" not in caplog.text


def describe_drift(table, **columns):
    return read_table(table, **COLUMNS, **columns).attrs["drift"][0]


def test_offset_is_measured_and_not_reported_as_drift():
    table = simulate_runs()
    table["lift"] += table["day"].map({0: 0, 1: 1.0, 2: 0.5})
    sentence = describe_drift(table, order="stamp", batch="day")
    assert float(re.search(r"\(1 reads (\S+) above 0\)", sentence)[1]) == pytest.approx(1, abs=0.15)
    assert "no sign of drift" in sentence


@pytest.mark.parametrize(
    "date_format", [None, "%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M"]
)
def test_trend_is_measured_along_numbers_or_times(date_format):
    table = simulate_runs()
    table["lift"] += np.linspace(0, 2, len(table))
    if date_format:
        table["stamp"] = pd.date_range("2024-03-01", periods=180, freq="3h").strftime(date_format)
    sentence = describe_drift(table.sample(frac=1, random_state=0), order="stamp")
    change = float(re.search(r"by (\S+) from first to last", sentence)[1])
    assert change == pytest.approx(2, abs=0.25)


def test_order_rejects_ambiguous_date():
    with pytest.raises(UserError, match="'01/02/2024': is the day or the month first"):
        describe_drift(simulate_runs().assign(stamp="01/02/2024"), order="stamp")


def test_autocorrelation_is_detected_if_run_numbers_restart():
    table = simulate_runs(noise=0.1, repeat_count=2)
    table["lift"] += 0.3 * np.sin(table["stamp"] / 7)
    assert "with a correlation of 0." in describe_drift(table, order="point")


def test_independent_repeats_are_rarely_flagged():
    tables = [
        simulate_runs(seed).sort_values(["point", "day"][:: (-1) ** seed]) for seed in range(40)
    ]
    sentences = [
        describe_drift(table.assign(stamp=range(180)), order="stamp", batch="day")
        for table in tables
    ]
    assert sum("not independent" in sentence for sentence in sentences) <= 2


def test_offsets_are_undetectable_without_common_conditions():
    assert "offsets cannot be seen" in describe_drift(simulate_runs(), batch="speed")


def test_public_data_has_turbine_drift_and_no_duplicates(mirror):
    def load_observations(name):
        files = [mirror / entry.file for entry in list_manifest_entries(name)]
        return load_source(name).load(files, None)

    datasets = {name: load_observations(name) for name in ("turbine", "barrel", "concrete")}
    power, drag = datasets["turbine"].attrs["drift"]
    assert "drift along run, with a correlation" in power
    assert "offsets by file make up" in drag
    for observations in datasets.values():
        assert "copies" not in " ".join(observations.attrs["notices"])


def test_groups_with_equal_inputs_are_not_counted_as_repeats(caplog):
    table = simulate_runs().query("speed == 5")
    model = fit(table, inputs=["angle"], targets=["lift"], group="day", method="gp")
    assert model.condition_counts.repeat_count == 0
    assert model.condition_counts.count_measurements(np.array([[0.5], [0.6]])).tolist() == [3, 0]
    assert "0 of 60 conditions have repeats. Rows with equal inputs are not repeats" in caplog.text
    assert "is assumed" in caplog.text
