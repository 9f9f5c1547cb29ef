"""Row filters, groups and batches of several columns, and a header with its own separator."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from factories import assert_same_data

from secondguess import read_table
from secondguess.api.reading import parse_data
from secondguess.cli import app
from secondguess.core.errors import UserError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "speed": RNG.choice([1.5, 10, 20], 60),
        "rig": RNG.choice(["a", "b", "c"], 60),
        "day": RNG.choice(["2024-03-01", "2024-03-02"], 60),
        "valid": RNG.random(60) < 0.8,
        "lift": RNG.normal(size=60),
    }
)
COLUMNS = {"inputs": ["speed"], "targets": ["lift"]}
SPACED_ROWS = "1.5 a 0.52\n1.5 a 0.7\n20 b 11.25\n20 b 10.6\n"


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"rig": "A"}, "rig == 'a'"),
        ({"rig": ["a", "c"], "speed": [10, "1.50"]}, "rig != 'b' and speed < 20"),
        ({"valid": True}, "valid"),
        ({"day": date(2024, 3, 2)}, "day == '2024-03-02'"),
    ],
)
def test_where_equals_pandas_query(write_file, where, query, is_file):
    data = write_file(TABLE.to_csv(index=False)) if is_file else TABLE
    parsed, expected = parse_data(data, None, COLUMNS | {"where": where}), TABLE.query(query)
    assert_same_data(parsed.observations, read_table(expected, **COLUMNS))
    assert (parsed.row_indices.tolist(), parsed.row_count) == (expected.index.tolist(), 60)
    assert f"Left out {60 - len(expected)} of 60 rows" in parsed.observations.attrs["notices"][0]


def test_where_skips_invalid_rows_and_whole_files(write_file):
    other = write_file("speed,rig,lift\nfast,d,broken\n,d,1\n", "other.csv")
    files = [other, write_file(TABLE.to_csv(index=False))]
    observations = read_table(files, **COLUMNS, where={"rig": "a"}, batch="file")
    assert observations["y"].values.ravel().tolist() == TABLE.query("rig == 'a'")["lift"].tolist()
    assert observations["batch"].attrs["names"] == ["table.csv"]


@pytest.mark.parametrize(("value", "expected"), [(2**60 + 1, [2]), (None, [3])])
def test_where_matches_long_integers_and_empty_cells(write_file, value, expected):
    path = write_file(f"speed,serial,lift\n1,{2**60},1\n2,{2**60 + 1},2\n3,,3\n")
    assert read_table(path, **COLUMNS, where={"serial": value})["y"].values.ravel() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"rigg": "north"}, "unknown column 'rigg'; did you mean 'rig'"),
        ({"rig": "nort"}, "where: rig: unknown value 'nort'; did you mean 'north'"),
        ({"rig": "north", "speed": 2}, "no row matches in all of 'rig', 'speed'"),
        ({"rig": "south"}, "row 4, column 'rig': 'South': is this 'south'"),
        ({"rig": []}, "where: rig: .*at least 1 item"),
    ],
)
def test_where_names_invalid_column_or_value(write_file, where, message):
    path = write_file("speed,rig,lift\n1,north,1\n2,south,2\n3,South,3\n")
    with pytest.raises(UserError, match=message):
        read_table(path, **COLUMNS, where=where)


def test_group_and_batch_of_several_columns_equal_one_joined_column():
    table = TABLE.assign(joined=TABLE["rig"] + "/" + TABLE["day"])
    expected = read_table(table, **COLUMNS, group="joined", batch="joined")
    keys = {"group": ["rig", "day"], "batch": ["rig", "day"]}
    from_arrays = read_table(TABLE[["speed", "rig", "day"]], TABLE["lift"], inputs="speed", **keys)
    for actual in read_table(TABLE, **COLUMNS, **keys), from_arrays:
        for name in "x", "y", "condition_of", "group", "batch":
            np.testing.assert_array_equal(actual[name], expected[name])
        assert actual["batch"].attrs == expected["batch"].attrs | {"label": "rig/day"}


def test_group_distinguishes_combinations_that_join_to_one_text():
    table = {"speed": [1, 1], "p": ["a/b", "a"], "q": ["c", "b/c"], "lift": [1, 2]}
    assert read_table(table, **COLUMNS, group=["p", "q", "p"]).sizes["condition"] == 2


def test_options_become_study_keys():
    options = "--where rig=a rig=b day=1 --group rig day --batch day file --out model"
    _, arguments, _ = app.parse_args(f"fit a.csv --inputs speed --targets lift {options}")
    assert arguments.arguments["columns"].to_study_keys() == COLUMNS | {
        "where": {"rig": ["a", "b"], "day": ["1"]},
        "group": ["rig", "day"],
        "batch": ["day", "file"],
    }


@pytest.mark.parametrize("header", ["# speed, rig, lift", "speed,rig,lift", "# speed; rig; lift"])
def test_separated_header_above_spaced_rows_is_read_and_may_recur(write_file, header):
    lines = SPACED_ROWS.splitlines()
    content = "\r\n".join(["Run 4", header, *lines[:2], "", header, *lines[2:], "# end"])
    keys = {"inputs": ["speed", "rig"], "targets": ["lift"]}
    observations = read_table(write_file(content), **keys)
    plain = write_file("speed,rig,lift\n" + SPACED_ROWS.replace(" ", ","), "plain.csv")
    assert_same_data(observations, read_table(plain, **keys))
    assert observations["source_row"].values.tolist() == [3, 4, 7, 8]


def test_separated_header_above_spaced_rows_rejects_short_row(write_file):
    with pytest.raises(UserError, match="row 2 has 2 cells for the header's 3"):
        read_table(write_file("# speed, rig, lift\n1.5 0.3\n" + SPACED_ROWS), **COLUMNS)


def test_dilution_series_is_not_reported_as_jitter():
    doses = [0, 0.02, 0.2, 2, 20, 2000, 7000, 10_000]
    table = pd.MultiIndex.from_product([doses, list("abcde")], names=["dose", "strain"]).to_frame()
    table = table.reset_index(drop=True).assign(y=np.random.default_rng(1).normal(size=40))
    assert not read_table(table, inputs=["dose", "strain"], targets="y").attrs["notices"]
