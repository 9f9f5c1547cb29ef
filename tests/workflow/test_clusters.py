"""Slurm, conda, dask clusters and worker processes give the results of a plain local run."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import xarray as xr
from distributed import Client

STUDY = """
seeds: 2
datasets: {toy: {conditions: 60}}
methods: {pair: {epochs: 5, search: {beta: [0.5]}}, recorder: {method: recorder.py}}
figures: [fits]
"""
METRICS_STORE = "results/mini/metrics.zarr"
# Records its Slurm variables on each attempt, and hangs once if the file `hang` exists.
RECORDER_METHOD = """
import json, os, pathlib, time
from secondguess.methods import gp
from secondguess.methods.gp import Settings, predict

def fit(problems, settings):
    with open("attempts", "a") as attempts:
        print(json.dumps({k: v for k, v in os.environ.items() if "SLURM" in k}), file=attempts)
    if pathlib.Path("hang").exists():
        pathlib.Path("hang").unlink()
        time.sleep(600)
    return gp.fit(problems, settings)
"""


@pytest.fixture(scope="module")
def local_clone(create_clone):
    clone = create_clone()
    (clone.path / "config/mini.yaml").write_text(STUDY)
    (clone.path / "recorder.py").write_text(RECORDER_METHOD)
    clone.run_snakemake("mini")
    (clone.path / "attempts").unlink()
    return clone


def read_metrics_csv(clone):
    return pd.read_csv(clone.path / "reports/mini/metrics.csv")


def open_metrics_store(clone):
    return xr.open_zarr(clone.path / METRICS_STORE).drop_vars("training_seconds")


def get_slurm_job(job_id):
    return dict(re.findall(r"(\w+)=(\S*)", subprocess.getoutput(f"scontrol show job {job_id}")))


@pytest.mark.skipif("SECONDGUESS_TEST_SLURM" not in os.environ, reason="needs .ci/with-slurm")
def test_slurm_matches_local_metrics_and_doubles_requests_on_retry(local_clone, tmp_path):
    clone = local_clone.copy_to(tmp_path / "cluster")
    (clone.path / "hang").touch()
    options = ["--profile", "workflow/profiles/slurm", "--forceall", "--config", "gpus=1"]
    options += ["--slurm-init-seconds-before-status-checks", "2", "--slurm-no-account"]
    with ThreadPoolExecutor() as pool:
        future = pool.submit(clone.run_module, "snakemake", METRICS_STORE, *options)
        while (clone.path / "hang").exists() and not future.done():
            time.sleep(0.2)
        assert not future.done(), future.result()
        first_job_id = json.loads((clone.path / "attempts").read_text())["SLURM_JOB_ID"]
        subprocess.run(["scancel", first_job_id], check=True)
        output = future.result()

    assert "Provided resources: gpu" not in output  # the cluster counts its own GPUs
    xr.testing.assert_equal(open_metrics_store(clone), open_metrics_store(local_clone))
    attempts = map(json.loads, (clone.path / "attempts").read_text().splitlines())
    cancelled, retried = (get_slurm_job(attempt["SLURM_JOB_ID"]) for attempt in attempts)
    assert (cancelled["JobState"], retried["JobState"]) == ("CANCELLED", "COMPLETED")
    assert (cancelled["MinMemoryNode"], retried["MinMemoryNode"]) == ("2001M", "4001M")
    assert (cancelled["TimeLimit"], retried["TimeLimit"]) == ("00:16:00", "00:31:00")
    jobs = map(get_slurm_job, re.findall(r"submitted with SLURM jobid (\d+)", output))
    gpu_job_comments = [job["Comment"] for job in jobs if "gpu:1" in job.get("TresPerJob", "")]
    assert ["pair" in comment for comment in gpu_job_comments] == [True, True]  # tune and fit


@pytest.mark.skipif(
    "SECONDGUESS_TEST_SLOW" not in os.environ, reason="builds 3 GB; set SECONDGUESS_TEST_SLOW"
)
def test_conda_runs_jobs_in_its_environment(local_clone, tmp_path):
    clone = local_clone.copy_to(tmp_path / "conda")
    clone.run_snakemake("mini", "--forceall", "--sdm", "conda")
    assert open_metrics_store(clone).versions != open_metrics_store(local_clone).versions
    pd.testing.assert_frame_equal(
        read_metrics_csv(clone), read_metrics_csv(local_clone), rtol=0.01, atol=1e-3
    )


def test_dask_cluster_matches_local_metrics(local_clone, tmp_path):
    clone = local_clone.copy_to(tmp_path / "dask")
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        clone.edit_file(
            "config/mini.yaml", "seeds: 2", f"seeds: 2\nscheduler: {client.scheduler.address}"
        )
        assert clone.list_planned_rules("mini") == []
        clone.run_snakemake(METRICS_STORE, "--forcerun", "score")
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 8
    xr.testing.assert_equal(open_metrics_store(clone), open_metrics_store(local_clone))


def test_fit_requests_gpu_for_networks_and_cores_for_unbatched_methods(local_clone):
    def get_requests(*options):
        output = local_clone.run_snakemake("mini", "--dry-run", "--forceall", *options)
        pattern = r"method=(\w+)\n +priority: .*\n(?: +threads: (\d+)\n)? +resources: .*gpu=(\d)"
        return {name: (threads or "1", gpu) for name, threads, gpu in re.findall(pattern, output)}

    assert get_requests("--jobs", "2") == {"pair": ("1", "1"), "recorder": ("1", "0")}
    with_more_cores = get_requests("--cores", "16", "--config", "gpus=0")
    assert with_more_cores == {"pair": ("1", "0"), "recorder": ("3", "0")}


def test_worker_processes_match_serial_metrics(local_clone, tmp_path):
    clone = local_clone.copy_to(tmp_path / "workers")
    assert "threads: 2" in clone.run_snakemake(METRICS_STORE, "--cores", "4", "--forcerun", "fit")
    xr.testing.assert_equal(open_metrics_store(clone), open_metrics_store(local_clone))
