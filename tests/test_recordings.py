"""The source `recordings`, and the readers of each recording format."""

import struct
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from secondguess.core.errors import UserError
from secondguess.datasets.signals.readers import read_recording
from secondguess.datasets.sources import recordings
from secondguess.pipeline.jobs import hash_user_files
from secondguess.study.config import DatasetEntry

SAMPLES = np.random.default_rng(0).integers(-100, 100, (2000, 2)) / 128  # exact even in 8 bits
SUFFIXES = [".csv", ".wav", ".npy", ".h5"]
DEFAULT_SETTINGS = {
    "inputs": ["speed"],
    "channels": {"lift": 0, "drag": 1},
    "rate": 1000,
    "array": "run/all",
}


def write_recording(path, samples=SAMPLES):
    """Write the (sample, channel) `samples` in the format of `path`'s suffix, and return `path`."""
    if path.suffix == ".csv":
        pd.DataFrame(samples, columns=["lift", "drag"]).to_csv(path, index=False)
    elif path.suffix == ".wav":
        wavfile.write(path, 1000, (samples * 2**15).astype(np.int16))
    elif path.suffix == ".npy":
        np.save(path, samples)
    else:
        with h5py.File(path, "w") as file:
            file["run/all"], file["drag"] = samples, samples[:, 1]
    return path


def load_observations(table, **settings):
    settings = recordings.Settings.parse(DEFAULT_SETTINGS | {"instants": {}} | settings)
    return recordings.load([table], settings)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_read_recording_returns_same_samples_in_every_format(tmp_path, suffix):
    channels = [0, "drag" if suffix in (".csv", ".h5") else 1]
    recording = read_recording(write_recording(tmp_path / f"a{suffix}"), channels, "run/all")
    assert np.array_equal(np.column_stack(recording.channels), SAMPLES)


@pytest.mark.parametrize(
    "raw_samples",
    [(SAMPLES * 128 + 128).astype("u1"), (SAMPLES * 2**31).astype("i4"), SAMPLES.astype("f4")],
)
def test_read_recording_scales_wav_full_scale_to_one(tmp_path, raw_samples):
    wavfile.write(tmp_path / "a.WAV", 8000, raw_samples[:, 0])
    recording = read_recording(tmp_path / "a.WAV", [0])
    assert np.array_equal(recording.channels[0], SAMPLES[:, 0])
    assert recording.sampling_rate == 8000


def test_load_samples_each_condition_from_its_recording(tmp_path, write_file):
    for speed, suffix in enumerate(SUFFIXES):
        write_recording(tmp_path / f"a{suffix}", SAMPLES / 2**speed)
    rows = "".join(f"{speed},a{suffix}\n" for speed, suffix in enumerate(SUFFIXES))
    table = write_file("speed,file\n" + rows)
    observations = load_observations(table, instants={"count": 50}, scale=3, example={"speed": 2})
    assert (observations.sizes["condition"], observations.sizes["measurement"]) == (4, 200)
    unscaled = observations["y"] * 2.0 ** observations["condition_of"] / 3
    assert set(map(tuple, unscaled.values)) <= set(map(tuple, SAMPLES))
    assert np.array_equal(observations["example_signal"], 3 * SAMPLES / 4)
    assert not observations.attrs["simulated"]


def test_load_reads_channel_and_fundamental_from_each_row(tmp_path, write_file):
    time = np.arange(8000)[:, None] / 1000
    np.save(tmp_path / "a.npy", np.sqrt(2) * np.array([1, 10]) * np.sin(2 * np.pi * 51 * time))
    table = write_file("speed,blades,mic,file\n1020,3,1,a.npy\n1530,2,0,a.npy\n")
    harmonics = {"fundamental": ["speed", "blades"], "per": 60, "count": 1, "reference": 1}
    observations = load_observations(
        table, channels={"p": {"column": "mic"}}, instants=None, harmonics=harmonics
    )
    np.testing.assert_allclose(observations["y"].sel(target="p_1"), [20, 20, 0, 0], atol=0.01)


