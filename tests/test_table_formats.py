"""Workbooks, Parquet, NetCDF and zarr give the same observations as a CSV file."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
import zarr
from factories import assert_same_data
from scipy.io import netcdf_file

from secondguess import read_table
from secondguess.core.errors import UserError
from secondguess.core.files import hash_path

TABLE = pd.DataFrame(
    {"speed": [1.234, 1.234, 2.0, 2.0], "rig": [1, 1, 2, 2], "lift": [0.1, 0.3, np.nan, 1.1]}
)
COLUMNS = {"inputs": ["speed", "rig"], "targets": ["lift"], "categorical": ["rig"]}
WRITERS = {
    "a.tsv": lambda table, path: table.to_csv(path, sep="\t"),
    "a.XLSX": lambda table, path: table.to_excel(path, startrow=3, startcol=2, engine="openpyxl"),
    "a.parquet": lambda table, path: table.astype("float32").set_index("speed").to_parquet(path),
    "classic.nc": lambda table, path: table.to_xarray().to_netcdf(path, engine="scipy"),
    "a.nc": lambda table, path: table.to_xarray().to_netcdf(path, engine="h5netcdf"),
    "a.zarr": lambda table, path: table.to_xarray().to_zarr(path, consolidated=False),
    "old.zarr": lambda table, path: table.to_xarray().to_zarr(path, zarr_format=2),
}


@pytest.fixture
def csv_observations(write_file):
    return read_table(write_file(TABLE.to_csv(index=False)), **COLUMNS)


def write_workbook(path, merged_ranges=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged_ranges:
            sheet.merge_cells(cells)
    workbook.save(path)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_read_table_reads_each_format_alone_and_mixed(csv_observations, write_file, tmp_path, name):
    WRITERS[name](TABLE, tmp_path / name)
    assert_same_data(read_table(tmp_path / name, **COLUMNS), csv_observations)
    WRITERS[name](TABLE[:1], tmp_path / f"first {name}")
    remainder = write_file(TABLE[1:].to_csv(sep=";", decimal=","), "rest.csv")
    assert_same_data(
        read_table([tmp_path / f"first {name}", remainder], **COLUMNS), csv_observations
    )


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.nc", "a.zarr"])
def test_read_table_names_damaged_file(write_file, name):
    with pytest.raises(UserError, match=f"{name}: (is damaged|cannot be read)"):
        read_table(write_file("speed,rig,lift", name), **COLUMNS)


def test_workbook_sheet_is_selected_by_columns_or_name(csv_observations, tmp_path):
    header, rows = list(TABLE), TABLE.astype(object).fillna("failed").values.tolist()
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["lift"]], Runs=[header, *rows])
    assert_same_data(read_table(path, **COLUMNS), csv_observations)

    path = write_workbook(tmp_path / "b.xlsx", May=[header, *rows[:2]], June=[header, *rows[2:]])
    with pytest.raises(UserError, match="'May', 'June' all have these columns; set `sheets`"):
        read_table(path, **COLUMNS)
    assert_same_data(read_table(path, sheets=["May", "June"], **COLUMNS), csv_observations)
    with pytest.raises(UserError, match="did you mean 'June'"):
        read_table(path, sheets="Juin", **COLUMNS)


def test_workbook_error_names_spreadsheet_row(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Runs=[[], [], list(TABLE), [1, 1, 2], [1, 1, "2.o"]])
    with pytest.raises(UserError, match=r"sheet 'Runs': row 5, column 'lift': '2\.o'"):
        read_table(path, **COLUMNS)


def test_workbook_fills_merged_inputs_but_not_targets(tmp_path):
    rows = [list(TABLE), [1, 1, 0.1], [None, 1, 0.2], [2, 1, 0.3], [2, 1, None]]
    path = write_workbook(tmp_path / "a.xlsx", ["A2:A3", "C4:C5"], Runs=rows)
    observations = read_table(path, **COLUMNS)
    assert observations["condition_of"].values.tolist() == [0, 0, 1]


def test_workbook_applies_decimal_comma_only_to_text_cells(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Runs=[list(TABLE), [1, 1, 1.234], [1, 1, "1.234,5"]])
    for decimal in (None, ","):
        observations = read_table(path, decimal=decimal, **COLUMNS)
        assert observations["y"].values.ravel().tolist() == [1.234, 1234.5]


def test_netcdf_extra_dimension_holds_repeats(tmp_path):
    lift = np.random.default_rng(0).random((2, 2, 3))
    grid = xr.Dataset(
        {"lift": (("speed", "rig", "repeat"), lift), "drag": (("speed", "rig"), lift[..., 0])},
        {"speed": [1.0, 2.0], "rig": [b"a", b"b"]},
    )
    grid.to_netcdf(tmp_path / "a.nc")
    observations = read_table(tmp_path / "a.nc", inputs=["speed", "rig"], targets=["lift"])
    assert observations["x"].values.tolist() == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert observations["condition_of"].values.tolist() == np.repeat(range(4), 3).tolist()
    np.testing.assert_array_equal(observations["y"].values.ravel(), lift.ravel())
    with pytest.raises(UserError, match="'drag' does not vary along 'repeat'"):
        read_table(grid, inputs=["speed", "rig"], targets=["lift", "drag"])


def test_hash_path_detects_changed_zarr_value(tmp_path):
    for name, table in {"a": TABLE, "same": TABLE, "other": TABLE.replace(0.3, 0.4)}.items():
        WRITERS["a.zarr"](table, tmp_path / name)
    assert (
        hash_path(tmp_path / "a") == hash_path(tmp_path / "same") != hash_path(tmp_path / "other")
    )


def read_target(path):
    return read_table(path, inputs=["x"], targets=["y"])["y"].values.ravel().tolist()


def write_netcdf(path, values, dtype, **attributes):
    """Write `values` and their attributes verbatim, without xarray's encoding."""
    with netcdf_file(path, "w") as file:
        file.createDimension("x", len(values))
        file.createVariable("x", "d", ["x"])[:] = range(len(values))
        variable = file.createVariable("y", np.dtype(dtype), ["x"])
        variable[:] = values
        for key, value in attributes.items():
            setattr(variable, key, value)
    return path


