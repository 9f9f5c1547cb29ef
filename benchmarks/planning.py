"""Time the planning of a study of about 5,000 jobs: `python benchmarks/planning.py`."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

SPLITS = {f"{fold_count}-fold": {"folds": fold_count} for fold_count in range(2, 7)}
STUDY = {
    "datasets": {
        f"toy {seed}": {"source": "toy", "seed": seed, "splits": SPLITS} for seed in range(50)
    },
    "methods": {f"pair {index}": {"method": "pair", "epochs": index + 1} for index in range(20)},
}


def main():
    """Plan `STUDY` with a dry run, and print its number of jobs and the wall time."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "large.yaml").write_text(yaml.safe_dump(STUDY))
        command = [sys.executable, "-m", "secondguess", "run", "large.yaml", "--dry-run"]
        start_time = time.perf_counter()
        process = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
        seconds = time.perf_counter() - start_time
    job_count = re.search(r"total +(\d+)", process.stdout + process.stderr)[1]
    print(f"{job_count} jobs planned in {seconds:.1f} s")


if __name__ == "__main__":
    main()
