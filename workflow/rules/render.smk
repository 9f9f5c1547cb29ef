rule render:
    """Draw a study's figures, and write its tables and its page."""
    input:
        metrics_path=paths.METRICS,
        observation_paths=jobs.list_observation_paths,
        training_paths=jobs.list_training_paths,
        sweeps_directory=paths.SWEEPS,
        forecast_paths=jobs.list_forecast_paths,
        experiment_directories=jobs.list_experiment_directories,
    output:
        page_path=report(
            paths.RENDERED_REPORT + "/index.html",
            caption="../report/page.rst",
            category="{study}",
        ),
        metrics_csv_path=report(
            paths.RENDERED_REPORT + "/metrics.csv",
            caption="../report/metrics.rst",
            category="{study}",
        ),
        figures_directory=report(
            directory(paths.RENDERED_REPORT + "/figures"),
            patterns=["{name}.png"],
            caption="../report/figure.rst",
            category="{study}",
            subcategory="Figures",
        ),
        tables_directory=report(
            directory(paths.RENDERED_REPORT + "/tables"),
            patterns=["{name}.csv"],
            caption="../report/table.rst",
            category="{study}",
            subcategory="Tables",
        ),
    log:
        "logs/render/{study}.log",
    conda:
        CONDA_ENVIRONMENT
    threads: 8
    resources:
        mem_mb=job_resources.scale_request(2000, 100, job_resources.measure_study_datasets),
        runtime=job_resources.scale_request(20, 1, job_resources.measure_study_datasets),
    params:
        paths=serialize_paths,
        arguments=jobs.serialize_render_arguments,
        thread_count=lambda wildcards, threads: f'{{"thread_count": {threads}}}',
    shell:
        RUN_STAGE
