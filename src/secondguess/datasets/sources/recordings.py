"""A table of conditions in which each row refers to a recorded time series.

Each row's signals are reduced to repeats, by `signals.instants` or `signals.harmonics`. Only one
recording is in memory at a time.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from secondguess.core.arrays import Array, Floats, Indices
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.files import hash_path
from secondguess.core.progress import track_progress
from secondguess.core.settings import BaseSettings
from secondguess.datasets.notices import add_notices
from secondguess.datasets.signals.harmonics import HarmonicsSettings, measure_harmonics
from secondguess.datasets.signals.instants import InstantsSettings, sample_instants
from secondguess.datasets.signals.readers import Channel, Recording, read_recording
from secondguess.datasets.tables.columns import get_column
from secondguess.datasets.tables.parsing import check_cells, convert_to_text, parse_numbers
from secondguess.datasets.tables.pipeline import convert_to_observations, read_columns
from secondguess.datasets.tables.schema import InputColumns, RequiredColumns

log = logging.getLogger(__name__)


class ChannelColumn(BaseSettings):
    """A channel that differs between rows, and is read from the table's `column`."""

    column: str


class Settings(InputColumns):
    recording: str = "file"
    """The column with the recordings' paths, relative to the table."""
    channels: Annotated[dict[str, NonNegativeInt | str | ChannelColumn], Field(min_length=1)]
    """Each signal's name and its channel: an index from 0, the name of a CSV column or an HDF5
    data set, or `{column: NAME}` if the table specifies it for each row."""
    array: str | None = None
    """In HDF5 files, the data set whose columns are the numbered channels."""
    rate: PositiveFloat | None = None
    """The sampling rate in Hz. It is required for every format but WAV."""
    scale: PositiveFloat = 1
    """Physical units per stored unit; for integer WAV files, per full scale."""
    seconds: PositiveFloat | None = None
    """Reject shorter recordings. Only this check detects a CSV file that lost whole rows."""
    instants: InstantsSettings | None = None
    """Obtain repeats by sampling instants."""
    harmonics: HarmonicsSettings | None = None
    """Obtain repeats by dividing each recording into parts, and measuring their harmonics."""
    example: dict[str, float | str] = Field(default_factory=dict)
    """Column values of the row whose signal the report plots. By default, the first row."""
    simulated: bool = False
    """Label these data as simulated throughout the report."""

    @model_validator(mode="after")
    def _check_single_reduction(self) -> Self:
        if (self.instants is None) == (self.harmonics is None):
            actual = "neither" if self.instants is None else "both"
            raise ValueError(f"set either `instants` or `harmonics`; got {actual}")
        return self

    @property
    def target_units(self) -> dict[str, str]:
        """Each target's name and unit: one target for each signal, or for each of its harmonics."""
        if not self.harmonics:
            return {name: self.units.get(name, "") for name in self.channels}
        orders = range(1, self.harmonics.count + 1)
        return {f"{name}_{order}": "dB" for name in self.channels for order in orders}


