rule simulate:
    """Write the raw recordings of a simulated experiment."""
    output:
        simulation_directory=directory(paths.SIMULATION),
    log:
        "logs/simulate/{simulator}.log",
    priority: job_resources.INPUT_PRIORITY
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(1000),
        runtime=job_resources.scale_request(10),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_simulate_arguments,
    shell:
        RUN_STAGE
