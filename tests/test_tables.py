"""Delimited text is read exactly, and its errors name their file, row and column."""

import numpy as np
import pandas as pd
import pytest
from factories import assert_same_data
from hypothesis import given
from hypothesis import strategies as st

from secondguess import read_table
from secondguess.core.errors import UserError
from secondguess.core.observations import get_repeats, get_schema

CLEAN_CSV = "speed,rig,lift\n1,a,0.5\n2,b,0.7\n1,a,0.6\n"
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
COLUMNS = {"inputs": ["speed", "rig"], "targets": ["lift"]}


def test_read_table_groups_equal_inputs_as_repeats(write_file):
    observations = read_table(write_file(CLEAN_CSV), **COLUMNS)
    assert observations["x"].values.tolist() == [[1, 0], [2, 1]]
    assert observations["condition_of"].values.tolist() == [0, 1, 0]
    assert get_schema(observations).inputs[1].categories == ("a", "b")


def test_group_separates_rows_with_equal_inputs(write_file):
    table = write_file("x,part,y\n1,p,1\n1,q,2\n1,p,3\n2,p,4\n")
    observations = read_table(table, inputs=["x"], targets=["y"], group="part")
    assert observations["condition_of"].values.tolist() == [0, 1, 0, 2]
    assert observations["group"].values.tolist() == [0, 1, 0]


