"""Write a simulated experiment's raw recordings, and the table of their conditions."""

from pathlib import Path

from secondguess.core.files import write_atomically
from secondguess.datasets.base import load_simulator
from secondguess.study.paths import get_conditions_path


def run_job(simulation_directory: Path, *, simulator: str) -> None:
    """Run the simulator named `simulator`, and write its files to `simulation_directory`."""
    with write_atomically(simulation_directory) as directory:
        directory.mkdir()
        conditions = load_simulator(simulator).write_recordings(directory)
        conditions.assign(origin="simulated").to_csv(get_conditions_path(directory), index=False)