def test_load_returns_each_files_warnings_once_without_logging(write_file, caplog):
    rows = "".join(f"{lift},{drag}\n" for lift, drag in SAMPLES)
    write_file("lift,drag\nN,N\n" + rows, "a.csv")
    table = write_file("speed,rpm,mic,file\nm/s,rpm,,\n1,60,0,a.csv\n2,60,1,a.csv\n")
    observations = load_observations(table, channels={"p": {"column": "mic"}})
    assert observations.attrs["notices"] == [
        f"{name}: took row 2 for a row of units." for name in (table.name, "a.csv")
    ]
    assert "row of units" not in caplog.text


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("size_fraction", [0, 0.001, 0.5])
def test_load_names_truncated_file(tmp_path, write_file, suffix, size_fraction):
    path = write_recording(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(size_fraction * path.stat().st_size)])
    table = write_file(f"speed,file\n1,{path.name}\n")
    with pytest.raises(UserError, match=rf"a\{suffix}: "):
        load_observations(table, seconds=2 if suffix == ".csv" else None)


def test_load_names_csv_truncated_within_row(tmp_path, write_file):
    write_file("lift,drag\n" + "1,2\n" * 50 + "1", "a.csv")
    with pytest.raises(UserError, match=r"a\.csv: is truncated"):
        load_observations(write_file("speed,file\n1,a.csv\n"), channels={"lift": 0})


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (["a.npy", "b.npy"], {}, r"row 3, column 'file': 'b\.npy': there is no such recording"),
        (["a.npy", "./a.npy"], {}, "listed twice"),
        (["a.npy"], {"channels": {"y": 2}}, r"a\.npy: has no channel 2"),
        (["a.npy"], {"rate": None}, r"a\.npy: does not state its sampling rate"),
        (["a.npy"], {"instants": {"gap": 1.5}}, r"a\.npy: is too short for two instants"),
        (["a.npy"], {"instants": None}, "either `instants` or `harmonics`"),
        (["a.wav"], {"rate": 500}, r"a\.wav: is sampled at 1000 Hz"),
        (["a.h5"], {"array": "run/al"}, r"a\.h5: unknown data set.*'run/all'"),
        (["a.h5"], {"channels": {"y": "run/all"}}, "has several columns"),
        (["transposed.npy"], {}, "a row for each sample"),
        (["gap.npy"], {}, r"gap\.npy: channel 0: sample 1 is not a finite number"),
        (["pickled.npy"], {}, r"pickled\.npy: "),
    ],
)
def test_load_rejects_invalid_recordings_and_settings(
    tmp_path, write_file, files, settings, message
):
    for suffix in SUFFIXES:
        write_recording(tmp_path / f"a{suffix}")
    np.save(tmp_path / "transposed.npy", SAMPLES.T)
    np.save(tmp_path / "gap.npy", [[0, 0], [np.nan, 0], [0, 0]])
    np.save(tmp_path / "pickled.npy", SAMPLES.astype(object))
    table = write_file("speed,file\n" + "".join(f"1,{file}\n" for file in files))
    with pytest.raises(UserError, match=message):
        load_observations(table, **settings)


def test_load_peak_memory_is_independent_of_recording_count(tmp_path, write_file):
    samples = np.random.default_rng(0).normal(size=(100_000, 2))

    def measure_peak_bytes(count):
        for speed in range(count):
            write_recording(tmp_path / f"{speed}.npy", samples)
        rows = "".join(f"{speed},{speed}.npy\n" for speed in range(count))
        table = write_file("speed,file\n" + rows)
        tracemalloc.start()
        load_observations(table, instants={"count": 10})
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(30) < measure_peak_bytes(3) + samples.nbytes


def test_job_hash_changes_with_recording(tmp_path, write_file):
    write_recording(tmp_path / "a.npy")
    settings = {"inputs": ["speed"], "channels": {"lift": 0}, "instants": {}}
    dataset = DatasetEntry(
        source="recordings", files=[write_file("speed,file\n1,a.npy\n")], **settings
    )
    initial_hashes = hash_user_files(dataset)
    assert hash_user_files(dataset) == initial_hashes
    write_recording(tmp_path / "a.npy", SAMPLES[1:])
    assert hash_user_files(dataset) != initial_hashes