def load(files: list[Path], settings: Settings) -> xr.Dataset:
    """Return the observations from the recordings that the tables in `files` refer to.

    The result also holds the statistics of each row's signals along the dimension `recording`, and
    the `example_` variables of the row that `settings.example` selects.
    """
    table, warnings = read_columns(files, _get_required_columns(settings))
    paths = _resolve_paths(table, settings.recording)
    example_index = _find_example_row(table, settings.example)

    arrays_by_row = {}
    for row_index, reduction in _reduce_rows(table, paths, settings):
        warnings += reduction.attrs["notices"]
        example_names = [name for name in reduction if str(name).startswith("example_")]
        arrays_by_row[row_index] = {
            str(name): array.values
            for name, array in reduction.items()
            if name not in example_names
        }
        if row_index == example_index:
            example = reduction[example_names]

    row_arrays = [arrays_by_row[row_index] for row_index in range(len(table))]
    y, repeat_counts = _pad_repeats([arrays.pop("repeats") for arrays in row_arrays])
    statistics = {
        name: (("recording", "target"), [arrays[name] for arrays in row_arrays])
        for name in row_arrays[0]
    }
    observations = convert_to_observations(table, y, settings).assign(statistics).merge(example)
    observations = add_notices(observations, dict.fromkeys(warnings))  # rows can share a file

    description = _format_reduction(settings, observations, repeat_counts)
    log.info(description)
    example_inputs = (f"{name} = {table[name].iloc[example_index]}" for name in settings.inputs)
    file_hashes = "".join(map(hash_path, dict.fromkeys(paths)))
    return observations.assign_attrs(
        about=f"Read from {len(set(paths))} recordings. {description}",
        simulated=settings.simulated,
        example=", ".join(example_inputs),
        recordings_sha256=hashlib.sha256(file_hashes.encode()).hexdigest(),
    )


def read_recording_paths(table_path: Path, settings: Settings) -> list[Path]:
    """Return the recording of each row of the table at `table_path`, without opening any."""
    required_columns = settings.get_required_columns([], [settings.recording], [])
    table, _ = read_columns([table_path], required_columns)  # `load` returns the warnings
    return _resolve_paths(table, settings.recording)


def _get_required_columns(settings: Settings) -> RequiredColumns:
    channel_columns = [
        channel.column
        for channel in settings.channels.values()
        if isinstance(channel, ChannelColumn)
    ]
    factor_columns = settings.harmonics.fundamental if settings.harmonics else []
    label_columns = [settings.recording, *channel_columns, *settings.example]
    return settings.get_required_columns(factor_columns, label_columns, [])


def _resolve_paths(table: pd.DataFrame, column_name: str) -> list[Path]:
    """Return each row's path in `column_name`, relative to the file that the row is from."""
    cells = get_column(table, column_name)
    file_names = convert_to_text(cells)
    paths = [Path(table_path).parent / name for (table_path, _), name in file_names.items()]
    is_missing = np.array([not path.is_file() for path in paths], bool)
    check_cells(cells, is_missing, "there is no such recording")
    return paths


def _find_example_row(table: pd.DataFrame, example: dict[str, float | str]) -> int:
    """Return the index of the first row of `table` that has all the column values in `example`."""
    is_match = np.ones(len(table), bool)
    for name, expected in example.items():
        cells = get_column(table, name)
        values = convert_to_text(cells) if isinstance(expected, str) else parse_numbers(cells)
        is_match &= np.asarray(values) == expected
    if not is_match.any():
        raise UserError(f"example: no row has {example}")
    return int(is_match.argmax())


def _reduce_rows(
    table: pd.DataFrame, paths: list[Path], settings: Settings
) -> Iterator[tuple[int, xr.Dataset]]:
    """Yield each row's index and its reduced signals, with its file's warnings as notices.

    A file that several rows share is read only once.
    """
    row_channels = _resolve_channels(table, settings)
    signal_keys = pd.Series(zip(map(Path.resolve, paths), row_channels, strict=True))
    check_cells(
        get_column(table, settings.recording),
        signal_keys.duplicated().to_numpy(),
        "this signal is listed twice, so its duplicates would count as repeats",
    )
    harmonics, instants = settings.harmonics, settings.instants
    fundamentals = _compute_fundamentals(table, harmonics) if harmonics else np.empty(0)

    row_indices_by_path = defaultdict(list)
    for index, path in enumerate(paths):
        row_indices_by_path[path].append(index)
    for path, row_indices in track_progress("reading recordings", [*row_indices_by_path.items()]):
        channels = list(dict.fromkeys(channel for i in row_indices for channel in row_channels[i]))
        with add_error_context(path):
            recording = read_recording(path, channels, settings.array)
            rate = _resolve_sampling_rate(recording, settings.rate)
            _check_duration(recording, rate, settings.seconds)
            signals = dict(zip(channels, recording.channels, strict=True))
            for index in row_indices:
                row_signals = [signals[channel] for channel in row_channels[index]]
                samples = settings.scale * np.column_stack(row_signals)
                if harmonics:
                    reduction = measure_harmonics(samples, rate, harmonics, fundamentals[index])
                else:
                    assert instants
                    reduction = sample_instants(samples, rate, instants, index)
                yield index, add_notices(reduction, recording.warnings)