@pytest.mark.parametrize(
    ("dtype", "stored", "attributes", "expected"),
    [
        ("f4", [0.1, 9.969209968386869e36, 2], {}, [0.1, 2]),
        ("f8", [0.1, 9.969209968386869e36, 2], {}, [0.1, 2]),
        ("i2", [1, -32767, 2], {"scale_factor": 0.5}, [0.5, 1]),
        ("i4", [1, -2147483647, 2], {}, [1, 2]),
        ("i1", [1, -127], {}, [1, -127]),
        ("i2", [-7, -32767, -5], {"_FillValue": np.int16(-5)}, [-7, -32767]),
        ("f4", [1, -7.7, -8], {"missing_value": np.array([-7.7, -8])}, [1]),
        ("f4", [-1, 0, 0.1, 0.2], {"valid_range": np.array([0, 0.1])}, [0, 0.1]),
        ("f8", [-1, 0, 5], {"valid_min": 0}, [0, 5]),
        ("i2", [10, 11], {"valid_max": np.int16(10), "add_offset": 100.0}, [110]),
        ("i2", [10, 11], {"valid_max": 110.5, "add_offset": 100.0}, [110]),
        ("i2", [20000], {"scale_factor": np.int16(10)}, [200000]),
        ("i1", [-56, -1], {"_Unsigned": "true", "valid_max": np.int8(-2)}, [200]),
        ("i1", [-56, -1], {"valid_range": np.array([0, 250], "i2")}, [200]),
    ],
)
def test_netcdf_follows_attribute_conventions(tmp_path, dtype, stored, attributes, expected):
    assert read_target(write_netcdf(tmp_path / "a.nc", stored, dtype, **attributes)) == expected


def test_netcdf4_unwritten_values_are_missing(tmp_path):
    table = xr.Dataset({"y": ("x", np.array([7, 65535], "u2"))}, {"x": [1, 2]})
    table.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert read_target(tmp_path / "a.nc") == [7]


@pytest.mark.parametrize(
    "encoding",
    [
        {"units": "days since 2000-01-01", "calendar": "360_day"},
        {"units": "days since 2000-01-01", "calendar": "noleap"},
        {"units": "months since 2000-01-01"},
    ],
)
def test_netcdf_non_gregorian_time_is_ignored_or_numeric(tmp_path, encoding):
    time = ("time", [0, 59], encoding)
    table = xr.Dataset({"x": ("time", [1, 2]), "y": ("time", [3, 4])}, {"time": time})
    table.to_netcdf(tmp_path / "a.nc")
    assert read_target(tmp_path / "a.nc") == [3, 4]
    observations = read_table(tmp_path / "a.nc", inputs=["time"], targets=["y"])
    assert observations["x"].values.ravel().tolist() == [0, 59]


def test_netcdf_gregorian_time_is_decoded(tmp_path):
    time = ("time", [0, 2], {"units": "days since 2000-01-01"})
    table = xr.Dataset({"x": ("time", [1, 2]), "y": ("time", [3, 4])}, {"time": time})
    table.to_netcdf(tmp_path / "a.nc")
    observations = read_table(tmp_path / "a.nc", inputs=["x"], targets=["y"], order="time")
    assert observations["order"].values.tolist() == [0, 48]


