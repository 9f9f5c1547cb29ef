"""Models and stores on disk."""

import json
import shutil
from functools import partial
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from secondguess import fit, interval, load, read_table
from secondguess.core import stores
from secondguess.core.dependencies import is_dependency_missing
from secondguess.core.errors import UserError
from secondguess.core.files import write_atomically
from secondguess.core.observations import hash_observations
from secondguess.core.stores import open_store, write_store

OBSERVATIONS = make_observations(*simulate_wave(30))
RELEASED = Path(__file__).with_name("released")
RELEASED_PREDICTIONS = json.loads((RELEASED / "predictions.json").read_text())


@pytest.fixture
def model_directory(tmp_path):
    fit(OBSERVATIONS, "pair", seed=7, epochs=2, device="cpu").save(tmp_path / "model")
    return tmp_path / "model"


def test_save_records_provenance(model_directory):
    assert {path.name for path in model_directory.iterdir()} == {
        "model.json",
        "weights.safetensors",
    }
    record = json.loads((model_directory / "model.json").read_text())
    assert (record["format_version"], record["seed"], record["device"]) == (2, 7, "cpu")
    assert record["settings"]["epochs"] == 2
    assert record["data_sha256"] == hash_observations(OBSERVATIONS)
    assert record["versions"]["numpy"] == np.__version__
    assert record["training_seconds"] > 0


@pytest.mark.parametrize(
    ("file", "corrupt", "message"),
    [
        ("weights.safetensors", lambda data: data[:-4], "weights.safetensors is damaged"),
        ("model.json", lambda data: data.replace(b'"schema"', b'"x"'), "it lacks 'schema'"),
        ("model.json", lambda data: data.replace(b'"supports"', b'"x"'), "it lacks 'supports'"),
        ("model.json", lambda data: data[:40], "model.json is damaged"),
        ("model.json", lambda data: data.replace(b'version": 2', b'version": 3'), "upgrade"),
        ("model.json", lambda data: data.replace(b'"pair"', b'"os.path"'), "unknown method"),
    ],
)
def test_load_rejects_damaged_or_newer_model(model_directory, file, corrupt, message):
    (model_directory / file).write_bytes(corrupt((model_directory / file).read_bytes()))
    with pytest.raises(UserError, match=message):
        load(model_directory)


def test_model_without_weights_is_rejected_but_replaceable(model_directory):
    model = load(model_directory)
    (model_directory / "weights.safetensors").unlink()
    with pytest.raises(UserError, match=r"model: weights\.safetensors is missing"):
        load(model_directory)
    model.save(model_directory)
    assert load(model_directory).method == "pair"


def test_save_replaces_only_a_model(model_directory):
    other_model = fit(OBSERVATIONS, "ensemble", epochs=2)
    other_model.save(model_directory)
    xr.testing.assert_identical(
        load(model_directory).predict(make_inputs([0.0])), other_model.predict(make_inputs([0.0]))
    )
    (model_directory / "notes.txt").write_text("notes")
    for occupied_path in (model_directory, model_directory / "notes.txt"):
        with pytest.raises(UserError, match="something other than a model"):
            other_model.save(occupied_path)
    assert (model_directory / "notes.txt").read_text() == "notes"


LABELS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)


@given(st.lists(LABELS, min_size=1, max_size=3, unique=True), st.data())
def test_store_round_trips_any_numbers_and_labels(tmp_path_factory, labels, data):
    values = data.draw(arrays(float, (data.draw(st.integers(1, 5)), len(labels))))
    written = xr.Dataset({"y": (("row", "target"), values)}, {"target": labels}).chunk(row=2)
    write_store(written, path := tmp_path_factory.mktemp("store") / "data.zarr")
    xr.testing.assert_equal(open_store(path), written)


@given(st.data())
def test_open_store_names_a_missing_truncated_or_altered_file(tmp_path_factory, data):
    write_store(OBSERVATIONS, path := tmp_path_factory.mktemp("store") / "data.zarr")
    file = path / data.draw(st.sampled_from([".zmetadata", "x/0.0", "y/0.0", "target/0"]))
    content = file.read_bytes()
    offset = data.draw(st.integers(0, len(content) - 1))
    flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
    damaged = data.draw(st.sampled_from([None, content[:offset], flipped]))
    if damaged is None:
        file.unlink()
    else:
        file.write_bytes(damaged)
    expected_subject = (
        "its description" if file.parent == path else f"a chunk of '{file.parent.name}'"
    )
    with pytest.raises(UserError, match=f"data.zarr: {expected_subject} is (missing|damaged)"):
        open_store(path)


def test_open_store_rejects_missing_chunk_without_checksums(tmp_path):
    store = shutil.copytree(RELEASED / "observations.zarr", tmp_path / "data.zarr")
    (store / "y/0.0").unlink()
    with pytest.raises(UserError, match="a chunk of 'y' is missing"):
        open_store(store)


def test_open_store_rejects_newer_format(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "get_provenance", lambda: {"format_version": 3})
    write_store(OBSERVATIONS, tmp_path / "data.zarr")
    with pytest.raises(UserError, match="has format version 3; upgrade"):
        open_store(tmp_path / "data.zarr")


@pytest.mark.filterwarnings("ignore:The Pickle codec is deprecated")
@pytest.mark.parametrize("reader", [open_store, partial(read_table, inputs=["x"], targets=["y"])])
def test_pickled_array_is_rejected_and_never_executed(tmp_path, reader):
    store, marker = tmp_path / "data.zarr", tmp_path / "executed"
    text = np.array(["a", "b"], object)  # zarr itself rejects a pickle codec for numbers
    table = xr.Dataset({"y": ("x", [1.0, 2])}, {"x": text}, {"format_version": 1})
    table.to_zarr(store, zarr_format=2, encoding={"x": {"compressors": [numcodecs.Pickle()]}})
    (store / "x/0").write_bytes(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(UserError, match="'x' is pickled"):
        reader(store)
    assert not marker.exists()


def test_write_atomically_keeps_old_file_if_interrupted(tmp_path):
    def write_and_interrupt():
        with write_atomically(tmp_path / "file") as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("method", RELEASED_PREDICTIONS)
def test_released_model_predicts_as_before(method):
    if is_dependency_missing(method):
        pytest.skip(f"needs the package {method}")
    actual = load(RELEASED / method).predict(make_inputs([-1.0, 0.5]))
    actual = actual.merge(interval(actual))
    for name, values in RELEASED_PREDICTIONS[method].items():
        np.testing.assert_allclose(actual[name].values.ravel(), values, rtol=1e-3, atol=1e-6)


def test_version_1_model_migrates_to_current_format(tmp_path):
    released = load(RELEASED / "crossfit")
    released.save(tmp_path / "model")
    description = json.loads((tmp_path / "model/model.json").read_text())
    assert (description["format_version"], description["settings"]["bounds"]) == (2, "none")
    inputs = make_inputs([-1.0, 0.5])
    xr.testing.assert_identical(load(tmp_path / "model").predict(inputs), released.predict(inputs))


def test_released_store_opens_unchanged():
    xr.testing.assert_allclose(
        open_store(RELEASED / "observations.zarr"), make_observations(*simulate_wave(20))
    )


def test_released_shaped_predictions_give_the_same_interval():
    actual = interval(open_store(RELEASED / "predictions.zarr").load())
    for bound in ("lower", "upper"):
        np.testing.assert_allclose(
            actual[bound].values.ravel(), RELEASED_PREDICTIONS["crossfit_shaped"][bound]
        )
