"""Parse a column of cells as numbers, labels, dates or durations. Every error names its cell."""

import re
import warnings
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.datasets.tables.table import INDEX_LEVELS

MISSING_MARKERS = {
    *("", "-", "--", "---", "–", "—", "−", "?", ".", "x", "*"),
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nd", "n.d.", "null", "none", "missing"),
    *("fail", "failed", "error", "err", "invalid", "aborted", "skipped"),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
}
FULL_WIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}
MAX_MAGNITUDE = 1e100  # so that variances stay finite
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?i)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}|\d{{4}}-[01]\d"
    rf"|\d\d?[- ]{MONTH}[- ](?:\d\d){{1,2}}|{MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d.*)?"
)
COMPACT_OR_VERBOSE_TIMESTAMP = r"\d{8}T|\w+,? \w+ .*\d{4}"  # 20240331T1405; Sun, 31 Mar 2024
DAY_AND_MONTH = r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ][A-Za-z]+[- ])"
CLOCK = r"^(?P<first>\d+):(?P<second>[0-5]\d(?:\.\d+)?)(?::(?P<third>[0-5]\d(?:\.\d+)?))?$"
DURATION = r"(?i)P[T\d].*|.*\d *[a-zµ]+.*"
CLOCK_OR_UNIT = r"\d:\d|\d *[a-df-zA-DF-Zµ]"  # an e after a digit is an exponent
DATE_HINT = "write it year first, as 2024-03-31 14:05"
EPOCH, HOUR, DAY = pd.Timestamp(0, tz="UTC"), pd.Timedelta(hours=1), pd.Timedelta(days=1)


def check_cells(cells: pd.Series, is_invalid: Mask, reason: str) -> None:
    """Raise a `UserError` with `reason` at the first of `cells` that `is_invalid` marks, if any."""
    if not is_invalid.any():
        return
    index = is_invalid.argmax()
    label, value = cells.index[index], str(cells.iloc[index])
    row = "{}: row {}".format(*label) if cells.index.names == INDEX_LEVELS else f"row {label}"
    total = f" ({is_invalid.sum()} rows in all)" if is_invalid.sum() > 1 else ""
    raise UserError(f"{row}, column {cells.name!r}: {value!r}: {reason}{total}")


def convert_to_text(cells: pd.Series) -> pd.Series:
    """Return `cells` as stripped strings, which are empty where a value is missing."""
    return cells.astype("str").fillna("").str.strip()


def has_numeric_prefix(cell: str) -> bool:
    """Return whether the first letter or digit of `cell` is a digit."""
    return re.match(r"\W*\d", cell) is not None


def has_number(cells: Iterable[str]) -> bool:
    """Return whether any of `cells` is a number, with either decimal mark."""
    return any(re.fullmatch(NUMBER, cell.strip().replace(",", ".")) for cell in cells)


def is_word(cell: str) -> bool:
    """Return whether `cell` neither starts like a number nor marks a missing value."""
    return not has_numeric_prefix(cell) and cell.strip().lower() not in MISSING_MARKERS


def is_label_column(cells: pd.Series) -> bool:
    """Return whether `cells` holds labels, and no cell that starts like a number.

    A typo among numbers therefore never makes a column categorical.
    """
    if cells.dtype.kind in "fiu":
        return False
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if has_numeric_prefix(str(cells.iloc[0])):
        return False
    distinct = convert_to_text(cells).unique()
    return not any(map(has_numeric_prefix, distinct)) and any(map(is_word, distinct))


def is_date_column(cells: pd.Series) -> bool:
    """Return whether the first of `cells` is a date. A later typo is then reported as an error."""
    return bool(convert_to_text(cells.iloc[:1]).str.fullmatch(DATE).all())


