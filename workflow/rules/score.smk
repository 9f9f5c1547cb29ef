rule score:
    """Compute every metric of a study from its stored predictions."""
    input:
        observation_paths=jobs.list_observation_paths,
        prediction_paths=jobs.list_prediction_paths,
    output:
        metrics_path=directory(paths.METRICS),
    log:
        "logs/score/{study}.log",
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(2000, 150, job_resources.measure_study_datasets),
        runtime=job_resources.scale_request(10, 0.05, job_resources.measure_predictions),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_score_arguments,
        dask_options=jobs.serialize_dask_options,
    shell:
        RUN_STAGE
