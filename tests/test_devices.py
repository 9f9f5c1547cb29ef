"""The choice and sharing of devices, and the GPU's sampler, as far as a CPU can test them."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from filelock import FileLock
from scipy.stats import chisquare

from secondguess import fit, load
from secondguess.core.errors import UserError
from secondguess.core.problem import Problem
from secondguess.core.repeats import Repeats
from secondguess.methods import crossfit
from secondguess.nn import data, devices
from secondguess.nn.data import Batch, BatchLoader
from secondguess.nn.members import Member
from secondguess.nn.sampling import DeviceSampler, build_sampler
from secondguess.nn.settings import NetworkSettings

CPU = torch.device("cpu")


def build_problem(condition_count=60, seed=0):
    """Return a problem whose condition i has the input i, and the repeats 0 to i % 3."""
    conditions = np.arange(condition_count)
    counts = 1 + conditions % 3
    values = np.concatenate([np.arange(count, dtype=float) for count in counts])
    y = Repeats(values, conditions.repeat(counts))
    return Problem(conditions[:, None].astype(float), y, conditions, seed)


@pytest.fixture
def mock_gpus(monkeypatch, tmp_path):
    """Mock two GPUs with memory for two jobs each; return the list of `set_device` arguments."""
    device_indices = []
    replacements = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_properties": lambda i: SimpleNamespace(uuid=i, total_memory=8 * 2**30),
        "set_device": device_indices.append,
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr(torch, "ones", lambda *_, device: SimpleNamespace(device=device))
    monkeypatch.chdir(tmp_path)
    return device_indices


@pytest.mark.parametrize(
    ("jobs_per_gpu", "expected"), [("auto", [0, 1, 0, 1]), ("3", [0, 1, 0, 1, 0, 1])]
)
def test_acquire_gpu_balances_jobs_across_gpus(mock_gpus, monkeypatch, jobs_per_gpu, expected):
    monkeypatch.setenv(devices.JOBS_PER_GPU_VARIABLE, jobs_per_gpu)
    for _ in expected:
        devices.acquire_gpu.__wrapped__()
    assert mock_gpus == expected


def test_acquire_gpu_waits_for_a_free_slot(mock_gpus, monkeypatch):
    monkeypatch.setenv(devices.JOBS_PER_GPU_VARIABLE, "1")
    devices.acquire_gpu.__wrapped__()
    with ThreadPoolExecutor() as pool:
        with FileLock(devices.LOCK_DIRECTORY / "1-0"):
            future = pool.submit(devices.acquire_gpu.__wrapped__)
            with pytest.raises(TimeoutError):
                future.result(timeout=0.3)
        assert future.result(timeout=30) == "cuda"
    assert mock_gpus == [0, 1]


def test_acquire_gpu_skips_a_gpu_that_cannot_run_kernels(mock_gpus, monkeypatch, caplog):
    def raise_cuda_error(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available\nadvice")

    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    assert devices.acquire_gpu.__wrapped__() is None
    assert caplog.messages == ["torch cannot use the GPU: CUDA error: no kernel image is available"]


@pytest.mark.parametrize(
    ("settings", "problem_count", "expected"),
    [
        (NetworkSettings(), 1, "cpu"),
        (NetworkSettings(), 100, "cuda"),
        (NetworkSettings(hidden=(1024, 1024)), 1, "cuda"),
        (NetworkSettings(device="cuda"), 1, "cuda"),
        (NetworkSettings(device="cpu"), 100, "cpu"),
        (crossfit.Settings(), 3, "cuda"),
    ],
)
def test_auto_selects_a_gpu_only_for_long_fits(monkeypatch, settings, problem_count, expected):
    monkeypatch.setattr(devices, "acquire_gpu", lambda: torch.device("cuda"))
    assert devices.resolve_device([build_problem()] * problem_count, settings).device == expected


def test_auto_selects_the_cpu_and_cuda_raises_without_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "acquire_gpu", lambda: None)
    assert devices.resolve_device([build_problem()] * 100, NetworkSettings()).device == "cpu"
    with pytest.raises(UserError, match="no CUDA device"):
        fit(make_observations(*simulate_wave()), device="cuda")


def test_model_trained_on_cuda_loads_and_predicts_on_a_cpu(tmp_path):
    model = fit(make_observations(*simulate_wave()), "pair", epochs=2, device="cpu")
    model.save(tmp_path / "model")
    record = json.loads((tmp_path / "model/model.json").read_text())
    record["settings"] |= {"device": "cuda", "cuda_graph": True}
    (tmp_path / "model/model.json").write_text(json.dumps(record | {"device": "cuda"}))
    xr.testing.assert_allclose(
        load(tmp_path / "model").predict(make_inputs([0])), model.predict(make_inputs([0]))
    )


def draw_batches(problems, epoch_count):
    """Return the members, and a `Batch` whose fields are (member, epoch, row of the epoch)."""
    settings = NetworkSettings(batch_size=16, epochs=epoch_count)
    members = [Member(problem, 0, settings) for problem in problems]
    loader = BatchLoader(members, needs_pairs=True, device=CPU)
    steps = loader.gather_batches(*loader.draw_training_indices(slice(0, epoch_count)))
    fields = (torch.stack(field, 1) for field in zip(*steps, strict=True))
    return members, Batch(*(f.reshape(len(members), epoch_count, -1) for f in fields))


@pytest.mark.parametrize("sampler", [build_sampler, DeviceSampler])
def test_sampler_draws_uniform_permutations_and_pairs_of_repeats(monkeypatch, sampler):
    monkeypatch.setattr(data, "build_sampler", sampler)
    members, batch = draw_batches([build_problem(60, 0), build_problem(50, 1)], 1000)
    for member, epochs in zip(members, batch.x.long().numpy(), strict=True):
        size = len(member.training_indices)
        assert (np.sort(epochs[:, :size]) == member.training_indices).all()
        np.testing.assert_array_equal(epochs[:, size:], epochs[:, : 48 - size])
        first_row_counts = np.bincount(epochs[:, 0], minlength=60)[member.training_indices]
        assert chisquare(first_row_counts).pvalue > 1e-3

    first, second = batch.first_repeat.round(), batch.second_repeat.round()
    assert torch.equal(first == second, batch.repeat_count == 1)
    assert (torch.maximum(first, second) < batch.repeat_count).all()
    _, pair_counts = (3 * first + second)[batch.repeat_count == 3].unique(return_counts=True)
    assert len(pair_counts) == 6
    assert chisquare(pair_counts.numpy()).pvalue > 1e-3


def test_device_sampler_does_not_depend_on_other_members(monkeypatch):
    monkeypatch.setattr(data, "build_sampler", DeviceSampler)
    _, stacked = draw_batches([build_problem(60, 0), build_problem(50, 1)], 3)
    _, separate = draw_batches([build_problem(50, 1)], 3)
    for actual, expected in zip(stacked, separate, strict=True):
        assert torch.equal(actual[1:], expected)
