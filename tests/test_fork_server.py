"""Jobs in the fork server behave as jobs in processes of their own."""

import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from secondguess.pipeline.fork_client import ADDRESS_VARIABLE
from secondguess.pipeline.runtime import build_stage_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the server needs Linux")

TIMEOUT_SECONDS = 60
# Preloading this module registers it as the stage `probe`.
PROBE_STAGE = """
import sys
sys.modules["secondguess.pipeline.stages.probe"] = sys.modules[__name__]
history = []

def run_job(statement: str):
    exec("import os, time; " + statement)
"""
WORKFLOW = f"""
import os, sys
from secondguess.pipeline.fork_server import FORK_SERVER
FORK_SERVER.enable({{"probe": ["missing_module", "probe"]}})
print(os.environ[{ADDRESS_VARIABLE!r}], flush=True)
sys.stdin.read()
"""
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"text": True}
SLEEP_STATEMENT = "print(os.getpid(), flush=True); time.sleep(600)"


@pytest.fixture
def workflow(tmp_path):
    """Yield a process that has started a server, as Snakemake does."""
    (tmp_path / "probe.py").write_text(PROBE_STAGE)
    python_path = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"PYTHONPATH": python_path}
    with subprocess.Popen([sys.executable, "-c", WORKFLOW], env=environment, **PIPES) as process:
        process.address = process.stdout.readline().strip()
        yield process


def start_job(workflow, statement, **variables):
    variables |= {ADDRESS_VARIABLE: workflow.address, "OMP_NUM_THREADS": "1"}
    command = [*build_stage_command(uses_conda=False), "probe"]
    client = subprocess.Popen(command, env=os.environ | variables, **PIPES)
    client.stdin.write(json.dumps({"statement": statement}))
    client.stdin.close()
    return client


def run_job(workflow, statement, **variables):
    with start_job(workflow, statement, **variables) as client:
        return client.stdout.read(), client.stderr.read(), client.wait()


def wait_until_terminated(process_id):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while psutil.pid_exists(process_id):
        assert time.monotonic() < deadline, f"process {process_id} is still running"
        time.sleep(0.01)


def test_jobs_get_their_own_environment_and_state(workflow):
    statement = "history.append(os.environ.get('LABEL')); print(history)"
    assert run_job(workflow, statement, LABEL="a") == ("['a']\n", "", 0)
    assert run_job(workflow, statement) == ("[None]\n", "", 0)


def test_failed_jobs_report_their_cause_and_leave_the_server_running(workflow):
    for statement, message, status in [
        ("os.kill(os.getpid(), 9)", "error: the job was killed by signal 9", 1),
        ("1 / 0", "ZeroDivisionError", 1),
        ("open('/no/such/file')", "error: [Errno 2]", 1),
        ("sys.exit(3)", "", 3),
    ]:
        _, error_output, actual_status = run_job(workflow, statement)
        assert message in error_output
        assert actual_status == status


def test_job_ends_with_its_client_or_its_workflow(workflow):
    with (
        start_job(workflow, SLEEP_STATEMENT) as first,
        start_job(workflow, SLEEP_STATEMENT) as second,
    ):
        first_id, second_id = int(first.stdout.readline()), int(second.stdout.readline())
        first.kill()
        wait_until_terminated(first_id)
        is_second_running = psutil.pid_exists(second_id)
        workflow.kill()
        wait_until_terminated(second_id)
        assert is_second_running
        assert second.wait(TIMEOUT_SECONDS) == 1
