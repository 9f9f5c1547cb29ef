"""Where and how torch runs: the device, the sharing of GPUs, CPU threads and the autograd mode.

torch itself reports which GPUs exist and work, so `CUDA_VISIBLE_DEVICES`, MIG instances and a conda
environment's build of torch have the same effect here as in the training loop.
"""

import atexit
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from secondguess.core.errors import UserError
from secondguess.core.problem import Problem
from secondguess.nn.architecture import Perceptron
from secondguess.nn.members import Member
from secondguess.nn.settings import NetworkSettings

log = logging.getLogger(__name__)

MAX_SINGLE_THREAD_WIDTH = 128

# Rough constants instead of timings, so that the device and the result do not depend on the load.
ADAPTIVE_STEP_FRACTION = 0.4  # of the steps allowed, on average
CPU_SECONDS_PER_STEP = 5e-4
CPU_SECONDS_PER_PRODUCT = 2e-10  # of one weight with one row, including the backward pass
GPU_STARTUP_SECONDS = 2.0
GPU_SECONDS_PER_EAGER_STEP = 1e-3
GPU_SECONDS_PER_GRAPHED_STEP = 1e-4

JOBS_PER_GPU_VARIABLE = "SECONDGUESS_JOBS_PER_GPU"
"""The workflow sets it to a number, or to `auto` for as many jobs as fit in a GPU's memory."""
LOCK_DIRECTORY = Path(".snakemake/gpus")
BYTES_PER_JOB = 3 * 2**30  # a CUDA context and the largest stack
POLL_INTERVAL_SECONDS = 0.05


def get_device(name: str) -> torch.device:
    """Return the device for the setting `device`; for `auto`, a GPU if one is usable.

    Raises:
        UserError: `name` is `cuda`, and no GPU is usable.
    """
    if name != "cpu" and (gpu := acquire_gpu()):
        return gpu
    if name == "cuda":
        raise UserError("device is 'cuda', but torch finds no CUDA device; use 'auto' or 'cpu'")
    return torch.device("cpu")


def describe_device(device: torch.device) -> str:
    """Return the name of `device` for a log, such as `cpu` or `cuda:0 (NVIDIA H100)`."""
    return "cpu" if device.type == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"


def resolve_device(problems: Sequence[Problem], settings: NetworkSettings) -> NetworkSettings:
    """Return `settings` with `auto` replaced by the device expected to train `problems` faster."""
    name = settings.device
    if name == "auto" and not _is_gpu_faster(problems, settings):
        name = "cpu"
    return settings.model_copy(update={"device": get_device(name).type})


def _is_gpu_faster(problems: Sequence[Problem], settings: NetworkSettings) -> bool:
    """Estimate whether a GPU trains the networks of all `problems` faster than one core."""
    product_count, step_count = 0, 0
    for problem in problems:
        shape = Member(problem, 0, settings, holdout_mask=np.zeros(len(problem.x), bool)).shape
        weight_count = Perceptron(settings).get_size(shape.feature_count).weight_count
        step_count = max(step_count, shape.step_count)
        product_count += weight_count * shape.batch_size * shape.step_count
    product_seconds = CPU_SECONDS_PER_PRODUCT * product_count * settings.network_count
    cpu_seconds = CPU_SECONDS_PER_STEP * step_count + product_seconds
    gpu_step_seconds = (
        GPU_SECONDS_PER_GRAPHED_STEP if settings.cuda_graph else GPU_SECONDS_PER_EAGER_STEP
    )
    step_fraction = ADAPTIVE_STEP_FRACTION if settings.is_adaptive else 1
    return step_fraction * (cpu_seconds - gpu_step_seconds * step_count) > GPU_STARTUP_SECONDS


@cache
def acquire_gpu() -> torch.device | None:
    """Make a working GPU torch's current device and return it, or return None if there is none.

    The jobs of a workflow share GPUs through lock files. There, this waits for a free slot on any
    GPU and holds it until the process exits, because the CUDA context keeps its memory until then.
    """
    if not torch.cuda.is_available():
        return None
    try:
        if jobs_per_gpu := os.environ.get(JOBS_PER_GPU_VARIABLE):
            torch.cuda.set_device(_wait_for_slot(jobs_per_gpu))
        return torch.ones(1, device="cuda").device
    except RuntimeError as error:  # such as an architecture that this build of torch lacks
        log.warning("torch cannot use the GPU: %s", str(error).partition("\n")[0])
        return None


def _wait_for_slot(jobs_per_gpu: str) -> int:
    """Lock a slot, and return the index of its GPU. Every GPU gets a job before any gets two."""
    slots = []
    for gpu_index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(gpu_index)
        capacity = max(gpu.total_memory // BYTES_PER_JOB, 1)
        slot_count = capacity if jobs_per_gpu == "auto" else int(jobs_per_gpu)
        slots += [(slot, gpu_index, f"{gpu.uuid}-{slot}") for slot in range(slot_count)]
    slots.sort()
    while True:
        for _, gpu_index, lock_name in slots:
            lock = FileLock(LOCK_DIRECTORY / lock_name)
            with suppress(Timeout):
                lock.acquire(blocking=False)
                atexit.register(lock.release)  # which also prevents its garbage collection
                return gpu_index
        time.sleep(POLL_INTERVAL_SECONDS)


@contextmanager
def configure_cpu(max_width: int) -> Iterator[None]:
    """Set torch's thread count for networks whose widest layer has `max_width` units.

    Narrow networks gain nothing from threads, and run ten times slower if one waits for a core.
    """
    # Freeing one large block raises glibc's thresholds (see mallopt), so that it stops returning
    # each step's activations to the kernel, only to fault them in again.
    torch.empty(30 * 2**20, dtype=torch.uint8)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1 if max_width <= MAX_SINGLE_THREAD_WIDTH else thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def enable_autograd() -> Iterator[None]:
    """Enable gradients, even inside a caller's `torch.no_grad()` or `torch.inference_mode()`.

    `torch.enable_grad` alone does not leave inference mode.
    """
    with torch.inference_mode(False), torch.enable_grad():
        yield
