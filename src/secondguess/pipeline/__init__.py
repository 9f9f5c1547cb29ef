"""The Python side of the Snakemake workflow: planning its jobs, and running them in `stages`.

The Snakefile imports every module here except `stages`, so those import neither xarray nor torch.
"""
