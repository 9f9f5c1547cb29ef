rule download:
    """Download a public file from its pinned URL or SECONDGUESS_MIRROR, and verify its hash."""
    output:
        download_path=paths.RAW_FILE,
    log:
        "logs/download/{file}.log",
    priority: job_resources.INPUT_PRIORITY
    localrule: True  # compute nodes are often offline
    conda:
        CONDA_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=job_resources.scale_request(500),
        runtime=job_resources.scale_request(10),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_download_arguments,
    shell:
        RUN_STAGE
