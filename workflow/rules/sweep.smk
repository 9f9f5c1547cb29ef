rule sweep:
    """Predict along one line through each split, so that figures need no model."""
    input:
        observation_paths=jobs.list_observation_paths,
        model_directories=jobs.list_model_directories,
    output:
        sweeps_directory=directory(paths.SWEEPS),
    log:
        "logs/sweep/{study}.log",
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(2000, 100, job_resources.measure_study_datasets),
        runtime=job_resources.scale_request(20, 1, job_resources.measure_study_datasets),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_sweep_arguments,
    shell:
        RUN_STAGE
