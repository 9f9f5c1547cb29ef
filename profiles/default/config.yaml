# Snakemake loads this profile by default. After a kill, rerun the jobs that were interrupted.
rerun-incomplete: true
# Start jobs in the order of their priorities. The default starts a solver after every job.
scheduler: greedy
