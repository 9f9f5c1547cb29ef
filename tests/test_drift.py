"""The tests for drift and offsets, on simulated tables of any length."""

import re

import numpy as np
import pandas as pd
import pytest
from factories import make_observations

from secondguess import read_table
from secondguess.datasets.repeats.drift import annotate_drift


def read_sweeps(effect, condition_count=10_000):
    """Return the attributes of two sweeps over 20 days, of unit noise plus `effect(table)`."""
    run = np.arange(2 * condition_count)
    table = pd.DataFrame({"x": run % condition_count, "run": run, "day": run * 20 // len(run)})
    table["y"] = np.random.default_rng(0).normal(size=len(run)) + effect(table)
    return read_table(table, inputs=["x"], targets=["y"], order="run", batch="day").attrs


@pytest.mark.parametrize("day", [0, 15, 19])
def test_offset_is_measured_anywhere_in_a_long_table(day):
    attributes = read_sweeps(lambda table: 10 * (table["day"] == day))
    gap = re.search(rf"\({day} reads (\S+) above {(day + 10) % 20}\)", attributes["drift"][0])[1]
    assert float(gap) == pytest.approx(10, abs=0.2)
    assert attributes["dependent_targets"] == ["y"]


def test_drift_is_detected_at_the_end_of_a_long_table():
    attributes = read_sweeps(lambda table: 10 * np.sin(table["run"] / 9) * (table["run"] > 19_900))
    assert "drift along run, with a correlation of 0." in attributes["drift"][0]


def test_small_significant_offset_is_not_formatted_as_zero():
    attributes = read_sweeps(lambda table: 0.4 * (table["day"] == 19), condition_count=30_000)
    assert "offsets by day make up under 1% of the scatter" in attributes["drift"][0]


def test_offsets_match_dense_least_squares_with_unequal_repeats():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 40, 200), "day": rng.integers(0, 4, 200)})
    table["y"] = table["x"] + table["day"] + rng.normal(size=200)
    design = pd.get_dummies(table[["day", "x"]].astype("category")).to_numpy(float)
    offsets = np.linalg.lstsq(design, table["y"])[0][:4]
    (sentence,) = read_table(table, inputs=["x"], targets=["y"], batch="day").attrs["drift"]
    assert f"(3 reads {offsets[3] - offsets[0]:.2g} above 0)" in sentence


@pytest.mark.parametrize(("condition_count", "trial_count"), [(30, 300), (3000, 100)])
def test_false_positive_rate_is_bounded_with_unequal_heavy_tailed_noise(
    condition_count, trial_count
):
    rng, false_positive_count = np.random.default_rng(0), 0
    sd = np.geomspace(1, 20, condition_count)[:, None]
    for _ in range(trial_count):
        run = rng.permutation(3 * condition_count)
        y = sd * rng.standard_t(3, (condition_count, 3))
        observations = make_observations(np.arange(condition_count), y).assign(
            order=("measurement", run.astype(float)),
            batch=("measurement", run * 5 // len(run), {"names": list("abcde")}),
        )
        false_positive_count += len(
            annotate_drift(observations, "run", "day").attrs["dependent_targets"]
        )
    assert (
        false_positive_count / trial_count <= 0.05
    )  # three tests at 0.005 each, plus sampling error