def test_read_table_joins_files_with_side_by_side_repeats_and_gaps(write_file, caplog):
    files = [
        write_file("x,a,b,z\n1,1,2,9\n2,,,\n"),
        write_file("z,b,a,x\n,NA,3,1.0\n8,,,3\n", "more.csv"),
    ]
    observations = read_table(files, inputs=["x"], targets={"y": ["a", "b"], "z": ["z"]})
    y, measured_conditions = get_repeats(observations, "y")
    assert (y.values.tolist(), measured_conditions.tolist()) == ([1, 2, 3], [0])
    assert get_repeats(observations, "z")[0].values.tolist() == [9, 8]
    assert "Left out 1 of 4 rows, which hold no measurement" in caplog.text
    assert "table.csv, row 3." in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV.replace("\n", "\r\n"),
        "\ufeff" + CLEAN_CSV,
        CLEAN_CSV.replace("a,0.6", "ａ,0.6"),
        CLEAN_CSV.replace(",", ", "),
        CLEAN_CSV.replace("\n2", "\n\n,,\n2"),
        CLEAN_CSV.replace("1,a,0.6", '1.0,"a",6e-1'),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", "|"),
        GERMAN_CSV,
        "sep=;\n" + GERMAN_CSV,
        CLEAN_CSV.replace("0.5", '"0,5"').replace("0.6", '"0,6"').replace("0.7", '"0,7"'),
        CLEAN_CSV.replace("0.7", "０．７"),
        CLEAN_CSV.encode("utf-16"),
        ("Größe, 20 °C\n" + GERMAN_CSV).encode("cp1252"),
        "Lift, by speed, and rig, in March\nspeed,fast\n\n" + CLEAN_CSV,
        CLEAN_CSV.replace("speed,rig,lift", " Speed ,RIG\u00a0,Lift"),
        CLEAN_CSV.replace("lift\n", "lift\nm/s,,N\n"),
        CLEAN_CSV.replace("\n2", "\nspeed,rig,lift\n2"),
        CLEAN_CSV.replace("5\n", "5,,\n"),
        CLEAN_CSV + ",Total,1.8\n",
        CLEAN_CSV + "\nMeasured on Monday\n",
        *(
            CLEAN_CSV + f"3,c,{marker}\n"
            for marker in ["", "NaN", "n/a", "-", "FAILED", "#DIV/0!", "?"]
        ),
    ],
)
def test_read_table_ignores_formatting_differences(write_file, content):
    expected = read_table(write_file(CLEAN_CSV), **COLUMNS)
    assert_same_data(read_table(write_file(content), **COLUMNS), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_CSV.replace("0.7", "0.7x"), "row 3, column 'lift': '0.7x': this is not a number"),
        (CLEAN_CSV.replace("\n2,", "\n\n2o,"), "row 4, column 'speed': '2o': this is not a number"),
        (CLEAN_CSV.replace("\n2,", "\n,"), "row 3, column 'speed': '': an input needs a value"),
        (CLEAN_CSV.replace("a,0.6", "A,0.6"), "row 4, column 'rig': 'A': is this 'a'"),
        (CLEAN_CSV.replace("a,0.6", "a.,0.6"), "row 4, column 'rig': 'a.': is this 'a'"),
        (CLEAN_CSV.replace(",b,", ",3D,"), "must be declared categorical"),
        (CLEAN_CSV.replace("0.7", "inf"), "'inf': this is not a number"),
        (CLEAN_CSV.replace("0.7", "1e999"), "not a finite number"),
        (CLEAN_CSV.replace("0.7", "0_7"), "'0_7': this is not a number"),
        (CLEAN_CSV.replace("1,a,0.5", "one,a,0.5"), "row 2, column 'speed': 'one'"),
        ("Title\n\n" + GERMAN_CSV.replace("0,7", "0,,7"), "row 5, column 'lift': '0,,7'"),
        ("Title\n" + GERMAN_CSV.replace("lift", "lfit"), "did you mean 'lfit'"),
        (CLEAN_CSV.replace("rig", "speed"), "two columns are named 'speed'"),
        (CLEAN_CSV.replace("0.7", "0,7"), "row 3 has more cells than the header's 3: '2,b,0,7'"),
        (CLEAN_CSV.replace("0.7", '"0,7"'), "row 3, column 'lift': '0,7'"),
        (CLEAN_CSV.replace("0.7", '"1,700"'), "row 3, column 'lift': '1,700': is the mark decimal"),
        (CLEAN_CSV.replace("0.7", '"0.7'), "stray quote"),
        (CLEAN_CSV.encode("utf-16-le"), "set `encoding`"),
        ("speed,rig,lift\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_read_table_names_file_and_cause_of_errors(write_file, content, message):
    with pytest.raises(UserError, match=rf"table\.csv.*{message}"):
        read_table(write_file(content), **COLUMNS)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;y\n1;1,234\n2;2,345", {}, [1.234, 2.345]),
        ("x;y\n1;1.234\n2;2.345", {}, [1.234, 2.345]),
        ("x;y\n1;1.234\n2;2.345,5", {}, [1234, 2345.5]),
        ("x;y\n1;−1 234,5\n2;2’345", {}, [-1234.5, 2345]),
        ('x,y\n"1,000.5","1,234"\n2,950', {}, [1234, 950]),
        ('x,y\n1,"1,234"\n2,950', {"decimal": "."}, [1234, 950]),
        ('x,y\n1,"1,234"\n2,950', {"decimal": ","}, [1.234, 950]),
        ('x,y\n1,"1,234"\n2,950', {}, None),
        ("x;y\n1;1.234\n2;950", {}, None),
        ("x;y\n0,5;1.234\n2;2.345", {}, None),
    ],
)
def test_decimal_mark_is_inferred_or_rejected_as_ambiguous(write_file, content, options, expected):
    if expected is None:
        with pytest.raises(UserError, match=r"row 2, column 'y'.*Set `decimal`"):
            read_table(write_file(content), inputs="x", targets="y")
    else:
        observations = read_table(write_file(content), inputs="x", targets="y", **options)
        assert observations["y"].values.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("label", "encoding", "declared_encoding"),
    [("aØb€", "utf-8", None), ("Zürich", "cp1252", None), ("угол", "cp1251", "cp1251")],
)
def test_read_table_decodes_non_ascii_labels(write_file, label, encoding, declared_encoding):
    table = write_file(CLEAN_CSV.replace(",b,", f",{label},").encode(encoding))
    assert (
        label
        in get_schema(read_table(table, encoding=declared_encoding, **COLUMNS)).inputs[1].categories
    )


