"""Time secondguess and its torch peers on one CPU thread, with equal networks, batches and steps.

    python benchmarks/trainers.py [--members N…] [--widths N…] …

It prints microseconds per member and optimiser step, as the best of several interleaved rounds.
Building the networks and drawing the peers' batches are not timed. It needs only src/ of
secondguess on PYTHONPATH, and skips any peer that is not installed.
"""

import argparse
import time
from dataclasses import dataclass, replace
from itertools import pairwise, product
from unittest.mock import patch

import numpy as np
import torch
from peers import PEERS, build_mlp
from torch.nn.functional import softplus

from secondguess.core.problem import Problem
from secondguess.core.registry import METHODS
from secondguess.core.repeats import Repeats
from secondguess.nn.data import BatchLoader
from secondguess.nn.stacks import StackTrainer

BATCH_SIZE, CONDITION_COUNT = 128, 1024
STEPS_PER_EPOCH = CONDITION_COUNT // BATCH_SIZE
PRODUCTS_PER_RUN = 2e9  # multiplications, which set the default number of steps


@dataclass(frozen=True)
class Workload:
    """The networks that every trainer is timed on."""

    method: str
    width: int
    dropout: float
    member_count: int
    activation: str
    device: str = "cpu"
    epoch_count: int | None = None
    """By default, about `PRODUCTS_PER_RUN` multiplications' worth, from 1 to 250."""

    @property
    def widths(self):
        return [3 if self.method == "pair" else 1, self.width, self.width, 2]

    @property
    def rows_per_step(self):
        return BATCH_SIZE * (2 if self.method == "pair" else 1)

    @property
    def step_count(self):
        step_budget = PRODUCTS_PER_RUN / (self.member_count * self.rows_per_step * self.width**2)
        default_epochs = int(np.clip(step_budget / STEPS_PER_EPOCH, 1, 250))
        return STEPS_PER_EPOCH * (self.epoch_count or default_epochs)


def simulate_problem(repeat_count=2, seed=0):
    """Return `repeat_count` noisy measurements of sin 2x at each of `CONDITION_COUNT` inputs."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (CONDITION_COUNT, 1))
    y = np.sin(2 * x) + rng.normal(0, 0.3, (CONDITION_COUNT, repeat_count))
    conditions = np.arange(CONDITION_COUNT)
    return Problem(x, Repeats(y.ravel(), conditions.repeat(repeat_count)), conditions, seed=0)


def build_secondguess_run(workload, repeat_count=2):
    """Return a function that trains `workload`, and returns the seconds spent on its setup."""
    method, problem = METHODS.load_module(workload.method), simulate_problem(repeat_count)
    settings = method.Settings(
        members=workload.member_count,
        hidden=workload.widths[1:-1],
        activation=workload.activation,
        dropout=workload.dropout,
        device=workload.device,
        epochs=workload.step_count // STEPS_PER_EPOCH,
        batch_size=BATCH_SIZE,
        early_stopping=False,
    )
    initialise_trainer, draw_indices = StackTrainer.__init__, BatchLoader.draw_training_indices

    def run_training():
        start_times, first_batch_times = [], {}  # the setup of each stack lies between them

        def record_start(*arguments):
            start_times.append(time.perf_counter())
            initialise_trainer(*arguments)

        def record_first_batch(loader, epochs):
            first_batch_times.setdefault(loader, time.perf_counter())
            return draw_indices(loader, epochs)

        with (
            patch.object(StackTrainer, "__init__", record_start),
            patch.object(BatchLoader, "draw_training_indices", record_first_batch),
        ):
            method.fit([problem], settings)
        return sum(first_batch_times.values()) - sum(start_times)

    return run_training


def build_peer_table(workload):
    """Return the (pass, condition, column) data: the inputs, then the target's mean and scatter."""
    problem = simulate_problem()
    first, second = problem.y.values.reshape(-1, 2).T
    x, zeros = problem.x[:, 0], np.zeros(CONDITION_COUNT)
    summary = [problem.y.mean, problem.y.scatter]
    if workload.method == "pair":
        passes = [[x, zeros, zeros, *summary], [x, first, zeros + 1, second, zeros]]
    else:
        passes = [[x, *summary]]
    table = torch.tensor(np.array(passes), dtype=torch.float32, device=workload.device)
    return table.mT.contiguous()


