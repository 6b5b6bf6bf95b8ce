import signal
import subprocess
import sys

from flowshift.streamer.common.interrupts import safe_interrupts

# In a process of its own, since without the guard it crashes within a few rounds.
INTERRUPTED = """
import signal, numpy as np
from flowshift.core.detector import Detector, compile_kernels
from flowshift.streamer.common.interrupts import safe_interrupts

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores
compile_kernels()
random = np.random.default_rng(0)
for _ in range(60):
    try:
        with safe_interrupts():
            signal.signal(signal.SIGALRM, signal.getsignal(signal.SIGINT))
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.008))
            detector = Detector()
            for period in range(100_000):
                assert not detector.update(period, random.poisson(30, (6, 6))).failure
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_a_detector_may_be_interrupted_at_any_moment():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("interrupted")) == (0, "", 60)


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