def normalise_labels(labels: pd.Series) -> pd.Series:
    """Return `labels` in Unicode form NFKC, and with 1.0 as 1, since programs save either."""
    return labels.str.normalize("NFKC").str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def parse_labels(cells: pd.Series) -> pd.Series:
    """Return `cells` as normalised labels. Empty cells and variant spellings are errors."""
    codes, distinct = pd.factorize(convert_to_text(cells))
    labels = normalise_labels(pd.Series(distinct))
    check_cells(cells, (labels == "").to_numpy()[codes], "a value is needed here")
    # Keeping two spellings apart would separate repeats, and merging them would be a guess.
    first_spellings = labels.groupby(labels.str.casefold().str.rstrip(".")).transform("first")
    if (is_variant := labels != first_spellings).any():
        expected = first_spellings[is_variant].iloc[0]
        reason = f"is this {expected!r}? Spell both alike, or make them clearly differ"
        check_cells(cells, codes == is_variant.argmax(), reason)
    return labels.take(codes)


def factorise_labels(cells: pd.DataFrame) -> tuple[Indices, list[tuple[str, ...]]]:
    """Number the distinct combinations of labels in the rows of `cells`, by first appearance.

    Returns:
        Each row's code, and for each code its label in every column.
    """
    labels = pd.DataFrame({name: parse_labels(cells[name]).array for name in cells})
    codes = labels.groupby(list(labels), sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(codes, return_index=True)
    return codes, list(labels.iloc[first_rows].itertuples(index=False, name=None))


def parse_numbers(cells: pd.Series, hint: str = "", failed: Collection[str] = ()) -> Floats:
    """Return `cells` as floats, with NaN where a cell is empty or marks a failed run.

    Args:
        cells: The column.
        hint: Text to append to the error for a cell that is not a number.
        failed: Markers of a failed run, in addition to `MISSING_MARKERS`.
    """
    if cells.dtype.kind in "fiub":
        values: Floats = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
    elif (plain_values := parse_plain_numbers(cells)) is not None:
        values = plain_values
    else:
        text = convert_to_text(cells)
        if not (is_number := text.str.fullmatch(NUMBER)).all():
            ascii_text = text[~is_number].str.translate(FULL_WIDTH_TO_ASCII).to_numpy()
            text[~is_number.to_numpy()] = ascii_text
            is_number = text.str.fullmatch(NUMBER)
            is_missing = text.str.lower().isin(MISSING_MARKERS | set(map(str.lower, failed)))
            check_cells(cells, ~(is_number | is_missing).to_numpy(), f"this is not a number{hint}")
            text = text.where(is_number)
        values = text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)
    sentinels = [float(marker) for marker in failed if re.fullmatch(NUMBER, marker)]
    values[np.isin(values, sentinels)] = np.nan
    reason = f"this is not a finite number below {MAX_MAGNITUDE:g}"
    check_cells(cells, np.abs(values) > MAX_MAGNITUDE, reason)
    return values


def parse_plain_numbers(cells: pd.Series) -> Floats | None:
    """Return `cells` as floats, or None unless each is text that is exactly a finite `NUMBER`.

    This is several times as fast as matching the pattern.
    """
    if cells.dtype != "str":
        return None
    try:
        pa.array(cells.iloc[:1]).cast(pa.float64())  # a cast of labels would be slow to fail
        values: Floats = np.asarray(pa.array(cells).cast(pa.float64())).copy()  # writable
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None


def coerce_numbers(cells: pd.Series) -> Floats:
    """Return `cells` as floats, with NaN instead of an error for each that is not a number."""
    if cells.dtype.kind not in "fiub":
        text = convert_to_text(cells)
        cells = text.where(text.str.fullmatch(NUMBER)).astype("float64[pyarrow]")
    values: Floats = cells.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)


def parse_dates(cells: pd.Series) -> Floats:
    """Return `cells` as days since 1970-01-01. A time without a zone counts as UTC."""
    return ((_parse_timestamps(cells) - EPOCH) / DAY).to_numpy(float)


def parse_run_order(cells: pd.Series) -> tuple[Floats, str]:
    """Return `cells` as run numbers or as hours since the earliest time, and an axis label."""
    first_cells = convert_to_text(cells.iloc[:2])
    if is_date_column(cells) or first_cells.iloc[:1].str.match(COMPACT_OR_VERBOSE_TIMESTAMP).all():
        times = _parse_timestamps(cells)
        hours = ((times - times.min()) / HOUR).to_numpy(float)
    elif first_cells.str.contains(CLOCK_OR_UNIT).any():
        hours = _parse_durations(cells)
    else:
        values = parse_numbers(cells, " (the order is given by run numbers, times or durations)")
        check_cells(cells, np.isnan(values), "the order needs a value")
        return values, str(cells.name)
    return hours - hours.min(), f"{cells.name} (hours)"