def _resolve_channels(table: pd.DataFrame, settings: Settings) -> list[tuple[Channel, ...]]:
    """Return the channels of each row of `table`, in the order of `settings.channels`."""

    def expand_channel(channel: Channel | ChannelColumn) -> list[Channel]:
        if not isinstance(channel, ChannelColumn):
            return [channel] * len(table)
        cells = convert_to_text(get_column(table, channel.column))
        return [int(cell) if cell.isdecimal() else cell for cell in cells]

    return list(zip(*map(expand_channel, settings.channels.values()), strict=True))


def _compute_fundamentals(table: pd.DataFrame, settings: HarmonicsSettings) -> Floats:
    """Return the fundamental frequency of each row of `table`, in Hz."""
    frequencies = np.full(len(table), 1 / settings.per)
    for name in settings.fundamental:
        cells = get_column(table, name)
        frequencies *= parse_numbers(cells)
        is_invalid = ~(frequencies > 0)  # NaN included
        check_cells(cells, is_invalid, "a factor of the fundamental frequency must be positive")
    return frequencies


def _resolve_sampling_rate(recording: Recording, configured_rate: float | None) -> float:
    """Return the rate in Hz from the file or the settings. If both have one, they must agree."""
    if not (rate := recording.sampling_rate or configured_rate):
        raise UserError("does not state its sampling rate; set `rate`")
    if configured_rate not in (None, rate):
        raise UserError(f"is sampled at {rate:g} Hz, but `rate` is {configured_rate:g}")
    return rate


def _check_duration(recording: Recording, rate: float, min_seconds: float | None) -> None:
    length, *other_lengths = sorted(set(map(len, recording.channels)))
    if other_lengths:
        raise UserError(
            f"has channels of different lengths: {length} and {other_lengths[0]} samples"
        )
    if min_seconds and length < round(min_seconds * rate):
        raise UserError(
            f"is truncated: it lasts {length / rate:g} s, but `seconds` is {min_seconds:g}"
        )


def _pad_repeats(repeats: list[Array]) -> tuple[Floats, Indices]:
    """Return the rows' (repeat, target) arrays stacked and padded with NaN, and their lengths."""
    counts = np.array(list(map(len, repeats)))
    y = np.full((len(repeats), counts.max(), repeats[0].shape[1]), np.nan)
    y[np.arange(counts.max()) < counts[:, None]] = np.concatenate(repeats)
    return y, counts


def _format_reduction(settings: Settings, observations: xr.Dataset, repeat_counts: Indices) -> str:
    """Return the sentence that tells the report how the repeats were obtained."""
    if harmonics := settings.harmonics:
        return (
            f"Each signal is cut into {harmonics.parts} parts, which are its repeats; a part's "
            f"spectrum averages {harmonics.windows} Hann windows, and gives the levels of "
            f"{harmonics.count} harmonics."
        )
    assert settings.instants
    min_count, max_count = repeat_counts.min(), repeat_counts.max()
    count = f"{min_count} to {max_count}" if min_count < max_count else min_count
    if settings.instants.consecutive:
        return f"Each signal's repeats are {count} neighbouring samples, which are not independent."
    gap = f"{settings.instants.gap} s"
    if settings.instants.gap is None:
        times = observations["correlation_time"].max("target").values
        gap = f"its autocorrelation time, {times.min():.2g} to {times.max():.2g} s"
    return f"Each signal's repeats are {count} random instants, further apart than {gap}."
