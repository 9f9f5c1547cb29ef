"""CSV output, escaped so that a spreadsheet evaluates none of the user's text as a formula."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

# Text that a spreadsheet would evaluate. A signed number or a lone sign is harmless.
_FORMULA = r"(?s)\s*[=@+-]."
_SIGNED_NUMBER = r"\s*[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*"


def write_csv(table: pd.DataFrame, destination: Path | TextIO) -> None:
    """Write `table`, without its index, to the file or stream `destination`."""
    write_csv_chunks([table], destination)


def write_csv_chunks(chunks: Iterable[pd.DataFrame], destination: Path | TextIO) -> None:
    """Write `chunks`, which have the same columns, to `destination` as one table."""
    with (
        destination.open("w", encoding="utf-8", newline="")
        if isinstance(destination, Path)
        else nullcontext(destination)
    ) as stream:
        for index, chunk in enumerate(chunks):
            if index == 0:
                names = _escape_formulas(pd.Series(chunk.columns, dtype=object))
                pd.DataFrame(columns=names).to_csv(stream, index=False, lineterminator="\n")
            stream.write(_format_rows([_escape_formulas(cells) for _, cells in chunk.items()]))


def _format_rows(columns: list[pd.Series]) -> str:
    # Arrow formats numbers much faster than pandas, but quotes either all text or none.
    text_columns = (cells for cells in columns if cells.dtype == "str")
    needs_quotes = any(cells.str.contains('[",\r\n]').any() for cells in text_columns)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    table, buffer = pa.table(columns, names=[""] * len(columns)), pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, buffer, options)
    return buffer.getvalue().to_pybytes().decode()


def _escape_formulas(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "fiu":
        return cells
    text = cells.astype("str").reset_index(drop=True)
    candidates = text[text.str.match(_FORMULA)]
    formulas = candidates[~candidates.str.fullmatch(_SIGNED_NUMBER)]
    return text.mask(text.index.isin(formulas.index), "'" + text) if len(formulas) else text