def _parse_timestamps(cells: pd.Series) -> pd.Series:
    """Parse with the format that fits most cells. Two formats that fit all must agree."""
    codes, distinct = pd.factorize(convert_to_text(cells))
    text = pd.Series(distinct)
    for century, years in (("20", r"[0-6]\d"), ("19", r"[7-9]\d")):
        text = text.str.replace(rf"{DAY_AND_MONTH}({years})\b", rf"\g<1>{century}\2", regex=True)
    candidates = [_parse_with_format(text, date_format) for date_format in _guess_formats(text)]
    times, *alternatives = sorted(candidates, key=lambda candidate: candidate.isna().sum())

    reason = f"this is not a date in the format of the others; {DATE_HINT}"
    check_cells(cells, times.isna().to_numpy()[codes], reason)
    for alternative in alternatives:
        if alternative.notna().all():
            reason = f"is the day or the month first? Please {DATE_HINT}"
            check_cells(cells, (alternative != times).to_numpy()[codes], reason)
    return times.dt.as_unit("us").take(codes)


def _guess_formats(text: pd.Series) -> list[str]:
    if text.iloc[:1].str.match(r"\d{4}").all():
        return ["ISO8601"]
    if text.iloc[:1].str.contains(MONTH, case=False).all():
        return ["mixed"]  # a month's name leaves no ambiguity
    longest = text.iloc[text.str.len().where(text.str.fullmatch(DATE), 0).argmax()]
    with warnings.catch_warnings(action="ignore"):  # pandas warns if the other order fits better
        formats = [guess_datetime_format(longest, dayfirst) for dayfirst in (True, False)]
    return [date_format or "ISO8601" for date_format in formats]


def _parse_with_format(text: pd.Series, date_format: str) -> pd.Series:
    """Return NaT where `date_format` does not fit. Midnight may be written as the date alone."""
    if date_format == "mixed":
        text = text.where(text.str.contains(MONTH, case=False) & text.str.contains(r"\d{4}"))
    with_time, without_time = (
        pd.to_datetime(text, format=candidate, errors="coerce", utc=True)
        for candidate in (date_format, date_format.partition(" ")[0])
    )
    return with_time.fillna(without_time)


def _parse_durations(cells: pd.Series) -> Floats:
    """Return hours, from 26:30, 0:05:30.5, 2:05 PM, 90 min, 1 day 02:00:00 or PT1H30M."""
    text = convert_to_text(cells).reset_index(drop=True)
    text = text.str.replace(r"(\d),(\d)", r"\1.\2", regex=True)
    if text.str.contains(r"(?i)\d *[AP]M$").all():
        times = pd.to_datetime("1970-01-01 " + text, format="mixed", errors="coerce", utc=True)
        hours = (times - EPOCH) / HOUR
    else:
        with_units = text.where(text.str.fullmatch(DURATION)).mask(text == "0", "0 s")
        hours = pd.to_timedelta(with_units, errors="coerce") / HOUR
        hours = hours.fillna(_parse_clock_readings(text))
    reason = "this is not a duration or a time of day, such as 1:30:00 or 90 min"
    check_cells(cells, hours.isna().to_numpy(), reason)
    return hours.to_numpy(float)


def _parse_clock_readings(text: pd.Series) -> pd.Series:
    """Return hours. Two fields are H:MM, unless other cells show that they are M:SS."""
    first, second, third = (field for _, field in text.str.extract(CLOCK).astype(float).items())
    is_short = third.isna() & first.notna()
    has_seconds = (second % 1 > 0).any() or (third.notna().any() and (first[is_short] > 23).any())
    hours = first + second / 60 + third.fillna(0) / 3600
    return hours.mask(is_short & has_seconds, hours / 60)
