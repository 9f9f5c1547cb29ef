"""Observations record the file and row of each measurement."""

import numpy as np
import pandas as pd

from secondguess import read_table
from secondguess.core.observations import hash_observations, select_conditions
from secondguess.core.source_rows import format_row_ranges, format_source_rows
from secondguess.core.stores import open_store, write_store

COLUMNS = {"inputs": "x", "targets": "y"}
TABLE = pd.DataFrame({"x": [1, 2, 1], "y": [0.5, 0.7, 0.6]})


def test_source_rows_survive_selection_and_storage(write_file, tmp_path):
    files = [
        write_file("Title\nx,y\n1,5\n\n2,\n3,6\n", "runs.csv"),
        write_file("x,y\n3,7\n", "more.csv"),
    ]
    selected = select_conditions(read_table(files, **COLUMNS), np.array([False, True]))
    write_store(selected, tmp_path / "store.zarr")
    stored = open_store(tmp_path / "store.zarr")
    assert format_source_rows(stored, [0, 1]) == ["runs.csv, row 6", "more.csv, row 2"]
    assert stored.attrs["sources"] == ["runs.csv", "more.csv"]


def test_source_row_is_equal_for_side_by_side_repeats(write_file):
    observations = read_table(
        write_file("x,a,b\n1,5,6\n2,,7\n"), inputs="x", targets={"y": ["a", "b"]}
    )
    assert observations["source_row"].values.tolist() == [2, 2, 3]


def test_sources_with_equal_names_keep_their_parent_directory(write_file, tmp_path):
    for directory in ("monday", "tuesday"):
        (tmp_path / directory).mkdir()
    files = [
        write_file("x,y\n1,5\n", "monday/runs.csv"),
        write_file("x,y\n1,6\n", "tuesday/runs.csv"),
    ]
    assert read_table(files, **COLUMNS).attrs["sources"] == ["monday/runs.csv", "tuesday/runs.csv"]


def test_source_rows_in_memory_use_the_index(write_file):
    assert format_source_rows(read_table(TABLE[1:], **COLUMNS), [0]) == ["row 1"]
    mixed = read_table([write_file("x,y\n1,5\n"), TABLE], **COLUMNS)
    assert format_source_rows(mixed, [0, 3]) == ["table.csv, row 2", "table 2, row 2"]


def test_source_rows_are_optional_and_not_hashed():
    observations = read_table(TABLE, **COLUMNS)
    without_source = observations.drop_vars(["source_row", "source_index"])
    assert format_source_rows(without_source, [2]) == ["measurement 2"]
    assert hash_observations(without_source) == hash_observations(observations)


def test_format_row_ranges_merges_consecutive_rows_and_truncates():
    text = format_row_ranges(["a", "b"], np.array([0, 0, 0, 1]), np.array([4, 9, 10, 11]))
    assert text == "a, rows 4, 9–10; b, row 11"
    assert format_row_ranges([""], np.zeros(21, int), np.arange(0, 42, 2)).endswith("36, 38, …")
