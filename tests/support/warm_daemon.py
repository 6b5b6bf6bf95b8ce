"""Loaded once by a fork server, so that a test's daemon starts in milliseconds, not seconds."""

import os
import sys

import flowshift.streamer.daemon.service  # noqa: F401
from flowshift.core.detector import compile_kernels

compile_kernels()


def run(program, variables, log):
    os.environ.update(variables)
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    exec(program, {})
