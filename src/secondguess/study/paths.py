"""The layout of a study's files, relative to the directory in which the workflow runs.

The rules declare their inputs and outputs with the patterns, and pass the resulting paths to the
stages. Stages and experiments use only the functions that locate a file inside such a path.
"""

from pathlib import Path

from secondguess.core.files import slugify_name

RAW_FILE = "data/raw/{file}"
SIMULATION = "data/simulated/{simulator}"
OBSERVATIONS = "data/{data}.zarr"
"""`data` is the name of a source that all studies share, or STUDY/DATASET."""
PREDICTIONS = "results/{study}/fits/{dataset}/{split}/{method}/predictions.zarr"
MODELS = "results/{study}/fits/{dataset}/{split}/{method}/models"
TRAINING = "results/{study}/fits/{dataset}/{split}/{method}/training.zarr"
TRIAL_SCORES = "results/{study}/fits/{dataset}/{split}/{method}/trials/{trial}/scores.zarr"
METRICS = "results/{study}/metrics.zarr"
SWEEPS = "results/{study}/sweeps"
FORECAST = "results/{study}/forecasts/{dataset}.zarr"
EXPERIMENT_RESULTS = "results/{study}/findings"
RENDERED_REPORT = "results/{study}/report"
"""Copied to `REPORT` when complete, because Snakemake deletes a job's outputs as it starts."""
REPORT = "reports/{study}"
REPORT_PAGE = REPORT + "/index.html"


def format_path(pattern: str, **names: str) -> Path:
    """Fill the wildcards of `pattern` with the slugs of `names`, which may be any text."""
    return Path(pattern.format(**{key: slugify_name(name) for key, name in names.items()}))


def get_conditions_path(simulation_directory: Path) -> Path:
    """Return the table of conditions in a `SIMULATION` directory."""
    return simulation_directory / "conditions.csv"


def get_model_path(models_directory: Path, seed: int, fold: int) -> Path:
    """Return the model of one `seed` and `fold` in a `MODELS` directory."""
    return models_directory / f"seed{seed}-fold{fold}"


def get_checkpoint_directory(output_path: Path) -> Path:
    """Return the directory for the checkpoints of the fit or trial that writes `output_path`.

    No rule declares it as an output, because Snakemake would delete it before a retry.
    """
    return output_path.with_name("checkpoints")


def get_sweep_path(sweeps_directory: Path, dataset: str, split: str) -> Path:
    """Return the store of one `dataset` and `split` in a `SWEEPS` directory."""
    return sweeps_directory / format_path("{dataset}/{split}.zarr", dataset=dataset, split=split)


def get_runs_path(report_directory: Path) -> Path:
    """Return the table of each run's status in a `RENDERED_REPORT` or `REPORT` directory."""
    return report_directory / "tables/runs.csv"