def write_raw_wav(path, data, format_tag=1, sample_bytes=2, riff_size=None, data_size=None):
    """Write a mono file at 8 kHz, whose header may declare sizes other than the true ones."""
    riff_size = 36 + len(data) if riff_size is None else riff_size
    data_size = len(data) if data_size is None else data_size
    fields = (16, format_tag, 1, 8000, 8000 * sample_bytes, sample_bytes, 8 * sample_bytes)
    header = struct.pack("<4sI8sIHHIIHH", b"RIFF", riff_size, b"WAVEfmt ", *fields)
    path.write_bytes(header + struct.pack("<4sI", b"data", data_size) + data)
    return path


@pytest.mark.parametrize(
    ("format_tag", "codes", "expected"),
    [(7, b"\xff\x80\x00", [0, 32124, -32124]), (6, b"\xd5\xaa\x2a", [8, 32256, -32256])],
    ids=["mu-law", "A-law"],
)
def test_read_recording_expands_companded_wav(tmp_path, format_tag, codes, expected):
    (samples,) = read_recording(
        write_raw_wav(tmp_path / "a.wav", codes, format_tag, 1), [0]
    ).channels
    assert (samples * 2**15).tolist() == expected


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(0xFFFFFFFF, 0xFFFFFFFF), (0x7FFFF024, 0x7FFFF000), (0x80000024, 0x80000000)],
)
def test_read_recording_reads_streamed_wav_to_end(tmp_path, riff_size, data_size):
    data = (SAMPLES[:, 0] * 2**15).astype("<i2").tobytes()
    path = write_raw_wav(tmp_path / "a.wav", data, riff_size=riff_size, data_size=data_size)
    assert np.array_equal(read_recording(path, [0]).channels[0], SAMPLES[:, 0])


@pytest.mark.parametrize(("data", "riff_size"), [(b"", None), (b"", 0), (b"\1\2" * 99, 0)])
def test_read_recording_rejects_wav_of_size_zero(tmp_path, data, riff_size):
    with pytest.raises(UserError, match="has no samples"):
        read_recording(
            write_raw_wav(tmp_path / "a.wav", data, riff_size=riff_size, data_size=0), [0]
        )


def test_read_recording_unpacks_packed_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["all"] = np.array([[0, 1], [-32767, 2], [4, 3]], "i2")
        file["all"].attrs.update(scale_factor=[0.5], add_offset=10, _FillValue=-1)
    channels = read_recording(tmp_path / "a.h5", [0, 1], "all").channels
    assert np.array_equal(channels, [[10, -16373.5, 12], [10.5, 11, 11.5]])


@pytest.mark.parametrize(
    ("options", "attributes", "message"),
    [
        ({"data": [1, -5]}, {"_FillValue": -5, "scale_factor": 2}, "sample 1 .* missing"),
        ({"data": [1, -5]}, {"valid_min": 0}, "sample 1 .* missing"),
        ({"shape": (9,), "dtype": "f4", "fillvalue": -5}, {}, "sample 0 .* missing"),
        ({"data": [1, 2]}, {"scale_factor": "high"}, "scale_factor of 'p' must be one finite"),
        ({"data": 1.5}, {}, r"holds float64 of shape \(\)"),
        ({"data": h5py.Empty("f4")}, {}, "holds float32 of shape None"),
        ({"data": np.empty(0)}, {}, "has no samples"),
    ],
)
def test_read_recording_rejects_invalid_hdf5_dataset(tmp_path, options, attributes, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("p", **options).attrs.update(attributes)
    with pytest.raises(UserError, match=message):
        read_recording(tmp_path / "a.h5", ["p"])


def test_read_recording_follows_hdf5_links(tmp_path):
    write_recording(tmp_path / "other.h5")
    with h5py.File(write_recording(tmp_path / "a.h5"), "a") as file:
        file["hard"], file["soft"] = file["drag"], h5py.SoftLink("/drag")
        file["external"] = h5py.ExternalLink("other.h5", "/")
        file["dangling"] = h5py.ExternalLink("absent.h5", "/drag")
    for samples in read_recording(tmp_path / "a.h5", ["hard", "soft", "external/drag"]).channels:
        assert np.array_equal(samples, SAMPLES[:, 1])
    with pytest.raises(UserError, match=r"link to absent\.h5:/drag, which does not exist"):
        read_recording(tmp_path / "a.h5", ["dangling"])
    with pytest.raises(UserError, match="did you mean 'soft'"):
        read_recording(tmp_path / "a.h5", ["sofft"])
