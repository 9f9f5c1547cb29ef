"""Readers of the channels of one recording, in CSV, WAV, NPY or HDF5 format."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.arrays import Array, Floats
from secondguess.core.dependencies import require_package
from secondguess.core.errors import UserError, build_unknown_name_error, check_name
from secondguess.core.limits import LIMITS, check_limit
from secondguess.datasets.tables.columns import get_column
from secondguess.datasets.tables.parsing import check_cells, parse_numbers
from secondguess.datasets.tables.readers import read_file
from secondguess.datasets.tables.readers.conventions import decode_values
from secondguess.datasets.tables.schema import RequiredColumns

WAV_BLOCK_FRAMES = 2**16

Channel = int | str
"""A column's index from 0, or the name of a CSV column or an HDF5 data set."""


class Recording(NamedTuple):
    """The requested channels of one file."""

    channels: list[Floats]
    """One array of shape (sample,) for each channel."""
    sampling_rate: float | None = None
    """In Hz, if the file specifies it."""
    warnings: Sequence[str] = ()
    """Messages about how the file was interpreted."""


def read_recording(
    path: Path, channels: Sequence[Channel], array_name: str | None = None
) -> Recording:
    """Read some channels of a recording.

    Args:
        path: The file, whose suffix selects one of `READERS`.
        channels: The channels to read, in the order of the result.
        array_name: In an HDF5 file, the data set whose columns are the numbered channels.

    Raises:
        UserError: If the file is damaged, or a channel is absent, empty or not finite. The message
            omits `path`, which the caller adds as context.
    """
    suffix = path.suffix.lower()
    check_name("recording format", suffix, READERS)
    try:
        recording = READERS[suffix](path, channels, array_name)
    except UserError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"is truncated or damaged: {error}") from None
    for channel, samples in zip(channels, recording.channels, strict=True):
        if not len(samples):
            raise UserError(f"channel {channel!r} has no samples")
        if not (is_finite := np.isfinite(samples)).all():
            raise UserError(
                f"channel {channel!r}: sample {is_finite.argmin()} is not a finite number, or is "
                "marked as missing"
            )
    return recording


def _read_csv(path: Path, channels: Sequence[Channel], array_name: str | None) -> Recording:
    column_names = [channel for channel in channels if isinstance(channel, str)]
    cells, warnings = read_file(path, RequiredColumns(column_names))
    cell_counts = (cells.tail(2).fillna("") != "").sum(axis="columns")
    if cell_counts.iloc[-1] < cell_counts.iloc[0]:
        raise UserError("is truncated: its last row is incomplete")
    samples = []
    for channel in channels:
        if isinstance(channel, str):
            column = get_column(cells, channel)
        else:
            column = get_column(cells, cells.columns[_get_column_index(channel, cells.shape)])
        samples.append(parse_numbers(column))
        check_cells(column, np.isnan(samples[-1]), "a recording cannot have missing samples")
    return Recording(samples, warnings=warnings)


def _read_wav(path: Path, channels: Sequence[Channel], array_name: str | None) -> Recording:
    """Read a WAV file, scaling integer samples so that full scale is 1."""
    import soundfile  # loads libsndfile, which no other format needs

    _check_wav_size(path)
    try:
        with soundfile.SoundFile(path) as file:
            if not file.frames:
                raise UserError("has no samples: its header declares a data size of 0")
            check_limit("samples", file.frames)
            shape = (file.frames, file.channels)
            column_indices = [_get_column_index(channel, shape) for channel in channels]
            blocks = file.blocks(WAV_BLOCK_FRAMES, frames=file.frames, always_2d=True)
            samples = np.concatenate([block[:, column_indices] for block in blocks])
            return Recording(list(samples.T), file.samplerate)
    except soundfile.LibsndfileError as error:
        raise UserError(f"is truncated or damaged: {error.error_string}") from None


