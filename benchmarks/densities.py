"""Compare the sizes of each density on simulated noise that no study uses, or time their steps.

python benchmarks/densities.py sizes|steps
"""

import sys
import time

import numpy as np
import pandas as pd
import torch

from secondguess import read_table, score
from secondguess.model.fitting import fit_models, parse_method_settings

SEEDS = range(3)
NOISE_SAMPLERS = {
    "lognormal": lambda rng, size: rng.lognormal(0, 0.5, size) / 0.6,
    "unequal bimodal": lambda rng, size: rng.normal(2.0 * (rng.random(size) < 0.3), 0.35),
    "laplace": lambda rng, size: rng.laplace(0, 0.7, size),
    "normal": lambda rng, size: rng.normal(0, 1, size),
}
CANDIDATE_SETTINGS = [
    {},
    {"density": "student"},
    *({"density": "mixture", "components": count} for count in (2, 3, 5)),
    *({"density": "hermite", "terms": count} for count in (6, 8, 12)),
]
DENSITIES = ["gaussian", "student", "mixture", "hermite"]


def simulate_observations(noise_name, condition_count, seed):
    """Return two repeats per condition of a smooth function, with heteroscedastic noise."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (condition_count, 2)).repeat(2, axis=0)
    noise = NOISE_SAMPLERS[noise_name](rng, len(x))
    return read_table(x, np.exp(x[:, 0]) * np.cos(3 * x[:, 1]) + (0.35 + 0.1 * x[:, 0]) * noise)


def compare_sizes():
    """Print the test NLL of each candidate for each kind of noise, averaged over seeds."""
    for candidate in CANDIDATE_SETTINGS:
        nll = {}
        for noise_name in NOISE_SAMPLERS:
            training = [(simulate_observations(noise_name, 3000, seed), seed) for seed in SEEDS]
            test = simulate_observations(noise_name, 3000, seed=100)
            models = fit_models(training, "pair", parse_method_settings("pair", candidate))
            nll[noise_name] = np.mean([score(model.predict(test), test).nll for model in models])
        print(candidate, pd.Series(nll | {"mean": np.mean([*nll.values()])}).round(3).to_dict())


def time_steps(round_count=9):
    """Print each density's training time relative to the Gaussian's, as a median over rounds."""
    training = [(simulate_observations("normal", 640, seed=0), 0)]

    def time_fit(density, member_count):
        values = {"density": density, "members": member_count, "early_stopping": False}
        settings = parse_method_settings("pair", values | {"epochs": 15})
        start_time = time.perf_counter()
        fit_models(training, "pair", settings)
        return time.perf_counter() - start_time

    for member_count in (1, 5, 25):
        seconds = np.array(
            [[time_fit(density, member_count) for density in DENSITIES] for _ in range(round_count)]
        )
        ratios = np.median(seconds / seconds[:, :1], axis=0).round(2).tolist()
        print(member_count, "member(s):", dict(zip(DENSITIES, ratios, strict=True)), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    {"sizes": compare_sizes, "steps": time_steps}[sys.argv[1]]()
