"""The warning about an unused column that groups the conditions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from secondguess.datasets.sources.concrete import INPUTS
from secondguess.datasets.tables.pipeline import read_observations

COLUMNS = {"inputs": ["cement", "water", "age"], "targets": ["strength"]}


def simulate_mixes(seed=0, mix_count=20):
    """Return two specimens at each of four ages of each mix, in random order."""
    rng = np.random.default_rng(seed)
    mixes = pd.DataFrame(rng.random((mix_count, 2)), columns=["cement", "water"])
    table = mixes.reset_index(names="number").merge(
        pd.DataFrame({"age": np.repeat([1, 3, 7, 28], 2)}), how="cross"
    )
    table["Design A"] = "M" + table.pop("number").astype(str)
    return table.assign(strength=rng.normal(size=len(table))).sample(frac=1, random_state=seed)


def find_notices(data, **keys):
    notices = read_observations([data], **keys).attrs["notices"]
    return [notice for notice in notices if "unused column" in notice]


@pytest.mark.parametrize("seed", range(3))
def test_notice_names_column_and_option(seed):
    table = simulate_mixes(seed)
    table.iloc[0, table.columns.get_loc("strength")] = np.nan
    table["Aggregate"] = table["Design A"].str[-1] + "x"  # a second, coarser candidate
    (notice,) = find_notices(table, **COLUMNS, keep_copies=bool(seed))
    assert "'Design A' divides the 80 conditions into 20 groups, within which 2 of the 3" in notice
    assert "`--group 'Design A'`" in notice


@pytest.mark.parametrize(
    ("name", "count"), [("Mix no.", 1), ("SpecimenID", 1), ("density", 0), ("acid", 0)]
)
def test_numbers_are_identifiers_only_by_name(write_file, name, count):
    table = simulate_mixes()
    table[name] = table.pop("Design A").str[1:].astype(int)
    assert len(find_notices(write_file(table.to_csv(index=False)), **COLUMNS)) == count


@pytest.mark.parametrize("keys", [{"group": "design a"}, {"batch": "design a"}, {"group": "age"}])
def test_no_notice_if_column_is_used_or_group_is_set(keys):
    assert not find_notices(simulate_mixes(), **COLUMNS, **keys)


def test_no_notice_for_labels_that_do_not_group():
    table, rng = simulate_mixes(), np.random.default_rng(1)
    mixes, conditions = table.pop("Design A"), table.groupby(COLUMNS["inputs"]).ngroup()
    labels = {
        "row": np.arange(len(table)),
        "condition": conditions,
        "operator": rng.integers(8, size=len(table)),
        "day": rng.permutation(80)[conditions] // 4,
        "specimen": mixes + table.groupby(conditions).cumcount().astype(str),
        "age class": table["age"],
    }
    for name, values in labels.items():
        table[name] = [f"L{value}" for value in values]
    table["remark"], table["constant"] = mixes.where(mixes != "M3"), 1
    table["vectors"] = [[1, 2]] * len(table)
    assert not find_notices(table, **COLUMNS)


def test_no_notice_for_example_tables():
    directory = Path(__file__).parents[1] / "examples"
    keys = {"inputs": ["speed", "angle"], "targets": ["lift"]}
    assert not find_notices(directory / "logged.csv", **keys)
    assert not find_notices(directory / "logged.csv", **keys, tolerance={"speed": 0.2})
    assert not find_notices(directory / "runs.xlsx", **keys)


def test_notice_names_concrete_mix(mirror):
    targets = {"strength": [f"Strength{specimen} (psi)" for specimen in (1, 2, 3)]}
    (notice,) = find_notices(mirror / "concrete/boxcrete_data.csv", inputs=INPUTS, targets=targets)
    assert "--group 'Mix Name'" in notice
