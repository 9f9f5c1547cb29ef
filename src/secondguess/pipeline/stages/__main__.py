"""`python -m secondguess.pipeline.stages STAGE`: the shell command of every rule.

The arguments arrive on standard input, one JSON object per line, because the paths of a large study
exceed the limit on a command line. The job runs in the fork server, if there is one.
"""

import os
import sys

from secondguess.pipeline.fork_client import ADDRESS_VARIABLE, run_in_fork_server

if __name__ == "__main__":
    if address := os.environ.pop(ADDRESS_VARIABLE, None):
        sys.exit(run_in_fork_server(address, sys.argv[1]))

    from secondguess.pipeline.runtime import run_job_process  # slow to import

    run_job_process(sys.argv[1])
