"""The allocation of GPUs to concurrent processes."""

import os
import subprocess
import sys

import pytest

PROGRAM = "from secondguess.nn.devices import get_device; print(get_device('auto').type); input()"


@pytest.fixture
def start_job(tmp_path):
    """Return a function that starts a process, which holds its device until it reads a line."""

    def start_job(**variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-u", "-c", PROGRAM]
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **pipes)

    return start_job


@pytest.mark.parametrize("visible_devices", ["-1,0", "0,0", ""])
def test_get_device_ignores_gpus_that_cuda_hides(start_job, visible_devices):
    job = start_job(CUDA_VISIBLE_DEVICES=visible_devices, SECONDGUESS_JOBS_PER_GPU="auto")
    assert job.communicate("\n")[0] == "cpu\n"


def test_get_device_shares_a_gpu_up_to_the_job_limit(start_job):
    variables = {"CUDA_VISIBLE_DEVICES": "0", "SECONDGUESS_JOBS_PER_GPU": "2"}
    first, second = start_job(**variables), start_job(**variables)
    assert first.stdout.readline() == second.stdout.readline() == "cuda\n"
    third = start_job(**variables)
    with pytest.raises(subprocess.TimeoutExpired):
        third.communicate("\n", timeout=15)
    first.communicate("\n")
    assert third.communicate()[0] == "cuda\n"
    second.communicate("\n")
