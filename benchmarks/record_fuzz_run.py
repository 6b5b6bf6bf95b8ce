"""Fuzzes the record decoders, then has them refuse oversized records under a cap on memory.

python benchmarks/record_fuzz_run.py [--rounds N] [--seed N]
"""

import argparse
import faulthandler
import resource
import sys
import time
from pathlib import Path

from flowshift.core.errors import FlowError
from flowshift.streamer.records.decode import decode_record

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

MEMORY_CAP = 512 * 2**20  # beyond what the process has mapped at the start
ROUNDS_PER_MINUTE = 10_000  # far slower than this is a hang


def main() -> None:
    from record_fuzz import fuzz, oversized_records

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY_CAP, mapped + MEMORY_CAP))
    faulthandler.dump_traceback_later(120 + 60 * arguments.rounds / ROUNDS_PER_MINUTE, exit=True)

    refused = fuzz(arguments.rounds, arguments.seed)
    print(f"{arguments.rounds:,} damaged records: {refused:,} refused, the others usable")
    for name, value in oversized_records():
        started = time.process_time()
        try:
            decode_record(value)
        except FlowError as error:
            print(f"{name:22} {time.process_time() - started:5.2f} s  {error!s:.70}")
        else:
            sys.exit(f"{name} was accepted")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")


if __name__ == "__main__":
    main()
