"""Oversized input is rejected under a memory limit, and a failed write preserves old output."""

import os
import resource
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray as xr
from factories import make_observations, simulate_wave

from secondguess import fit, load, read_table
from secondguess.cli import main
from secondguess.core.errors import UserError
from secondguess.core.limits import LIMITS

READER_SCRIPT = """
import pathlib, resource, sys
import pyarrow.dataset, zarr
from secondguess import read_table
from secondguess.core.errors import UserError
from secondguess.datasets.signals.readers import read_recording

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        if path.stem == "recording":
            read_recording(path, [0], "signal")
        else:
            read_table(path, inputs=["x"], targets=["y"])
    except UserError as error:
        print(error)
"""
EXPECTED_ERRORS = {
    "long.csv": "10,001,000 rows, and the limit is 10,000,000",
    "wide.csv": "6,002 columns",
    "huge.csv": "3,000,000,000 bytes",
    "labels.csv": "the input 'x': has 2,001 categories",
    "long.parquet": "11,000,000 rows",
    "grid.zarr": "10,000,000,000 rows",
    "far.xlsx": "limit",
    "recording.npy": "200,000,000 samples",
    "recording.h5": "10,000,000,000 samples",
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
def test_readers_reject_oversized_input_within_one_gigabyte(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_bytes(b"x,y\n" + b"1,2\n" * 10_001_000)
    (tmp_path / "wide.csv").write_text("x,y" + ",z" * 6000 + "\n1,2" + ",3" * 6000)
    (tmp_path / "huge.csv").touch()
    os.truncate("huge.csv", 3 * 10**9)
    pd.DataFrame({"x": [f"rig {index}" for index in range(2001)], "y": 1.0}).to_csv("labels.csv")
    zeros = pa.array(np.zeros(11_000_000, np.int8))
    pyarrow.parquet.write_table(pa.table({"x": zeros, "y": zeros}), "long.parquet")
    axis = xr.DataArray(np.arange(1e5), dims="x").chunk()
    grid = (axis * axis.rename(x="repeat")).to_dataset(name="y")
    grid.to_zarr("grid.zarr", zarr_format=2, compute=False)
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["B1"], workbook.active["XFD1048576"] = "x", "y", "."
    workbook.save("far.xlsx")
    np.lib.format.open_memmap("recording.npy", "w+", np.int8, (2 * 10**8,))
    with h5py.File("recording.h5", "w") as file:
        file.create_dataset("signal", (10**10,), "f4", chunks=True)

    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # the default pool reserves 1 GB
    output = subprocess.check_output(
        [sys.executable, "-c", READER_SCRIPT, *EXPECTED_ERRORS], text=True, timeout=60
    )
    for line, expected in zip(output.splitlines(), EXPECTED_ERRORS.values(), strict=True):
        assert expected in line


def test_workbook_is_rejected_by_uncompressed_size(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 10**6)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
        workbook.writestr("xl/worksheets/sheet1.xml", " " * 10**7)
    with pytest.raises(UserError, match="10,000,000 bytes"):
        read_table(tmp_path / "a.xlsx", inputs=["x"], targets=["y"])


@pytest.fixture
def read_outputs(tmp_path, monkeypatch):
    """Create a model and an output file, and return a function that reads every file."""
    monkeypatch.chdir(tmp_path)
    x, y = simulate_wave()
    pd.DataFrame({"x0": x, "y0": y[:, 0]}).to_csv("runs.csv", index=False)
    fit(make_observations(x, y), "pair", epochs=1).save("model")
    (tmp_path / "out.csv").write_text("earlier")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


FIT_COMMAND = "fit runs.csv --inputs x0 --targets y0 --method ensemble --set epochs=1 --out"


@pytest.mark.parametrize(
    "command", [f"{FIT_COMMAND} model", "predict model runs.csv --out out.csv"]
)
def test_failed_write_names_the_file_and_keeps_existing_output(read_outputs, command):
    original_files, limits = read_outputs(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(SystemExit, match=f"cannot write: .*{command.split()[-1]}'"):
            main(command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_outputs() == original_files
    assert load("model").method == "pair"


@pytest.mark.usefixtures("read_outputs")
def test_fit_rejects_unwritable_output_before_training():
    with pytest.raises(SystemExit, match=r"out\.csv is not a writable directory"):
        main([*FIT_COMMAND.replace("runs.csv", "absent.csv").split(), "out.csv/model"])
