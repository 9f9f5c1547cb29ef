rule examine:
    """Run a study's experiments on its trained models, and test their claims."""
    input:
        metrics_path=paths.METRICS,
        observation_paths=jobs.list_observation_paths,
        model_directories=jobs.list_model_directories,
    output:
        experiment_directory=directory(paths.EXPERIMENT_RESULTS),
    log:
        "logs/examine/{study}.log",
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(2000, 100, job_resources.measure_study_datasets),
        runtime=job_resources.scale_request(20, 1, job_resources.measure_study_datasets),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_examine_arguments,
    shell:
        RUN_STAGE
