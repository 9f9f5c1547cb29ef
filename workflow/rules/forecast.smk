rule forecast:
    """Forecast whether repeats or new conditions would help a user's data set more."""
    input:
        observations_path=jobs.get_observations_path,
    output:
        forecast_path=directory(paths.FORECAST),
    log:
        "logs/forecast/{study}/{dataset}.log",
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(1000, 100, job_resources.measure_dataset),
        runtime=job_resources.scale_request(10, 1, job_resources.measure_dataset),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_forecast_arguments,
    shell:
        RUN_STAGE