def _check_wav_size(path: Path) -> None:
    """Reject a truncated file, which libsndfile would read without an error.

    A streaming writer cannot know the size. It declares one near 2³¹ or 2³², above the byte limit.
    """
    check_limit("bytes", size := path.stat().st_size)
    with path.open("rb") as stream:
        header = stream.read(28)
    declared_size = 8 + {
        b"RIFF": int.from_bytes(header[4:8], "little"),
        b"RIFX": int.from_bytes(header[4:8], "big"),
        b"RF64": int.from_bytes(header[20:28], "little"),
    }.get(header[:4], 0)
    if size + size % 2 < declared_size <= LIMITS["bytes"]:  # writers may omit the pad byte
        raise UserError(f"is truncated: it has {size:,} of {declared_size:,} bytes")


def _read_npy(path: Path, channels: Sequence[Channel], array_name: str | None) -> Recording:
    array = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    return Recording([_select_channel(array, channel).astype(float) for channel in channels])


def _read_hdf5(path: Path, channels: Sequence[Channel], array_name: str | None) -> Recording:
    require_package("h5py", "an HDF5 recording")
    import h5py

    samples = []
    with h5py.File(path, "r") as file:
        for channel in channels:
            name, column_index = (channel, 0) if isinstance(channel, str) else (array_name, channel)
            dataset = _get_hdf5_dataset(file, name)
            raw_values = _select_channel(dataset, column_index)
            if isinstance(channel, str) and dataset.size != len(dataset):
                raise UserError(
                    f"{name!r} has several columns; set `array` to {name!r}, and give each channel "
                    "as a column index"
                )
            # HDF5's fill value defaults to 0, which is a valid sample.
            fill_attribute = {"_FillValue": dataset.fillvalue} if dataset.fillvalue else {}
            attributes = ChainMap(dataset.attrs, fill_attribute)
            # It warns only of missing values, which `read_recording` rejects.
            values, _ = decode_values(str(name), raw_values, attributes)
            samples.append(values.astype(float))
    return Recording(samples)


def _get_hdf5_dataset(file: Any, name: str | None) -> Any:
    """Return the data set at `name`, following hard, soft and external links."""
    import h5py

    if name and isinstance(dataset := file.get(name), h5py.Dataset):
        return dataset
    link_names: list[str] = []
    file.visit_links(link_names.append)
    dataset_names = [link for link in link_names if isinstance(file.get(link), h5py.Dataset)]
    if name is None:
        raise UserError(f"set `array` to the data set that contains the channels: {dataset_names}")
    if name.strip("/") in link_names and file.get(name) is None:
        link = file.get(name, getlink=True)
        is_external = isinstance(link, h5py.ExternalLink)
        target = f"{link.filename}:{link.path}" if is_external else link.path
        raise UserError(f"{name!r} is a link to {target}, which does not exist")
    raise build_unknown_name_error("data set", name, dataset_names)


def _select_channel(array: Any, channel: Channel) -> Array:
    """Read one column of a memory-mapped or HDF5 `array` of shape (sample,) or (sample, column)."""
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or len(array) < array.shape[-1]:
        raise UserError(
            f"holds {array.dtype} of shape {array.shape}; expected real numbers, with a row for "
            "each sample and a column for each channel"
        )
    check_limit("samples", len(array))
    column_index = _get_column_index(channel, array.shape)
    return np.asarray(array[:] if array.ndim == 1 else array[:, column_index])


def _get_column_index(channel: Channel, shape: tuple[int, ...]) -> int:
    """Return `channel` if it is a valid column index of an array of `shape`."""
    column_count = 1 if len(shape) == 1 else shape[1]
    if isinstance(channel, str) or channel >= column_count:
        raise UserError(
            f"has no channel {channel!r}; its channels are numbered 0 to {column_count - 1}"
        )
    return channel


READERS: dict[str, Callable[[Path, Sequence[Channel], str | None], Recording]] = {
    ".csv": _read_csv,
    ".wav": _read_wav,
    ".npy": _read_npy,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
}
