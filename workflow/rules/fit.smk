JOBS_PER_GPU = max(int(config["jobs_per_gpu"]), 1) if "jobs_per_gpu" in config else "auto"
HAS_JOB_LIMIT = workflow.resource_settings.nodes is not None  # on a cluster, or with --jobs
FIT_MINUTES = job_resources.scale_request(10, 0.5, job_resources.measure_training_work)


def get_fit_gpus(wildcards):
    """Return the GPUs that a fit requests. On a cluster, `--config gpus=1` enables them."""
    is_gpu_allowed = int(config.get("gpus", is_local_run())) > 0
    return job_resources.count_fit_gpus(wildcards, is_gpu_allowed)


def get_fit_threads(wildcards):
    """Return the number of a fit's worker processes, which is 1 on a cluster."""
    return job_resources.count_fit_workers(wildcards, workflow.cores) if is_local_run() else 1


rule fit:
    """Train a method on a split, with all its seeds and folds as one batch."""
    input:
        observations_path=jobs.get_observations_path,
        trial_paths=jobs.list_trial_paths,
    output:
        predictions_path=directory(paths.PREDICTIONS),
        models_directory=directory(paths.MODELS),
        training_path=directory(paths.TRAINING),
    log:
        "logs/fit/{study}/{dataset}/{split}/{method}.log",
    priority: job_resources.estimate_job_cost
    conda:
        CONDA_ENVIRONMENT
    threads: get_fit_threads
    resources:
        mem_mb=job_resources.scale_request(2000, 50, job_resources.measure_training_data),
        # Omitted where no scheduler uses it, because each function slows a large plan.
        runtime=FIT_MINUTES if HAS_JOB_LIMIT else None,
        gpu=get_fit_gpus,
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_fit_arguments,
    shell:
        "export SECONDGUESS_GPU={resources.gpu} SECONDGUESS_JOBS_PER_GPU={JOBS_PER_GPU} "
        "SECONDGUESS_WORKERS={threads}; " + RUN_STAGE
