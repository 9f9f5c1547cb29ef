"""Write the tutorials' tables, of a simulated wing: `python examples/simulate_tables.py`."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).parent
DAYS = ["Monday", "Tuesday", "Wednesday"]
SPEEDS = [10, 15, 20, 25]  # m/s
ANGLES = range(0, 21, 2)  # degrees


def compute_lift(speed, angle):
    """Return the lift in newtons. The wing stalls at an `angle` that grows with `speed`."""
    attached_fraction = 1 / (1 + np.exp(angle - 9 - speed / 5))
    return 0.03 * speed**2 * 0.1 * angle * (0.55 + 0.45 * attached_fraction)


def simulate_runs(rng):
    """Return a table with one noisy measurement of lift for each day, speed and angle."""
    runs = pd.DataFrame(product(DAYS, SPEEDS, ANGLES), columns=["day", "speed", "angle"])
    runs.insert(0, "run", range(1, len(runs) + 1))
    noise = rng.normal(0, 0.02 * runs["speed"])
    return runs.assign(lift=(compute_lift(runs["speed"], runs["angle"]) + noise).round(3))


def write_workbook(path, rng):
    """Write a workbook with a title above its header, and two failed runs."""
    runs = simulate_runs(rng).astype({"lift": object})
    runs.loc[[17, 90], "lift"] = "failed"
    with pd.ExcelWriter(path) as writer:
        runs.to_excel(writer, sheet_name="Runs", startrow=2, index=False)
        writer.sheets["Runs"]["A1"] = "Simulated wind-tunnel runs"


def write_logged_runs(path, rng):
    """Write a CSV file whose speeds jitter, and whose lift has an offset on the last day."""
    runs = simulate_runs(rng)
    runs["speed"] = (runs["speed"] + rng.normal(0, 0.05, len(runs))).round(3)
    runs["lift"] = (runs["lift"] + 0.5 * (runs["day"] == DAYS[-1])).round(3)
    title = "Simulated runs, with the speed as logged and an offset on the last day\n"
    path.write_text(title + runs.to_csv(index=False))


def write_candidates(path):
    """Write a CSV file with a finer grid of conditions, at which to predict or measure next."""
    candidates = pd.DataFrame(product([10, 12.5, 15, 17.5, 20, 22.5, 25], range(21)))
    candidates.to_csv(path, header=["speed", "angle"], index=False)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    write_workbook(OUTPUT_DIRECTORY / "runs.xlsx", rng)
    write_logged_runs(OUTPUT_DIRECTORY / "logged.csv", rng)
    write_candidates(OUTPUT_DIRECTORY / "candidates.csv")
