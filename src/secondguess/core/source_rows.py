"""Format the file and row that a measurement was read from, for messages."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from secondguess.core.arrays import Indices

MAX_LISTED_RANGES = 20


def format_row_ranges(sources: Sequence[str], source_indices: Indices, row_numbers: Indices) -> str:
    """Format one or more rows as "a.csv, rows 4, 9–12; b.csv, row 3".

    Args:
        sources: The names of the tables. A single table in memory has the empty name.
        source_indices: Each row's index into `sources`.
        row_numbers: Each row's number within its table.
    """
    is_start = np.append(True, (np.diff(source_indices) != 0) | (np.diff(row_numbers) != 1))
    starts = np.flatnonzero(is_start)
    stops = np.append(starts[1:], len(row_numbers))
    ranges_by_source = defaultdict(list)
    for start, stop in zip(starts[:MAX_LISTED_RANGES], stops, strict=False):
        first, last = row_numbers[start], row_numbers[stop - 1]
        ranges_by_source[source_indices[start]].append(
            f"{first}–{last}" if last > first else str(first)
        )

    descriptions = []
    for source_index, ranges in sorted(ranges_by_source.items()):
        noun = "row" if len(ranges) == 1 and "–" not in ranges[0] else "rows"
        prefix = f"{sources[source_index]}, " if sources[source_index] else ""
        descriptions.append(f"{prefix}{noun} {', '.join(ranges)}")
    return "; ".join(descriptions) + (", …" if len(starts) > MAX_LISTED_RANGES else "")


def format_source_rows(
    observations: xr.Dataset, measurement_indices: Sequence[int] | Indices
) -> list[str]:
    """Return the location of each of `measurement_indices`, as "runs.csv, row 17".

    A table in memory has no name, which gives "row 17". Observations that were not read from a
    table give the index itself, as "measurement 17".
    """
    if "source_row" not in observations:
        return [f"measurement {index}" for index in measurement_indices]
    sources = observations.attrs["sources"]
    source_indices = observations["source_index"].values
    row_numbers = observations["source_row"].values
    return [
        format_row_ranges(sources, source_indices[[index]], row_numbers[[index]])
        for index in measurement_indices
    ]
