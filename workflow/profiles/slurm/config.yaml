# snakemake --profile workflow/profiles/slurm STUDY
# Each rule requests its own memory, time and GPU, and doubles the memory and time on each retry.
executor: slurm
jobs: 100
retries: 2
keep-going: true
rerun-incomplete: true
latency-wait: 60
slurm-status-command: squeue # which works without an accounting database
slurm-init-seconds-before-status-checks: 10
default-resources:
  - tmpdir=system_tmpdir
  # - slurm_account=…
  # - slurm_partition=…
