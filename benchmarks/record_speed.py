"""Times the record decoders beside a bare parse of the same JSON. CPU time, per pair.

python benchmarks/record_speed.py
"""

import json
import time

import numpy as np
import orjson

from flowshift.core.data.flows import Flows
from flowshift.streamer.records.decode import decode_record
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.records.limits import MAX_RECORD_BYTES


def made_up(pairs: int, side: int) -> Flows:
    random = np.random.default_rng(0)
    rows, columns = np.divmod(np.sort(random.choice(side * side, pairs, replace=False)), side)
    sources = [f"10.{n // 256}.{n % 256}.0" for n in range(side)]
    targets = [f"host-{n}" for n in range(side)]
    return Flows.from_arrays(sources, targets, rows, columns, 1 + random.poisson(30, pairs))


def nanoseconds(work, value: bytes, pairs: int) -> float:
    def once() -> float:
        started = time.process_time()
        for _ in range(repeats := max(300_000 // pairs, 1)):
            work(value)
        return (time.process_time() - started) / repeats

    return min(once() for _ in range(3)) / pairs * 1e9


def main() -> None:
    titles = "pairs", "json.loads", "orjson.loads", "JSON record", "binary record", "JSON/binary"
    print("ns a pair:", *(f"{title:>14}" for title in titles), "  bytes a pair")
    for pairs, side in ((100, 12), (2_000, 50), (100_000, 1_000), (1_000_000, 10_000)):
        flows = made_up(pairs, side)
        [text], [binary] = (
            encode_period(1, flows, binary=binary, max_bytes=MAX_RECORD_BYTES)
            for binary in (False, True)
        )
        runs = (json.loads, text), (orjson.loads, text), (decode_record, text)
        times = [nanoseconds(*run, pairs) for run in (*runs, (decode_record, binary))]
        print(
            f"{pairs:25,}",
            *(f"{each:14.0f}" for each in times),
            f"{times[2] / times[3]:13.1f}x   {len(text) / pairs:.0f} and {len(binary) / pairs:.0f}",
        )


if __name__ == "__main__":
    main()
