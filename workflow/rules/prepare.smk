rule prepare:
    """Generate or read a data set, and store its observations."""
    input:
        download_paths=jobs.list_download_paths,
        simulation_directories=jobs.list_simulation_directories,
    output:
        observations_path=directory(paths.OBSERVATIONS),
    log:
        "logs/prepare/{data}.log",
    priority: job_resources.INPUT_PRIORITY
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(1000, 20, job_resources.measure_input_files),
        runtime=job_resources.scale_request(10, 0.02, job_resources.measure_input_files),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_prepare_arguments,
    shell:
        RUN_STAGE
