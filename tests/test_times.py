"""Dates as inputs, and durations as the run order."""

import io

import numpy as np
import pandas as pd
import pytest

from secondguess import fit, read_table
from secondguess.cli import main
from secondguess.core.errors import UserError
from secondguess.core.observations import get_schema

DATES = pd.Series(pd.date_range("2024-01-05", periods=12, freq="3D").repeat(2))
DAYS = 19727 + 3.0 * np.arange(12)
Y = np.repeat(np.arange(12.0), 2) + np.random.default_rng(0).normal(0, 0.05, 24)
COLUMNS = {"inputs": "day", "targets": "y"}


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y"),
        *("%d-%m-%Y %H:%M", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"),
    ],
)
def test_date_text_is_read_as_days(write_file, date_format):
    table = pd.DataFrame({"day": DATES.dt.strftime(date_format), "y": Y})
    observations = read_table(write_file(table.to_csv(index=False)), **COLUMNS)
    np.testing.assert_array_equal(observations["x"].values.ravel(), DAYS)


@pytest.mark.parametrize(
    "dates", [DATES, DATES.dt.date, DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")]
)
def test_date_dtypes_are_read_as_days(dates):
    observations = read_table({"day": dates, "y": Y}, **COLUMNS)
    np.testing.assert_array_equal(observations["x"].values.ravel(), DAYS)


def test_dates_can_be_declared_categorical():
    observations = read_table({"day": DATES, "y": Y}, categorical="day", **COLUMNS)
    assert len(get_schema(observations).inputs[0].categories) == 12


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/02/2024"], "row 2, column 'day'.*is the day or the month first"),
        (["13/02/2024", "02/14/2024"], "row [23], column 'day'.*not a date in the format"),
        (["2024-02-28", "2024-02-30"], "row 3, column 'day': '2024-02-30'"),
        (["2024-02-28", ""], "row 3, column 'day': ''"),
        (["5 Jan 2024", "6"], "row 3, column 'day': '6'"),
    ],
)
def test_date_error_names_ambiguous_or_invalid_cell(write_file, cells, message):
    with pytest.raises(UserError, match=message):
        read_table(
            write_file(pd.DataFrame({"day": cells, "y": [1, 2]}).to_csv(index=False)), **COLUMNS
        )


def test_saved_model_predicts_at_dates(write_file, tmp_path, capsys):
    observations = read_table({"day": DATES, "y": Y}, **COLUMNS)
    model = fit(observations, method="gp")
    np.testing.assert_allclose(model.predict(observations)["mean"][:, 0], range(12), atol=0.2)
    with pytest.raises(UserError, match="'45300': this is not a date"):
        model.predict(write_file("day\n45300\n"))

    model.save(tmp_path / "model")
    arguments = [tmp_path / "model", write_file("21.01.2024 12:00\n"), "--column-names", "day"]
    main(["predict", *map(str, arguments)])
    predictions = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predictions["day"].tolist() == ["21.01.2024 12:00"]
    assert predictions["y_mean"].item() == pytest.approx(5.5, abs=0.2)


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["0:00:00", "1:30:00", "26:00:00"], [0, 1.5, 26]),
        (["9:00", "10:30", "35:00"], [0, 1.5, 26]),
        (["0:00", "45:00", "1:30:00"], [0, 0.75, 1.5]),
        (["0", "90 min", "1,5 days"], [0, 1.5, 36]),
        (["0:00:00", "1:30:00", "1 day, 2:00:00"], [0, 1.5, 26]),
        (["PT0S", "PT1H30M", "P1DT2H"], [0, 1.5, 26]),
        (["11:00 AM", "12:30 PM", "1:00 PM"], [0, 1.5, 2]),
        (pd.to_timedelta([0, 1.5, 26], unit="h"), [0, 1.5, 26]),
        (pd.to_timedelta([0, 24, 48], unit="h"), [0, 24, 48]),
    ],
)
def test_order_converts_durations_to_hours(cells, hours):
    table = {"day": [1, 1, 1], "y": [1, 2, 4], "elapsed": cells}
    assert read_table(table, order="elapsed", **COLUMNS)["order"].values.tolist() == hours


def test_order_rejects_duration_without_unit():
    table = {"day": [1, 1], "y": [1, 2], "elapsed": ["5 min", "10"]}
    with pytest.raises(UserError, match="row 1, column 'elapsed': '10': this is not a duration"):
        read_table(table, order="elapsed", **COLUMNS)
