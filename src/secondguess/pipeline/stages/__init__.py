"""One module for each Snakemake rule, which reads files, calls the layers below and writes files.

Each module defines `run_job`. Its parameters are the rule's named inputs and outputs, followed by
the arguments that `pipeline.jobs` serialises for it.
"""
