"""A server that runs each stage command in a fork of itself. sitecustomize.py is the client.

A new interpreter takes seconds to import torch and Numba, which is longer than a test's job takes
to do its work. The server imports them once. Its stdin must be a listening Unix socket.
"""

import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import runpy
import socket
import sys
from importlib import import_module
from socketserver import ForkingUnixStreamServer, StreamRequestHandler

from numba.core.registry import cpu_target
from sitecustomize import apply_stage_versions

PRELOADED_MODULES = (
    "matplotlib.backends.backend_agg",
    "salnet_train.backends.cpu.convolution",
    "salnet_train.backends.cpu.norm",
    "salnet_train.backends.cpu.pairs",
    "salnet_train.backends.cpu.stem",
    "salnet_train.cli",
    "salnet_train.evaluation.evaluate",
    "salnet_train.reports.plots",
    "salnet_train.training.episodic",
    "salnet_train.training.pretraining",
    "salprep.detectors.classical.rbd",
    "salprep.stages.crops",
    "salprep.stages.detection",
    "salprep.stages.dilation",
    "salprep.stages.ingest",
    "scipy.optimize",
    "torch.utils.tensorboard",
)


def run_module(output_descriptors, arguments, working_directory, environment):
    """Run `python -m *arguments` in this process. `output_descriptors` become stdout and stderr."""
    for target_descriptor, descriptor in enumerate(output_descriptors, start=1):
        os.dup2(descriptor, target_descriptor)
    os.chdir(working_directory)
    sys.path.insert(0, working_directory)
    os.environ.clear()
    os.environ.update(environment)
    apply_stage_versions()
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


class CommandHandler(StreamRequestHandler):
    """Runs a client's command and sends its exit status. If the client dies, kills the command."""

    def handle(self):
        _, output_descriptors, *_ = socket.recv_fds(self.connection, bufsize=1, maxfds=2)
        request = json.loads(self.rfile.readline())
        process = multiprocessing.get_context("fork").Process(
            target=run_module, args=[output_descriptors], kwargs=request
        )
        process.start()
        # The client sends nothing more, so the connection becomes readable only when it closes.
        if self.connection in multiprocessing.connection.wait([self.connection, process.sentinel]):
            process.kill()
        else:
            process.join()
            self.wfile.write(str(process.exitcode).encode())


def main():
    # No kernel may run here, because OpenMP's threads do not survive a fork.
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    cpu_target.target_context.refresh()  # Numba would otherwise do this before its first kernel.
    gc.freeze()  # A collection in a fork would copy every memory page of these objects.
    server = ForkingUnixStreamServer(None, CommandHandler, bind_and_activate=False)
    server.socket = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    server.serve_forever()


if __name__ == "__main__":
    main()
