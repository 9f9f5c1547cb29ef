"""A process that imports the libraries once, and forks for each job of a local run on Linux.

Imports take longer than many jobs. The server runs no job and no user code itself, so every job
starts from the same state, in a process of its own. `fork_client` documents the protocol.
"""

import atexit
import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from threadpoolctl import threadpool_limits

from secondguess.pipeline.fork_client import ADDRESS_VARIABLE, STREAM_DESCRIPTORS, is_same_user
from secondguess.pipeline.runtime import run_job_process

IS_SUPPORTED = sys.platform == "linux"
THREAD_VARIABLES = [
    f"{library}_NUM_THREADS" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")
]
"""1 in the server, because a library's thread pool does not survive a fork."""
IDLE_SECONDS = 1.0
"""After this long without an event, the server imports the modules of a later stage."""


class ForkServerProcess:
    """The workflow's handle of its server, which exits when the workflow's process does."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.address = ""

    def launch(self, modules: Sequence[str] = ()) -> subprocess.Popen[bytes]:
        """Start the server, unless it is running, so that it imports `modules` during planning."""
        if self.process is None:
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind("")  # Linux chooses an unused abstract name
                listener.listen(socket.SOMAXCONN)
                self.address = listener.getsockname()[1:].decode()
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *modules],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
                )
            atexit.register(self.stop)
        return self.process

    def enable(self, modules_by_stage: Mapping[str, Sequence[str]]) -> None:
        """Make later jobs run in the server, which imports each stage's modules before its jobs."""
        stream = self.launch().stdin
        assert stream
        stream.write(json.dumps(modules_by_stage).encode() + b"\n")
        os.environ[ADDRESS_VARIABLE] = self.address

    def stop(self) -> None:
        """End the server, if it is running, and any job in it."""
        if self.process:
            if not os.environ.pop(ADDRESS_VARIABLE, None):
                self.process.kill()  # it has no jobs, and may still be importing
            self.process.communicate()  # which closes its standard input
            self.process = None


FORK_SERVER = ForkServerProcess()


class ForkServer:
    """Serves the clients of `listener` until standard input is closed."""

    def __init__(self, listener: socket.socket, modules_by_stage: dict[str, list[str]]) -> None:
        self.listener = listener
        self.pending_modules = modules_by_stage
        self.processes: dict[socket.socket, BaseProcess] = {}
        """The running jobs, by the connection to their client."""

    def serve_jobs(self) -> None:
        """Start a job for each client, and kill any job whose client or workflow has exited."""
        while True:
            sentinels = [process.sentinel for process in self.processes.values()]
            events = wait([0, self.listener, *self.processes, *sentinels], IDLE_SECONDS)
            is_stopping = 0 in events
            for connection, process in list(self.processes.items()):
                if connection in events or is_stopping:
                    process.kill()
                    self._finish_job(connection)
                elif process.sentinel in events or not process.is_alive():
                    self._finish_job(connection)
            if is_stopping:
                return
            if self.listener in events:
                self._accept_client()
            elif not events and self.pending_modules:
                _import_modules(self.pending_modules.pop(next(iter(self.pending_modules))))

    def _accept_client(self) -> None:
        connection, _ = self.listener.accept()
        if not is_same_user(connection):
            connection.close()
            return
        _, descriptors, _, _ = socket.recv_fds(connection, 1, len(STREAM_DESCRIPTORS))
        with connection.makefile("rb") as stream:
            request = stream.readline()
        if request.endswith(b"\n"):  # or else the client was killed
            stage, directory, environment = json.loads(request)
            _import_modules(self.pending_modules.pop(stage, []))
            self.processes[connection] = multiprocessing.get_context("fork").Process(
                target=self._run_job, args=(stage, directory, environment, descriptors)
            )
            self.processes[connection].start()
        for descriptor in descriptors:
            os.close(descriptor)

    def _finish_job(self, connection: socket.socket) -> None:
        process = self.processes.pop(connection)
        process.join()
        with connection, suppress(ConnectionError):
            connection.sendall(str(process.exitcode).encode())
        process.close()

    def _run_job(
        self, stage: str, directory: str, environment: dict[str, str], descriptors: list[int]
    ) -> None:
        """In the forked process: take the client's streams, directory and environment, and run."""
        for inherited_socket in (self.listener, *self.processes):
            inherited_socket.close()
        for source, destination in zip(descriptors, STREAM_DESCRIPTORS, strict=True):
            os.dup2(source, destination)
            os.close(source)
        os.chdir(directory)
        os.environ.clear()
        os.environ.update(environment)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if (thread_count := int(environment["OMP_NUM_THREADS"])) > 1:  # set by Snakemake
            threadpool_limits(thread_count)
        gc.enable()
        run_job_process(stage)


def _import_modules(modules: Sequence[str]) -> None:
    for module in modules:
        with suppress(Exception):  # a job that needs the module reports the error in its log
            import_module(module)
    gc.freeze()  # or else each job's collector would copy the pages of all these objects


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Snakemake handles it, and then exits
    gc.disable()
    _import_modules(sys.argv[2:])
    if line := sys.stdin.readline():
        ForkServer(socket.socket(fileno=int(sys.argv[1])), json.loads(line)).serve_jobs()
    os._exit(0)  # finalising the libraries would delay Snakemake's exit
