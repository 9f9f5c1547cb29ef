# Each study in config/ is a target: `snakemake --cores 2 measured`. The default is `quick`.

import time

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

from secondguess.pipeline import failures, fork_server, jobs
from secondguess.pipeline import resources as job_resources
from secondguess.pipeline.preloading import list_preloaded_modules
from secondguess.pipeline.runtime import build_stage_command, serialize_paths
from secondguess.study import paths

min_version("9.27")

START_TIME = time.time()
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
CONDA_ENVIRONMENT = f"{workflow.basedir}/envs/conda.yaml" if USES_CONDA else None
STAGE_COMMAND = build_stage_command(USES_CONDA)

# Calls `run_job` in pipeline/stages/RULE.py. Each of the rule's params is a JSON object of keyword
# arguments. printf is a shell builtin, so the limit on a command line does not apply to them.
RUN_STAGE = "printf '%s\\n' {params:q} | {STAGE_COMMAND:q} {rule} 2>&1 | tee {log:q}"


def is_local_run():
    """Return whether jobs run locally, which Snakemake knows only after reading the Snakefile."""
    return workflow.local_exec and not workflow.remote_exec


report: "workflow/report/workflow.rst"


onstart:
    is_forking_supported = fork_server.IS_SUPPORTED and is_local_run() and not USES_CONDA
    if is_forking_supported and int(config.get("fork_server", 1)):
        planned_jobs = [(job.name, job.wildcards_dict) for job in workflow.dag.needrun_jobs()]
        fork_server.FORK_SERVER.enable(list_preloaded_modules(planned_jobs))


onsuccess:
    failures.exit_on_failed_methods(START_TIME)


onerror:
    failures.print_job_errors(START_TIME)


wildcard_constraints:
    study="[^/]+",
    dataset="[^/]+",
    split="[^/]+",
    method="[^/]+",
    trial="[0-9]+",
    simulator="[^/]+",
    data="(?!raw/|simulated/)[^/]+(/[^/]+)?",


include: "workflow/rules/download.smk"
include: "workflow/rules/simulate.smk"
include: "workflow/rules/prepare.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/tune.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/sweep.smk"
include: "workflow/rules/forecast.smk"
include: "workflow/rules/examine.smk"
include: "workflow/rules/render.smk"


# This rule must stay here, because Snakemake ignores `default_target` in an included file.
for study, page_path in jobs.find_report_pages().items():

    rule:
        """Publish the study's rendered report, which replaces the previous one only now."""
        name:
            study
        default_target: study == "quick"
        input:
            expand(rules.render.output, study=page_path.parent.name),
        output:
            page_path,
            page_path.with_name("metrics.csv"),
            directory(page_path.with_name("figures")),
            directory(page_path.with_name("tables")),
        log:
            f"logs/publish/{page_path.parent.name}.log",
        localrule: True
        conda:
            CONDA_ENVIRONMENT
        params:
            directory=subpath(output[0], parent=True),
            failure_token=lambda wildcards, study=study: failures.get_failure_token(study),
        shell:
            "cp -R {input:q} {params.directory:q} 2>&1 | tee {log:q}"