def build_peer_run(workload, build_peer):
    """Return a function that trains `workload` with `build_peer`, a value of `PEERS`."""
    model, forward = build_peer(
        workload.member_count, workload.widths, workload.activation, workload.dropout
    )
    optimiser = torch.optim.AdamW(model.to(workload.device).parameters(), fused=True)
    table = build_peer_table(workload)
    shape = workload.step_count, BATCH_SIZE, workload.member_count
    batch_indices = torch.randint(CONDITION_COUNT, shape, device=workload.device)

    def run_training():
        for indices in batch_indices:
            batch = table[:, indices].flatten(0, 1)
            mean, raw_variance = forward(batch[..., :-2]).unbind(-1)
            variance = softplus(raw_variance) + 1e-12
            squared_residual = (batch[..., -2] - mean) ** 2 + batch[..., -1]
            loss = (variance.log() + squared_residual / variance) * variance.detach().sqrt()
            optimiser.zero_grad()
            (loss.sum() / BATCH_SIZE).backward()
            optimiser.step()

    return run_training


def build_single_network(member_count, *arguments):
    """Build a peer of one member: in a plain loop over members, each takes the same time."""
    model = build_mlp(*arguments)
    return model, lambda x: model(x[:, 0])[:, None]


def build_product_run(workload):
    """Return a function that runs only each layer's forward and backward products, from cache."""
    layers, row_count = [], workload.rows_per_step
    for fan_in, fan_out in pairwise(workload.widths):
        shapes = [(fan_out, fan_in), (fan_in, row_count), (fan_out, row_count)]
        layers.append(
            [torch.rand(workload.member_count, *s, device=workload.device) for s in shapes]
        )

    def run_products():
        for _ in range(workload.step_count):
            for index, (weight, x, gradient) in enumerate(layers):
                torch.matmul(weight, x)
                torch.matmul(gradient, x.mT)
                if index > 0:  # the inputs need no gradient
                    torch.matmul(weight.mT, gradient)

    return run_products


def time_run(run):
    """Return the duration of `run` in seconds, less any setup time that it returns."""
    start_time = time.perf_counter()
    setup_seconds = run() or 0
    return time.perf_counter() - start_time - setup_seconds


def measure_workload(workload, round_count):
    """Return each trainer's microseconds per member and step, and the speed-up over the peers."""
    runs = {
        "secondguess": build_secondguess_run(workload),
        "products": build_product_run(workload),
        "500 repeats": build_secondguess_run(workload, repeat_count=500),
    }
    for name, build_peer in PEERS.items():
        try:
            runs[name] = build_peer_run(workload, build_peer)
        except ModuleNotFoundError:
            continue
    member_steps = dict.fromkeys(runs, workload.member_count * workload.step_count)
    single_member = replace(workload, member_count=1)
    runs["plain loop"] = build_peer_run(single_member, build_single_network)
    member_steps["plain loop"] = single_member.step_count

    durations = [[time_run(run) for run in runs.values()] for _ in range(round_count)]
    best_seconds = dict(zip(runs, np.min(durations, axis=0), strict=True))
    row = {name: 1e6 * best_seconds[name] / member_steps[name] for name in runs}
    fastest_peer = min(row[name] for name in [*PEERS, "plain loop"] if name in row)
    return row | {"fastest torch peer ÷ secondguess": fastest_peer / row["secondguess"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["ensemble", "pair"])
    parser.add_argument("--widths", nargs="+", type=int, default=[64, 256])
    parser.add_argument("--dropouts", nargs="+", type=float, default=[0, 0.05])
    parser.add_argument("--members", nargs="+", type=int, default=[5, 25, 100])
    parser.add_argument("--activation", default="relu")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    grid = product(arguments.methods, arguments.widths, arguments.dropouts, arguments.members)
    for index, values in enumerate(grid):
        row = measure_workload(Workload(*values, arguments.activation), arguments.rounds)
        if index == 0:
            headers = ["method", "width", "dropout", "members", *row]
            print("|", " | ".join(headers), "|\n|" + " --- |" * len(headers))
        cells = [f"{value:.0f}" if value > 30 else f"{value:.2f}" for value in row.values()]
        print("|", " | ".join([*map(str, values), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
