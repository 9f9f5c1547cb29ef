"""Time the training of a whole ensemble against JAX and TabM, and score it on held-out data.

    python benchmarks/ensembles.py [--device cuda] [--members N…]

The data are simulated. Timing starts with the data on the host, and ends with the weights there.
The first run includes compilation and is reported separately from the best of the later,
interleaved rounds. Peers that are not installed are skipped.
"""

import argparse
import os
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from peers import PEERS
from scipy.stats import norm
from trainers import BATCH_SIZE, STEPS_PER_EPOCH, Workload, build_peer_run, simulate_problem

from secondguess.methods import ensemble

STEP_COUNT = 2000
MAX_SCORED_MEMBERS = 25


def build_runs(problem, settings):
    """Return, by trainer name, a function that trains on `problem` and may return the weights."""

    def train_secondguess(**overrides):
        return ensemble.fit([problem], settings.model_copy(update=overrides))[0]

    def train_tabm():
        workload = Workload(
            method="ensemble",
            width=settings.hidden[0],
            dropout=settings.dropout,
            member_count=settings.members,
            activation=settings.activation,
            device=settings.device,
            epoch_count=settings.epochs,
        )
        build_peer_run(workload, PEERS["TabM"])()

    runs = {"secondguess": train_secondguess}
    if settings.device == "cuda":
        train_graphed = partial(train_secondguess, cuda_graph=True)
        runs["secondguess, graph"] = train_graphed
        runs["secondguess, graph and compile"] = partial(train_graphed, compile=True)
    if find_spec("jax") and find_spec("optax"):
        from jax_peer import build_trainer

        variants = [("vmap", 1), ("vmap", 8) if settings.device == "cuda" else ("map", 1)]
        for mapping, unroll in variants:
            name = f"JAX, {mapping}, unroll {unroll}"
            runs[name] = build_trainer(problem, settings, STEP_COUNT, mapping, unroll)
    if find_spec("tabm"):
        runs["TabM"] = train_tabm
    return runs


def time_run(run, device):
    """Return the duration of `run` in seconds, including queued GPU work, and its result."""
    start_time = time.perf_counter()
    weights = run()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start_time, weights


def compute_nll(weights, settings, held_out):
    """Return the mean NLL of the problem `held_out` under the first members of `weights`."""
    weights = {name: values[:MAX_SCORED_MEMBERS] for name, values in weights.items()}
    prediction = ensemble.predict(weights, held_out.x[held_out.y.condition], settings)
    sd = np.sqrt(prediction["aleatoric"] + prediction["epistemic"])
    return -norm.logpdf(held_out.y.values, prediction["mean"], sd).mean()


def print_rows(member_count, device, round_count):
    """Print one table row for each trainer, on an ensemble of `member_count` networks."""
    settings = ensemble.Settings(
        members=member_count,
        batch_size=BATCH_SIZE,
        epochs=STEP_COUNT // STEPS_PER_EPOCH,
        early_stopping=False,
        device=device,
    )
    runs = build_runs(simulate_problem(), settings)
    held_out = simulate_problem(seed=1)
    first_round, *later_rounds = (
        {name: time_run(run, device) for name, run in runs.items()} for _ in range(1 + round_count)
    )
    for name, (first_seconds, weights) in first_round.items():
        best_seconds = min(results[name][0] for results in later_rounds)
        nll = f"{compute_nll(weights, settings, held_out):.3f}" if weights else "not scored"
        cells = member_count, name, f"{first_seconds:.2f}", f"{best_seconds:.3f}", nll
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--members", nargs="+", type=int, default=[25])
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    os.environ |= {"JAX_PLATFORMS": arguments.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    torch.set_num_threads(1)
    print("| Members | Trainer | First run, s | Later runs, s | Held-out NLL |\n|" + " --- |" * 5)
    for member_count in arguments.members:
        print_rows(member_count, arguments.device, arguments.rounds)


if __name__ == "__main__":
    main()
