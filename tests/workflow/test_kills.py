"""Recovery from SIGKILL during each kind of job."""

import hashlib
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import yaml
from in_process import run_stages

STUDY = {
    "seeds": 2,
    "datasets": {"barrel": {"splits": {"random": {"share": 0.3}}}},
    "methods": {"dropout": {"epochs": 2500, "samples": 4, "hidden": [8]}},
    "figures": ["calibration"],
}
TIMEOUT_SECONDS = 600


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_repeatedly_killed_run_matches_uninterrupted_metrics(create_clone, tmp_path):
    clone, rng = create_clone(), np.random.default_rng(0)
    x = rng.uniform(0, 1, (40, 4)).repeat(2, axis=0)
    table = pd.DataFrame(x, columns=["n", "theta", "r", "t"])
    content = table.assign(toughness=rng.normal(x.sum(axis=1), 0.1)).to_csv(index=False).encode()
    manifest_row = f"barrel/a.csv\tMIT\t{hashlib.sha256(content).hexdigest()}\tunused\n"
    (clone.path / "data/manifest.tsv").write_text(f"file\tlicence\tsha256\turl\n{manifest_row}")
    (clone.path / "config/mini.yaml").write_text(yaml.safe_dump(STUDY))
    (mirror_file := tmp_path / "mirror/barrel/a.csv").parent.mkdir(parents=True)
    environment = {"SECONDGUESS_MIRROR": str(tmp_path / "mirror")}
    environment |= {"SECONDGUESS_CHECKPOINT_SECONDS": "0.2", "PYTHONPATH": str(clone.path / "src")}

    def kill_when_path_exists(pattern):
        command = [sys.executable, "-m", "snakemake", "--cores", "1", "mini"]
        options = {"cwd": clone.path, "env": os.environ | environment, "start_new_session": True}
        with subprocess.Popen(command, **options) as process:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while time.monotonic() < deadline:
                assert process.poll() is None, f"Snakemake exited before {pattern} existed"
                with suppress(FileNotFoundError):  # a temporary directory vanished during the glob
                    if any(clone.path.glob(pattern)):
                        break
                time.sleep(0.01)
            os.killpg(process.pid, signal.SIGKILL)
        assert time.monotonic() < deadline, f"timed out waiting for {pattern}"
        clone.run_snakemake("--unlock")

    os.mkfifo(mirror_file)  # a download that stalls halfway
    with mirror_file.open("r+b", buffering=0) as fifo:
        fifo.write(content[:1000])
        kill_when_path_exists("data/raw/barrel/.draft-*")
    assert not (clone.path / "data/raw/barrel/a.csv").exists()
    mirror_file.unlink()
    mirror_file.write_bytes(content)
    kill_when_path_exists("results/mini/fits/*/*/*/checkpoints/*.npz")
    kill_when_path_exists("results/mini/.draft-*/new/rmse")
    assert not (clone.path / "results/mini/metrics.zarr").exists()
    (log_path,) = clone.path.glob("logs/fit/mini/*/*/*.log")
    assert "resuming from a checkpoint" in log_path.read_text()
    kill_when_path_exists("results/mini/report/figures")  # which leaves some of its outputs
    clone.run_snakemake("mini", **environment)
    report_files = read_files(clone.path / "reports")
    clone.edit_file("config/mini.yaml", "seeds: 2", "seeds: 2\ntitle: New title")
    kill_when_path_exists("results/mini/report/.draft-*")
    assert read_files(clone.path / "reports") == report_files
    clone.run_snakemake("mini", **environment)
    assert "New title" in (clone.path / "reports/mini/index.html").read_text()
    assert not [*clone.path.rglob(".draft-*"), *clone.path.glob("results/**/checkpoints")]

    table_keys = {"files": [str(mirror_file)], "inputs": list(table), "targets": ["toughness"]}
    uninterrupted_study = STUDY | {"datasets": {"barrel": STUDY["datasets"]["barrel"] | table_keys}}
    expected = (run_stages(uninterrupted_study, tmp_path) / "metrics.csv").read_text()
    assert (clone.path / "reports/mini/metrics.csv").read_text() == expected
