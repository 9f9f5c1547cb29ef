"""Run a job in the fork server, from the process that Snakemake started for the job.

Every job imports this module, so it imports little. The protocol, over a Unix socket:

1. The client sends one byte, with the file descriptors of its standard streams.
2. The client sends the stage's name, its working directory and its environment, as a JSON line.
3. The server sends the job's exit code as text, and closes the connection.
"""

import json
import os
import socket
import struct
import sys

ADDRESS_VARIABLE = "SECONDGUESS_FORK_SERVER"
"""Holds the server's name in Linux's abstract socket namespace, if there is a server."""
STREAM_DESCRIPTORS = (0, 1, 2)


def run_in_fork_server(address: str, stage: str) -> int:
    """Run `stage` with this process's streams and environment, and return its exit status."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{address}")
        if not is_same_user(connection):
            sys.exit(f"error: the socket {address} belongs to another user")
        socket.send_fds(connection, [b" "], STREAM_DESCRIPTORS)
        request = [stage, os.path.realpath(os.curdir), dict(os.environ)]
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile() as stream:
            reply = stream.read()
    if not reply:
        sys.exit("error: the fork server has exited; `--config fork_server=0` runs jobs without it")
    if (exit_code := int(reply)) < 0:
        sys.exit(f"error: the job was killed by signal {-exit_code}")
    return exit_code


def is_same_user(connection: socket.socket) -> bool:
    """Return whether the peer has this process's user ID. Abstract sockets have no permissions."""
    credentials = struct.Struct("iII")
    _, user_id, _ = credentials.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    )
    return bool(user_id == os.geteuid())