def test_read_table_distinguishes_headers_by_case_if_both_are_named(write_file):
    observations = read_table(write_file("T,t,y\n1,2,3\n"), inputs=["t", "T"], targets=["y"])
    assert observations["x"].values.tolist() == [[2, 1]]
    with pytest.raises(UserError, match="unknown column 't'"):
        read_table(write_file("T,y\n1,3\n"), inputs=["t", "T"], targets=["y"])


@pytest.mark.parametrize(
    ("measurements", "marker", "failed", "is_kept"),
    [
        (range(1, 9), -999, [], False),
        (range(1, 9), 9999, [], False),
        (range(1000, 9000, 1000), -999, [], False),
        (range(900, 1100, 25), 999, [], True),
        (range(-2000, 2000, 500), -999, [], True),
        (range(1, 9), "leak", ["Leak"], False),
        (range(1, 9), "-1.0", [-1], False),
    ],
)
def test_read_table_distinguishes_sentinels_from_measurements(
    write_file, caplog, measurements, marker, failed, is_kept
):
    table = pd.DataFrame({"x": range(9), "y": [*measurements, marker]}).to_csv(index=False)
    observations = read_table(write_file(table), inputs="x", targets="y", failed=failed)
    assert observations.sizes["measurement"] == 8 + is_kept
    assert ("Left out 1 of 9" in caplog.text) != is_kept


def test_read_table_keeps_categories_named_like_statistics(write_file):
    table = write_file("level,y\nmin,1\nmid,2\nmax,4\nMean,2.3\nSD,1.5\n")
    assert read_table(table, inputs="level", targets="y")["y"].values.ravel().tolist() == [1, 2, 4]


def test_read_table_rejects_duplicate_files_and_columns(write_file):
    with pytest.raises(UserError, match="given twice"):
        read_table([write_file(CLEAN_CSV)] * 2, **COLUMNS)
    with pytest.raises(UserError, match="'lift' is named twice"):
        read_table(write_file(CLEAN_CSV), inputs=["speed", "lift"], targets=["lift"])


FINITE_FLOATS = st.floats(-1e100, 1e100)


@given(
    st.lists(
        st.tuples(st.sampled_from([0.1, -2.5, 1.7e9 + 1e-3]) | FINITE_FLOATS, FINITE_FLOATS),
        min_size=1,
    )
)
def test_read_table_round_trips_floats_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    pd.DataFrame(rows, columns=["x", "y"]).to_csv(path, index=False)
    observations = read_table(path, inputs=["x"], targets=["y"], keep_copies=True)
    x = observations["x"].values[observations["condition_of"]]
    assert np.array_equal(np.hstack([x, observations["y"]]), rows)
    assert observations.sizes["condition"] == len({x for x, _ in rows})


@given(
    st.lists(st.tuples(st.integers(0, 3), st.floats(-1e6, 1e6)), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (",", ",")]),
    st.sampled_from(["utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Büro; 3,5 °C\n\n"]),
)
def test_read_table_ignores_separator_encoding_and_title(
    tmp_path_factory, rows, marks, encoding, title
):
    path, table = tmp_path_factory.mktemp("table") / "t.csv", pd.DataFrame(rows, columns=["x", "y"])
    text = table.to_csv(index=False, sep=marks[0], decimal=marks[1], float_format="%.17e")
    path.write_bytes((title + text).encode(encoding))
    assert_same_data(*(read_table(data, inputs="x", targets="y") for data in (path, table)))


@pytest.mark.parametrize("key", ["group", "identifier", "order", "batch"])
def test_read_table_does_not_overwrite_columns_with_key_values(key):
    x = pd.DataFrame({f"{key}s": [10.0, 20.0, 30.0]})
    y = pd.Series([4.0, 5.0, 7.0], name=f"{key}s_")
    observations = read_table(x, y, **{key: [1, 2, 3]})
    assert observations["x"].values.ravel().tolist() == [10, 20, 30]
    assert observations["y"].values.ravel().tolist() == [4, 5, 7]
