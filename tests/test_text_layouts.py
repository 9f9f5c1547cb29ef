"""Aligned columns and files without a header give the same observations as a plain CSV file."""

import numpy as np
import pandas as pd
import pytest
from factories import assert_same_data

from secondguess import read_table
from secondguess.core.errors import UserError
from secondguess.datasets.base import load_source

TABLE = pd.DataFrame(
    {"speed": [1.5, 1.5, 20.0, 20.0], "rig": list("aabb"), "lift": [-0.52, 0.7, 11.25, 10.6]}
)
COLUMNS = {"inputs": ["speed", "rig"], "targets": ["lift"]}
ALIGNED = TABLE.to_string(index=False) + "\n"
HEADERLESS = TABLE.to_csv(index=False, header=False)
WITH_SPACES = TABLE.assign(rig=["rig a", "rig a", "old rig b", "old rig b"])


@pytest.mark.parametrize(
    "content",
    [
        ALIGNED,
        ALIGNED.replace("\n", "\r\n"),
        ALIGNED.replace(".", ","),
        ALIGNED.replace("lift\n", "lift\n----- --- -----\n"),
        ALIGNED.replace("lift\n", "lift\n  m/s   -     N\n"),
        "Lift by speed and rig, 3 March\n\n" + ALIGNED + "# end of run 4\nMeasured on Monday\n",
        TABLE.to_string(),
        TABLE.to_csv(index=False, sep=" "),
        "# " + TABLE.to_csv(index=False, sep=" "),
        "# " + TABLE.to_csv(index=False),
        '"speed" "rig" "lift"\n'
        + TABLE.set_axis(list("1234")).to_csv(sep=" ", header=False, quoting=2),
    ],
)
def test_aligned_text_equals_csv(write_file, content):
    assert_same_data(read_table(write_file(content), **COLUMNS), read_table(TABLE, **COLUMNS))


def test_aligned_text_allows_spaces_in_cells_and_headers(write_file):
    table = WITH_SPACES.rename(columns={"speed": "tow speed"})
    columns = {"inputs": ["tow speed", "rig"], "targets": ["lift"]}
    for content in (table.to_string(index=False, col_space=12), table.to_csv(index=False, sep=" ")):
        assert_same_data(read_table(write_file(content), **columns), read_table(table, **columns))


def test_aligned_text_keeps_position_of_empty_cell(write_file):
    content = "x    a      b     note\n1    1.5    2.5\n2           3.5   late start\n"
    observations = read_table(write_file(content), inputs="x", targets=["a", "b"])
    np.testing.assert_array_equal(observations["y"], [[1.5, 2.5], [np.nan, 3.5]])


def test_aligned_text_reads_timestamp_as_one_cell(write_file):
    content = "time y\n2024-01-01 06:00 1.5\n2024-01-01 18:00 2.5\n"
    observations = read_table(write_file(content), inputs="time", targets="y")
    assert observations["x"].values.ravel().tolist() == [19723.25, 19723.75]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("speed rig lift\n1.5 a 0.5\n1.5 0.7\n", "row 3 does not have the header's 3 cells"),
        (ALIGNED.replace("0.70", "0.7o"), "row 3, column 'lift': '0.7o'"),
        (ALIGNED.replace("lift", "lfit"), "did you mean 'lfit'"),
        (TABLE.to_csv(index=False, header=list("uvw")), "choose from: 'u', 'v', 'w'"),
    ],
)
def test_aligned_text_errors_name_the_cause(write_file, content, message):
    with pytest.raises(UserError, match=message):
        read_table(write_file(content), **COLUMNS)


HEADERLESS_FILES = [
    HEADERLESS,
    "Wind tunnel results\n\n" + HEADERLESS,
    HEADERLESS.replace(",", ";").replace(".", ","),
    HEADERLESS.replace(",", "\t"),
    TABLE.to_string(index=False, header=False),
]


@pytest.mark.parametrize("content", HEADERLESS_FILES)
def test_missing_header_error_suggests_column_names(write_file, content):
    with pytest.raises(UserError, match=r"table\.csv: has no header.*--column-names"):
        read_table(write_file(content), **COLUMNS)


@pytest.mark.parametrize(
    "content",
    [*HEADERLESS_FILES, "u,v,w\n" + HEADERLESS, "# u, v, w\n" + ALIGNED.split("\n", 1)[1]],
)
def test_column_names_replace_the_header(write_file, content):
    observations = read_table(write_file(content), column_names=list(TABLE), **COLUMNS)
    assert_same_data(observations, read_table(TABLE, **COLUMNS))


def test_column_names_keep_row_numbers_and_incomplete_first_row(write_file):
    settings = {"column_names": ["x", "a", "b"], "inputs": "x", "targets": ["a", "b"]}
    source = load_source("table")
    observations = source.load([write_file("1,5,\n2,6,7\n")], source.settings_type.parse(settings))
    assert observations["source_row"].values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n4,5,6\n", "2 names, but the rows have 3 cells"),
        ("1 2 3\n4 5 6\n", "2 names, but the rows have 3 cells"),
        ("1,2\n4,5,6\n", "row 2 has more cells"),
        ("1 2\n4\n", "row 2 has 1 cells for 2"),
    ],
)
def test_column_names_must_match_the_width(write_file, content, message):
    with pytest.raises(UserError, match=message):
        read_table(write_file(content), column_names=["x", "y"], inputs="x", targets="y")
