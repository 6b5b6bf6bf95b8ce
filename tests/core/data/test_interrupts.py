import signal
import subprocess
import sys
import threading

import pytest

from flowshift.core.data.interrupts import safe_interrupts

# In a process of its own, since without the guard it crashes within a few rounds.
INTERRUPTED = """
import contextlib, os, signal, sys, threading, numpy as np
from flowshift.core.detector import Detector, compile_kernels
from flowshift.core.data.interrupts import safe_interrupts, was_interrupted

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores
compile_kernels()
random, is_guarded = np.random.default_rng(0), sys.argv[1] == "guarded"
for _ in range(60):
    try:
        with safe_interrupts() if is_guarded else contextlib.nullcontext():
            wait = random.uniform(0.001, 0.008)
            threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)).start()
            detector = Detector()
            for period in range(100_000):
                assert not detector.update(period, random.poisson(30, (6, 6))).failure
    except (KeyboardInterrupt if is_guarded else BaseException) as error:
        print("interrupted" if was_interrupted(error) else repr(error))
"""


@pytest.mark.parametrize("loop", ["guarded", "plain"])
def test_a_detector_may_be_interrupted_at_any_moment(loop):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, loop], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", 60 * "interrupted\n")


def test_other_handlers_are_left_alone():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with safe_interrupts():
            pass
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with safe_interrupts():
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        with safe_interrupts():
            assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, before)


def test_an_interrupt_that_leaves_a_lock_confused_is_still_an_interrupt():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), safe_interrupts():
            try:
                raise KeyboardInterrupt
            finally:
                threading.RLock().release()
    finally:
        signal.signal(signal.SIGINT, before)