def write_plain_zarr(path, zarr_format, dimensions, **attributes):
    group = zarr.create_group(path, zarr_format=zarr_format)
    options = {"dimension_names": dimensions, "attributes": attributes}
    if zarr_format == 2:
        options = {
            "attributes": attributes | ({"_ARRAY_DIMENSIONS": dimensions} if dimensions else {})
        }
    group.create_array("x", data=np.arange(4), **options)
    group.create_array("y", data=np.array([0.0, 0, 5, 0]), chunks=(2,), **options)
    return path


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_plain_zarr_keeps_zeros(tmp_path, zarr_format):
    assert read_target(write_plain_zarr(tmp_path / "a.zarr", zarr_format, ["row"])) == [0, 0, 5, 0]


def test_plain_zarr_honours_fill_attribute(tmp_path):
    assert read_target(write_plain_zarr(tmp_path / "a.zarr", 2, ["row"], _FillValue=5)) == [0, 0, 0]


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", [{"_FillValue": -5}, {"_FillValue": 0, "add_offset": -1.0}])
def test_zarr_honours_xarray_fill_value(tmp_path, zarr_format, encoding):
    table = xr.Dataset({"y": ("x", [0, np.nan, 2])}, {"x": [0, 1, 2]})
    table["y"].encoding = encoding | {"dtype": "i2"}
    table.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False)
    assert read_target(tmp_path / "a.zarr") == [0, 2]


@pytest.mark.parametrize(("zarr_format", "dimensions"), [(2, None), (3, None), (3, [None])])
def test_zarr_without_dimension_names_is_rejected(tmp_path, zarr_format, dimensions):
    store = write_plain_zarr(tmp_path / "a.zarr", zarr_format, dimensions)
    with pytest.raises(UserError, match=r"a\.zarr: the array '.' has no dimension names"):
        read_target(store)
    with pytest.raises(UserError, match="is a single zarr array"):
        read_target(store / "y")


@pytest.mark.parametrize("name", ["a.parquet", "runs"])
@pytest.mark.parametrize("values", [[1, 10, 2], [-0.5, 1e-7, 2.0]])
def test_parquet_partition_key_stays_numeric(tmp_path, name, values):
    table = pd.DataFrame({"x": values, "rig": ["a", "b", "b"], "y": [1.0, 2, 3]})
    table.to_parquet(tmp_path / name, partition_cols=["x", "rig"])
    columns = {"inputs": ["x", "rig"], "targets": ["y"]}
    assert_same_data(read_table(tmp_path / name, **columns), read_table(table, **columns))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_workbook_hidden_sheet_is_read_only_by_name(tmp_path, state):
    def write_sheets(visible_header):
        sheets = {"Old": [["x", "y", "note"], [1, 2]], "New": [visible_header, [1, 3]]}
        workbook = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", **sheets))
        workbook["Old"].sheet_state = state
        workbook.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    assert read_target(write_sheets(["x", "y"])) == [3]
    path = write_sheets(["x", "y (N)"])
    with pytest.raises(UserError, match="only hidden sheets have these columns: 'Old'"):
        read_target(path)
    assert read_table(path, inputs=["x"], targets=["y"], sheets="Old")["y"].item() == 2


def test_excel_hidden_rows_are_reported(tmp_path, caplog):
    rows = [["title"], ["x", "y"], [1, 5], [2, 7], [3, 4]]
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["a"]] * 5, Runs=rows)
    workbook = openpyxl.load_workbook(path)
    for sheet, row in [("Runs", 1), ("Runs", 4), ("Runs", 9), ("Notes", 3)]:
        workbook[sheet].row_dimensions[row].hidden = True
    workbook.save(tmp_path / "a.xlsx")
    assert read_target(tmp_path / "a.xlsx") == [5, 7, 4]
    assert "sheet 'Runs': read 1 hidden row(s) (row 4)" in caplog.text


def test_opendocument_hidden_rows_are_reported(tmp_path, caplog):
    def format_row(cells, attributes=""):
        cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
        return f"<table:table-row {attributes}>{''.join(map(cell.format, cells))}</table:table-row>"

    rows = format_row("xy") + format_row("15", 'table:number-rows-repeated="2"')
    rows += format_row("27", 'table:visibility="filter"')
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Runs">{rows}</table:table>')
    assert read_target(tmp_path / "a.ods") == [5, 5, 7]
    assert "read 1 hidden row(s) (row 4)" in caplog.text


def test_column_names_apply_to_headerless_sheet(csv_observations, tmp_path):
    rows = TABLE.astype(object).fillna("failed").values.tolist()
    path = write_workbook(tmp_path / "a.xlsx", Runs=rows)
    with pytest.raises(UserError, match="has no header"):
        read_table(path, **COLUMNS)
    assert_same_data(read_table(path, column_names=list(TABLE), **COLUMNS), csv_observations)
    path = write_workbook(tmp_path / "b.xlsx", May=rows, June=rows)
    with pytest.raises(UserError, match="set `sheets`"):
        read_table(path, column_names=list(TABLE), **COLUMNS)
