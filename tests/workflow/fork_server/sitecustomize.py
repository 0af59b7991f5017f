"""The client of server.py. Python imports this module at start-up if it is on PYTHONPATH.

If TEST_FORK_SERVER is the path of the server's socket, a stage command such as `python -m salprep
crop` runs in the server. Snakemake and the wrapper of each job remain ordinary processes.
"""

import json
import os
import socket
import sys
from pathlib import Path


def apply_stage_versions():
    """Apply the stage versions that a test has set as JSON in TEST_STAGE_VERSIONS, if any."""
    if versions_json := os.environ.get("TEST_STAGE_VERSIONS"):
        from salprep.runtime.stage_versions import STAGE_VERSIONS

        STAGE_VERSIONS.update(json.loads(versions_json))


def run_in_server(socket_path, arguments):
    """Run `python -m *arguments` in the server at `socket_path`, and return the exit status."""
    request = {
        "arguments": arguments,
        "working_directory": str(Path.cwd()),
        "environment": dict(os.environ),
    }
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(socket_path)
        socket.send_fds(connection, [b"\0"], [sys.stdout.fileno(), sys.stderr.fileno()])
        connection.sendall(json.dumps(request).encode() + b"\n")
        # A server that dies sends no status, which must count as a failure.
        return int(connection.recv(16) or 1)


def forward_stage_command():
    """If this process is a stage command and there is a server, run the command there and exit."""
    match sys.orig_argv[1:]:
        case ["-m", "salprep" | "salnet_train", name, *_] if name not in ("run", "resume"):
            if socket_path := os.environ.get("TEST_FORK_SERVER"):
                os._exit(run_in_server(socket_path, sys.orig_argv[2:]))


forward_stage_command()
apply_stage_versions()
