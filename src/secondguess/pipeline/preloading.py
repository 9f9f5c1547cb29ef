"""The modules that the fork server imports for each stage. A missing one only slows its jobs.

None of them may start a thread or initialise CUDA on import, because neither survives a fork.
"""

from collections.abc import Iterable

from secondguess.core.registry import METHODS
from secondguess.pipeline import jobs
from secondguess.pipeline.jobs import Wildcards
from secondguess.pipeline.runtime import STAGES_PACKAGE
from secondguess.study.loading import RULE_NAMES

STORE_MODULES = [
    *("dask.array", "distributed", "pyarrow.pandas_compat", "xarray.namedarray.daskmanager"),
]
"""xarray and dask import these when they first read or write a store."""
COMMON_MODULES = [f"{STAGES_PACKAGE}.fit", *STORE_MODULES]
"""What almost every run needs. The commands have them imported while Snakemake plans."""
LAZY_METHOD_IMPORTS = {
    "crossfit": ["sklearn.tree"],
    "hetgpy": ["hetgpy"],
    "ngboost": ["ngboost"],
    "sklearn": ["sklearn.base"],
}


def list_preloaded_modules(planned_jobs: Iterable[tuple[str, Wildcards]]) -> dict[str, list[str]]:
    """Return the modules of each stage in `planned_jobs`, which holds rule names and wildcards."""
    modules_by_stage: dict[str, list[str]] = {}
    for stage, wildcards in planned_jobs:
        if stage in RULE_NAMES:
            modules = modules_by_stage.setdefault(stage, [])
            modules += [name for name in _list_modules(stage, wildcards) if name not in modules]
    return modules_by_stage


def _list_modules(stage: str, wildcards: Wildcards) -> list[str]:
    modules = [f"{STAGES_PACKAGE}.{stage}"]
    if stage not in ("download", "simulate"):
        modules += STORE_MODULES
    if "method" in wildcards:
        study, fit = jobs.resolve_fit(wildcards)
        if (method := study.methods[fit.method].method) in METHODS.list_names():
            modules += [METHODS.resolve_module(method), *LAZY_METHOD_IMPORTS.get(method, [])]
    return modules
