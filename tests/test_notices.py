"""Readers return their warnings, and the outer layers log each of them once."""

import logging

import numpy as np
import pandas as pd

from secondguess import read_table
from secondguess.datasets.notices import log_notices
from secondguess.datasets.tables.pipeline import read_observations
from secondguess.datasets.tables.readers import read_file
from secondguess.datasets.tables.readers.conventions import decode_values
from secondguess.datasets.tables.schema import RequiredColumns

COLUMNS = {"inputs": "x", "targets": "y"}
CONTENT = "x,y\nm/s,N\n1,5\n2,\n3,6\n"
WARNINGS = [
    "table.csv: took row 2 for a row of units.",
    "Left out 1 of 3 rows, which hold no measurement: table.csv, row 4.",
]


def test_readers_return_warnings_without_logging(write_file, caplog):
    path = write_file(CONTENT)
    assert read_observations([path], **COLUMNS).attrs["notices"] == WARNINGS
    assert read_file(path, RequiredColumns(["x"])).warnings == WARNINGS[:1]
    _, warnings = decode_values("y", np.array([-1.0, 1.0]), {"valid_min": 0})
    assert warnings == ["Read 1 value(s) of 'y' as missing: outside its valid range."]
    assert not caplog.messages


def test_read_table_logs_each_notice_once(write_file, caplog):
    observations = read_table(write_file(CONTENT), **COLUMNS)
    read_table(observations)
    log_notices(observations.assign_attrs(about="As a plugin source returns them."))
    assert caplog.messages == observations.attrs["notices"] == WARNINGS


def test_read_table_logs_drift_results_by_severity(caplog):
    caplog.set_level(logging.INFO, "secondguess")
    table = pd.DataFrame({"x": np.tile(np.arange(30), 2), "day": np.repeat([0, 1], 30)})
    table[["stable", "shifted"]] = np.random.default_rng(0).normal(size=(60, 2))
    table["shifted"] += 5 * table["day"]
    attributes = read_table(table, inputs="x", targets=["stable", "shifted"], batch="day").attrs
    assert caplog.messages == attributes["drift"]
    assert [record.levelno for record in caplog.records] == [logging.INFO, logging.WARNING]
    assert attributes["notices"] == attributes["drift"][1:]
