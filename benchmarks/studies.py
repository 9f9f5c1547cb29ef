"""Run a study in a new directory, and print its run time and the devices on which it trained.

python benchmarks/studies.py STUDY CORES DIRECTORY [SNAKEMAKE OPTION…]
"""

import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import xarray as xr


def time_study(study, cores, directory, options):
    """Run `study` in `directory`, and return its wall time and its CPU time in seconds."""
    command = [sys.executable, "-m", "secondguess", "run", study, "--cores", cores, *options]
    start_time = time.perf_counter()
    with (directory / "snakemake.log").open("w") as log:
        subprocess.run(command, cwd=directory, check=True, stdout=log, stderr=log)
    wall_seconds = time.perf_counter() - start_time
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_seconds, usage.ru_utime + usage.ru_stime


def format_device_counts(directory):
    """Return the number of fit jobs in `directory` that trained on each device, as text."""
    stores = directory.glob("results/*/fits/*/*/*/predictions.zarr")
    counts = Counter(xr.open_zarr(store).attrs.get("device") for store in stores)
    return ", ".join(f"{count} on {device}" for device, count in counts.items() if device)


def main():
    """Run the study that the command line names, and print its measurements."""
    study, cores, directory_name, *options = sys.argv[1:]
    directory = Path(directory_name)
    directory.mkdir(parents=True)
    wall_seconds, cpu_seconds = time_study(study, cores, directory, options)
    print(
        f"{study}: {wall_seconds:.0f} s on {cores} core(s), {cpu_seconds:.0f} s of CPU; "
        f"fit jobs: {format_device_counts(directory)}"
    )
    for page_path in directory.glob("reports/*/index.html"):
        print(f"the page is {page_path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
